package sluice_test

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// table is an origin whose rows start as 1 to n.
type table struct {
	rows         sync.Map
	reads, scans atomic.Int64
}

func newTable(n int) *table {
	db := new(table)
	for id := 1; id <= n; id++ {
		db.rows.Store(strconv.Itoa(id), true)
	}
	return db
}

func (db *table) source() bloomgate.Source {
	return bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
		db.scans.Add(1)
		for id := range db.rows.Range {
			if !yield(id.(string)) {
				break
			}
		}
		return nil
	})
}

func (db *table) handle(c *gin.Context) {
	n, _ := strconv.Atoi(c.Param("id"))
	id := strconv.Itoa(n)
	switch c.Request.Method {
	case http.MethodPut:
		db.rows.Store(id, true)
	case http.MethodDelete:
		db.rows.Delete(id)
	default:
		db.reads.Add(1)
		if _, ok := db.rows.Load(id); !ok {
			c.Status(http.StatusNotFound)
		}
		_, _ = c.Writer.WriteString(id)
	}
}

func newStack(t testing.TB, cfg sluice.Config) *sluice.Stack {
	t.Helper()
	stack, err := sluice.New(t.Context(), quiet(cfg))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stack.Close() })
	return stack
}

var discard = slog.New(slog.DiscardHandler)

func quiet(cfg sluice.Config) sluice.Config {
	cfg.Logger = discard
	return cfg
}

func serve(origin gin.HandlerFunc, stacks ...*sluice.Stack) *gin.Engine {
	r := gin.New()
	for _, stack := range stacks {
		r.Use(stack.Handlers()...)
	}
	for _, route := range []string{"/shops/:id", "/users/:id", "/shops/:id/reviews/:review"} {
		r.Any(route, origin)
	}
	return r
}

// expect sends a request and checks its status and where it ended, such as "404 bloomgate".
func expect(t *testing.T, h http.Handler, method, target, want string, headers ...string) {
	t.Helper()
	got := testenv.Send(h, method, target, headers...)
	if ended := strconv.Itoa(got.Code) + " " + got.Header().Get(middleware.LayerHeader); ended != want {
		t.Errorf("%s %s: %s, want %s", method, target, ended, want)
	}
}

package abuse

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	scanner = "198.51.100.7"
	visitor = "198.51.100.8"

	// Shops exist below this ID.
	firstAbsent = 100_000
)

// app is one instance, on a clock of its own.
type app struct {
	*Guard
	t      testing.TB
	engine *gin.Engine
	clock  *clock.Manual
	next   int // an absent ID that nobody has asked for
}

// start runs the layer behind the layers in before. client is nil for no Redis.
func start(t testing.TB, client redis.UniversalClient, cfg Config, before ...middleware.Layer) *app {
	t.Helper()
	res, err := middleware.New(middleware.Config{Route: "/shops/:id", Redis: client, Explain: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	a := &app{t: t, engine: gin.New(), clock: clock.At(time.Now().Truncate(time.Minute)), next: firstAbsent}
	res.RunOn(a.clock)
	cfg.Resource = res
	if a.Guard, err = New(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	a.engine.Use(res.Handler(append(before, middleware.Validator{}, a.Guard)...))
	a.engine.GET("/shops/:id", func(c *gin.Context) {
		if id, _ := strconv.Atoi(c.Param("id")); id >= firstAbsent {
			c.Status(http.StatusNotFound)
		}
	})
	a.engine.GET("/shops/:id/reviews/:review", func(c *gin.Context) { c.Status(http.StatusNotFound) })
	return a
}

func (a *app) get(client, path string) int {
	return testenv.Get(a.engine, path, "peer", netip.AddrPortFrom(netip.MustParseAddr(client), 1234).String()).Code
}

func shop(id int) string { return fmt.Sprint("/shops/", id) }

func (a *app) miss(client string) int {
	a.next++
	return a.get(client, shop(a.next))
}

// scan asks for up to most absent IDs, and returns how many were answered before a 429.
func (a *app) scan(client string, most int) int {
	for i := range most {
		if a.miss(client) == http.StatusTooManyRequests {
			return i
		}
	}
	return most
}

// creep asks for absent IDs too slowly for any budget, until the detector decides.
func (a *app) creep(client string) {
	for i := 0; i < 60 && a.Stats().ByDetector == 0; i++ {
		a.clock.Advance(30 * time.Second)
		a.miss(client)
	}
}

func (a *app) refuses(client string) bool {
	return a.get(client, shop(1)) == http.StatusTooManyRequests
}

func (a *app) wantRefuses(client string, want bool) {
	a.t.Helper()
	if got := a.refuses(client); got != want {
		a.t.Fatalf("%s is refused: %v, want %v; blocks: %+v", client, got, want, a.Blocks())
	}
}

func (a *app) await(client string, refused bool) {
	a.t.Helper()
	testenv.WaitUntil(a.t, fmt.Sprintf("%s to be refused: %v", client, refused), func() bool { return a.refuses(client) == refused })
}

func (a *app) block(client string) {
	a.t.Helper()
	a.scan(client, 1000)
	a.wantRefuses(client, true)
}

func (a *app) onlyBlock() Block {
	a.t.Helper()
	blocks := a.Blocks()
	if len(blocks) != 1 {
		a.t.Fatalf("blocks: %+v, want one", blocks)
	}
	return blocks[0]
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
}

func nthAddr(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
}

// flatModel gives every client the score -threshold.
func flatModel(name string, threshold int) []byte {
	return fmt.Appendf(nil, `{"sluice_model":1,"name":%q,"inputs":[{"feature":"requests","scale":1}],"units":[{"weights":[0]}],"threshold":%d}`, name, threshold)
}

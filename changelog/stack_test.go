package changelog_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/test/testenv"
)

// startTwelveStacks calls sluice.New twelve times on an empty Redis, and verifies that each gate is
// synchronized as soon as New returns.
func startTwelveStacks(t testing.TB) {
	t.Helper()
	rdb := testenv.StartRedis(t).Client()
	source := bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
		yield("1")
		return nil
	})
	for i := range 12 {
		collection := fmt.Sprint("/resource", i)
		stack, err := sluice.New(t.Context(), sluice.Config{
			Route: collection + "/:id", Redis: rdb, Known: source, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = stack.Close() })
		engine := gin.New()
		engine.Use(stack.Handlers()...)
		engine.GET(collection+"/:id", func(*gin.Context) {})
		status := testenv.Get(engine, collection+"/1").Code
		if stats := stack.Gate().Stats(); !stack.Ready() || !stats.Sure || status != http.StatusOK {
			t.Errorf("%s: Ready %v, status %d, gate %+v", collection, stack.Ready(), status, stats)
		}
	}
}

func TestEveryStackIsSynchronizedWhenNewReturns(t *testing.T) {
	t.Parallel()
	startTwelveStacks(t)
}

// BenchmarkStartTwelveStacks is meant for -benchtime 1x.
func BenchmarkStartTwelveStacks(b *testing.B) {
	for b.Loop() {
		startTwelveStacks(b)
	}
}

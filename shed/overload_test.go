package shed_test

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/sluice/sluice/shed"
	"github.com/sluice/sluice/test/testenv"
)

const (
	poolSize = 8
	loadTime = 4 * time.Second
	patience = time.Second // of a client
)

// BenchmarkPostgresOverload offers a CPU-bound query at ten times the rate that PostgreSQL can
// serve. Run it with -benchtime 1x.
func BenchmarkPostgresOverload(b *testing.B) {
	db, err := sql.Open("pgx", testenv.Postgres(b))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	origin := func(c *gin.Context) {
		if _, err := db.ExecContext(c.Request.Context(), "SELECT count(*) FROM generate_series(1, 40000)"); err != nil {
			c.Status(http.StatusInternalServerError)
		}
	}
	bare := gin.New()
	bare.GET("/", origin)
	peak := peakRate(bare)
	fixed, _ := guarded(b, shed.Config{MaxInFlight: poolSize}, origin)
	adaptive, _ := guarded(b, shed.Config{MaxInFlight: 4 * poolSize, Adaptive: true}, origin)
	for i, engine := range []*gin.Engine{fixed, adaptive, bare} {
		b.Run([]string{"fixed", "adaptive", "unprotected"}[i], func(b *testing.B) {
			for b.Loop() {
				latencies := offer(engine, 10*peak)
				b.ReportMetric(peak, "peak-req/s")
				b.ReportMetric(100*float64(len(latencies))/loadTime.Seconds()/peak, "%-of-peak")
				if len(latencies) > 0 {
					b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, "p99-ms")
				}
			}
		})
	}
}

// tally collects the latencies of the requests that are served before end.
type tally struct {
	end       time.Time
	mu        sync.Mutex
	latencies []time.Duration
}

func (t *tally) send(h http.Handler, due time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), due.Add(patience))
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "/", http.NoBody)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, request)
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); w.Code == http.StatusOK && now.Before(t.end) {
		t.latencies = append(t.latencies, now.Sub(due))
	}
}

func peakRate(h http.Handler) float64 {
	t := &tally{end: time.Now().Add(loadTime)}
	var running sync.WaitGroup
	for range poolSize {
		running.Go(func() {
			for time.Now().Before(t.end) {
				t.send(h, time.Now())
			}
		})
	}
	running.Wait()
	return float64(len(t.latencies)) / loadTime.Seconds()
}

// offer sends at a fixed rate whatever the answers, and returns the sorted latencies.
func offer(h http.Handler, rate float64) []time.Duration {
	t := &tally{end: time.Now().Add(loadTime)}
	var running sync.WaitGroup
	for due := time.Now(); due.Before(t.end); due = due.Add(time.Duration(float64(time.Second) / rate)) {
		time.Sleep(time.Until(due))
		running.Go(func() { t.send(h, due) })
	}
	running.Wait()
	slices.Sort(t.latencies)
	return t.latencies
}

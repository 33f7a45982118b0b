package bloomgate_test

import (
	"context"
	"flag"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"uuid"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

var benchIDs = flag.Int("ids", 1_000_000, "IDs in the benchmarks' filter")

func newDefaultConfig(source bloomgate.Source) bloomgate.Config {
	return bloomgate.Config{Source: source, FalsePositiveRate: 0.00003}
}

func TestVerdictsDoNotAllocate(t *testing.T) {
	db := newSQLite(t)
	for _, in := range []*instance{
		startInstance(t, intResource, bloomgate.Config{Source: db.create("shops", "integer", "1"), PollEvery: -1}),
		startInstance(t, stringResource, bloomgate.Config{Source: newRangeSource(1)}),
	} {
		in.freezeClock()
		for range 100 { // spends the share
			in.getVerdict("2")
		}
		waits := in.res.Waits(t.Context())
		for _, id := range []string{"1", "2"} {
			if n := testing.AllocsPerRun(1000, func() { in.Admit(&waits, id, defaultClient, in.res.Now()) }); n != 0 {
				t.Errorf("ID %s: %v allocations", id, n)
			}
		}
	}
}

func BenchmarkAdmit(b *testing.B) {
	for kind, resource := range map[string]middleware.Config{"int": intResource, "string": stringResource} {
		in := startInstance(b, resource, newDefaultConfig(newRangeSource(*benchIDs)))
		for name, from := range map[string]int{"known": 1, "absent": 1 + *benchIDs} {
			ids := makeIDRange(from, from+1<<16-1)
			b.Run(kind+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				b.RunParallel(func(pb *testing.PB) {
					waits, now := in.res.Waits(context.Background()), time.Now()
					for i := 0; pb.Next(); i++ {
						in.Admit(&waits, ids[i%len(ids)], defaultClient, now)
					}
				})
			})
		}
	}
}

// BenchmarkReject is a flood through gin, with a SQL source and so with its ask budget.
func BenchmarkReject(b *testing.B) {
	r := gin.New()
	r.Use(startInstance(b, intResource, newDefaultConfig(newSQLite(b).create("shops", "integer", makeIDRange(1, 1000)...))).Handler())
	r.GET("/shops/:id", func(*gin.Context) {})
	request := httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/shops/5000", nil)
	var sink testenv.Sink
	b.ReportAllocs()
	for b.Loop() {
		if sink.Serve(r, request) != http.StatusNotFound {
			b.Fatal(sink.Status)
		}
	}
}

// BenchmarkRebuild also reports the peak heap, in filters, and the slowest request meanwhile.
func BenchmarkRebuild(b *testing.B) {
	in := startInstance(b, intResource, newDefaultConfig(newRangeSource(*benchIDs)))
	ctx, stop := context.WithCancel(b.Context())
	var watching sync.WaitGroup
	var slowest time.Duration
	var peak uint64
	watching.Go(func() {
		for live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			began := time.Now()
			in.getVerdict("1")
			slowest = max(slowest, time.Since(began))
			metrics.Read(live)
			peak = max(peak, live[0].Value.Uint64())
		}
	})
	for b.Loop() {
		in.rebuildFilter()
	}
	stop()
	watching.Wait()
	size := float64(in.Stats().Bytes)
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N**benchIDs), "ns/ID")
	b.ReportMetric(size/float64(*benchIDs), "B/ID")
	b.ReportMetric(float64(peak)/size, "live-filters")
	b.ReportMetric(float64(slowest.Microseconds()), "slowest-µs")
}

// BenchmarkJoin loads a snapshot from Redis. unsure-ms is what that cost a serving instance.
func BenchmarkJoin(b *testing.B) {
	rdb, cfg := testenv.StartRedis(b).Client(), newDefaultConfig(newRangeSource(*benchIDs))
	serving := startWithRedis(b, rdb, cfg)
	before := serving.log.Stats().UnsureTime
	for b.Loop() {
		in := startWithRedis(b, rdb, cfg)
		if in.stop(); in.Stats().Snapshots != 1 {
			b.Fatalf("it scanned:\n%s", in.logOutput)
		}
	}
	b.ReportMetric(float64((serving.log.Stats().UnsureTime - before).Milliseconds()), "unsure-ms")
}

// BenchmarkRecovery is the time from an emptied Redis's return until three instances reject again,
// with every default.
func BenchmarkRecovery(b *testing.B) {
	for range b.N {
		b.StopTimer()
		server := testenv.StartRedis(b)
		var instances []*bloomgate.Gate
		for range 3 {
			res, err := middleware.New(middleware.Config{Route: "/shops/:id", Redis: server.Client(), Logger: slog.New(slog.DiscardHandler)})
			requireNoError(b, err)
			b.Cleanup(res.Close)
			gate, err := bloomgate.New(b.Context(), bloomgate.Config{Resource: res, Source: newRangeSource(*benchIDs)})
			requireNoError(b, err)
			b.Cleanup(gate.Close)
			instances = append(instances, gate)
		}
		waitForVerdict := func(sure bool) (scans uint64) {
			for i, gate := range instances {
				testenv.WaitUntil(b, "instance "+strconv.Itoa(i)+" has noticed", func() bool { return gate.Stats().Sure == sure })
				scans += gate.Stats().Scans
			}
			return scans
		}
		server.Kill()
		before := waitForVerdict(false)
		server.Start()
		b.StartTimer()
		b.ReportMetric(float64(waitForVerdict(true)-before), "scans")
	}
}

// BenchmarkFlood sends 20,000 absent UUIDs a second for 5 s to a gate on PostgreSQL that has no proof.
// Meanwhile another client inserts rows from outside and reads each at once, with one retry.
func BenchmarkFlood(b *testing.B) {
	db := database{DB: connect(b, "pgx", testenv.Postgres(b)), t: b}
	db.exec("CREATE TABLE shops AS SELECT gen_random_uuid() AS id FROM generate_series(1, %d); ALTER TABLE shops ADD PRIMARY KEY (id)", *benchIDs)
	for _, clientCount := range []int{1, 10_000} {
		b.Run(strconv.Itoa(clientCount), func(b *testing.B) {
			in := startVerifying(b, uuidResource, bloomgate.Config{Source: bloomgate.SQL(db.DB, "shops", "id"), AskTimeout: 250 * time.Millisecond})
			defer in.runFlood(clientCount, func(int) string { return uuid.New().String() })()
			time.Sleep(3 * time.Second) // lets the flood spend its bursts
			start, queriesBefore := time.Now(), in.Stats().SourceQueries
			var rowCount, firstCount, retryCount atomic.Int64
			var reads sync.WaitGroup
			for ; time.Since(start) < 5*time.Second; time.Sleep(250 * time.Millisecond) {
				id := uuid.New().String()
				db.insert("shops", "'"+id+"'")
				rowCount.Add(1)
				reads.Go(func() {
					verdict, servedCount := in.getVerdict(id), &firstCount
					if verdict == unverified {
						time.Sleep(time.Second)
						verdict, servedCount = in.getVerdict(id), &retryCount
					}
					switch verdict {
					case absent:
						b.Errorf("false 404 for %s", id)
					case pass:
						servedCount.Add(1)
					}
				})
			}
			b.ReportMetric(float64(in.Stats().SourceQueries-queriesBefore)/time.Since(start).Seconds(), "queries/s")
			reads.Wait()
			b.ReportMetric(float64(rowCount.Load()), "new-rows")
			b.ReportMetric(float64(firstCount.Load()), "served-at-once")
			b.ReportMetric(float64(retryCount.Load()), "served-on-retry")
		})
	}
}

package changefeed_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"uuid"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

const (
	benchmarkRowCount = 1_000_000
	// numberedIDPrefix and a number in 12 digits make the ID of a row.
	numberedIDPrefix = "00000000-0000-4000-8000-"
)

func formatNumberedID(number int) string { return fmt.Sprintf("%s%012d", numberedIDPrefix, number) }

func buildBulkInsert(first, count int) string {
	return fmt.Sprintf("INSERT INTO items SELECT ('%s' || lpad(n::text, 12, '0'))::uuid FROM generate_series(%d, %d) n", numberedIDPrefix, first, first+count-1)
}

// benchmarkSite is a PostgreSQL table of a million UUIDs.
type benchmarkSite struct {
	database
	rowCount int
}

// benchmarkInstance is a stack in front of a handler that answers 200.
type benchmarkInstance struct {
	*sluice.Stack
	handler http.Handler
}

// startInstance starts a stack with the feed, or an authoritative one without it.
func (s *benchmarkSite) startInstance(b *testing.B, rdb redis.UniversalClient, hasFeed bool) benchmarkInstance {
	cfg := sluice.Config{
		Route: "/items/:id", ID: middleware.IDRule{Kind: middleware.UUID}, Redis: rdb, Logger: slog.New(slog.DiscardHandler),
		Known: bloomgate.SQL(s.DB, "items", "id"), Public: true, Cache: negcache.Config{TTL: time.Hour},
		Gate: bloomgate.Config{Authoritative: !hasFeed, RequireFeed: hasFeed},
	}
	if hasFeed {
		cfg.Feed = s.newFeed(b)
	}
	stack := openStack(b, cfg)
	return benchmarkInstance{stack, stack.WrapHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }))}
}

func newItemRequest(id string, client int) *http.Request {
	request, _ := http.NewRequest(http.MethodGet, "/items/"+id, nil) // the URL is valid
	request.RemoteAddr = fmt.Sprintf("198.18.%d.%d:1", client>>8&255, client&255)
	return request
}

func (in benchmarkInstance) serveRequest(request *http.Request) (status int) {
	response := httptest.NewRecorder()
	in.handler.ServeHTTP(response, request)
	return response.Code
}

// runAtRate calls step rate times a second for duration, catching up after a delay.
func runAtRate(rate int, duration time.Duration, step func(index int)) {
	start := time.Now()
	for i := 0; i < rate*int(duration/time.Second) && time.Since(start) < 2*duration; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(rate))))
		step(i)
	}
}

// BenchmarkPostgres measures a feed on a table of a million UUIDs. Each part has a fixed length:
//
//	go test ./changefeed -run '^$' -bench Postgres -benchtime 1x
func BenchmarkPostgres(b *testing.B) {
	server := testenv.StartPostgres(b, "wal_level=logical", "shared_preload_libraries=pg_stat_statements")
	s := &benchmarkSite{openDatabase(b, server.DriverName, server.DSN), benchmarkRowCount}
	s.SetMaxIdleConns(16)
	s.execute(b, "CREATE EXTENSION pg_stat_statements", "CREATE TABLE items (id UUID PRIMARY KEY)", buildBulkInsert(1, benchmarkRowCount), "VACUUM ANALYZE items")
	installTable(b, s.newFeed(b), newTable("items"))
	for _, clientCount := range []int{1, 10_000} {
		b.Run(fmt.Sprint("FloodAddresses=", clientCount), func(b *testing.B) { s.measureFlood(b, clientCount) })
	}
	b.Run("MixedThroughput", s.measureMixedThroughput)
	b.Run("CommitToVisible", s.measureCommitToVisible)
	b.Run("Import", s.measureImport)
}

// measureFlood counts the database's statements under a flood of absent IDs, once the budget's burst
// is spent. It then reads new rows at once after their commit, as an honest client would.
func (s *benchmarkSite) measureFlood(b *testing.B, clientCount int) {
	const warmUp, window, floodRate = 4 * time.Second, 10 * time.Second, 5000
	in := s.startInstance(b, nil, true)
	var flood sync.WaitGroup
	defer flood.Wait()
	flood.Go(func() {
		runAtRate(floodRate, warmUp+2*window, func(i int) { in.serveRequest(newItemRequest(uuid.New().String(), i%clientCount)) })
	})
	time.Sleep(warmUp)
	s.execute(b, "SELECT pg_stat_statements_reset()")
	start := time.Now()
	time.Sleep(window)
	queryCount := s.queryCount(b, "SELECT sum(calls)::int FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'")
	b.ReportMetric(float64(queryCount)/time.Since(start).Seconds(), "queries/s")

	var readCount, servedCount float64
	runAtRate(50, window, func(int) {
		s.rowCount++
		s.execute(b, buildBulkInsert(s.rowCount, 1))
		if readCount++; in.serveRequest(newItemRequest(formatNumberedID(s.rowCount), 60_000)) == http.StatusOK {
			servedCount++
		}
	})
	b.ReportMetric(100*servedCount/readCount, "%new-rows-served")
}

// measureMixedThroughput compares the feed with Authoritative on requests that are half for absent
// IDs and half for popular rows. The two take turns, and the result is the median ratio.
func (s *benchmarkSite) measureMixedThroughput(b *testing.B) {
	popular := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, benchmarkRowCount-1)
	requests := make([]*http.Request, 200_000)
	for i := range requests {
		if requests[i] = newItemRequest(uuid.New().String(), rand.IntN(10_000)); i%2 == 0 {
			requests[i] = newItemRequest(formatNumberedID(1+int(popular.Uint64())), rand.IntN(10_000))
		}
	}
	measureSeconds := func(in benchmarkInstance) float64 {
		start := time.Now()
		var clients sync.WaitGroup
		for part := range slices.Chunk(requests, len(requests)/64) {
			clients.Go(func() {
				for _, request := range part {
					in.serveRequest(request)
				}
			})
		}
		clients.Wait()
		return time.Since(start).Seconds()
	}
	withFeed, authoritative := s.startInstance(b, nil, true), s.startInstance(b, nil, false)
	var ratios []float64
	for range 21 {
		ratios = append(ratios, measureSeconds(authoritative)/measureSeconds(withFeed))
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "feed/authoritative")
}

// measureCommitToVisible times single-row transactions from just before they are sent until the last
// of three instances has applied them.
func (s *benchmarkSite) measureCommitToVisible(b *testing.B) {
	const writerCount, writeRate, duration = 8, 5000, 10 * time.Second
	first, redisServer, start := s.rowCount+1, testenv.StartRedis(b), time.Now()
	sentAt := make([]time.Duration, writeRate*duration/time.Second)
	s.rowCount += len(sentAt)
	var instances []benchmarkInstance
	appliedAt := make([][3]atomic.Int64, len(sentAt))
	for i := range 3 {
		instances = append(instances, s.startInstance(b, redisServer.Client(), true))
		instances[i].Log().Subscribe(changelog.Subscriber{Apply: func(now time.Time, changes []changelog.Change) {
			for _, change := range changes {
				if number, _ := strconv.Atoi(strings.TrimPrefix(change.ID, numberedIDPrefix)); number >= first {
					appliedAt[number-first][i].CompareAndSwap(0, int64(now.Sub(start)))
				}
			}
		}})
	}
	writeStart := time.Now()
	var writers sync.WaitGroup
	for writer := range writerCount {
		writers.Go(func() {
			runAtRate(writeRate/writerCount, duration, func(i int) {
				index := i*writerCount + writer
				sentAt[index] = time.Since(start)
				if _, err := s.ExecContext(b.Context(), "INSERT INTO items VALUES ($1)", formatNumberedID(first+index)); err != nil {
					b.Error(err)
				}
			})
		})
	}
	writers.Wait()
	writeSeconds := time.Since(writeStart).Seconds()
	for _, in := range instances {
		waitForStackHeartbeat(b, in.Stack)
	}
	var latencies []time.Duration
	for i, sent := range sentAt {
		applied := []int64{appliedAt[i][0].Load(), appliedAt[i][1].Load(), appliedAt[i][2].Load()}
		if sent != 0 && slices.Min(applied) == 0 {
			b.Fatalf("row %d reached an instance only through a reset", first+i)
		} else if sent != 0 {
			latencies = append(latencies, time.Duration(slices.Max(applied))-sent)
		}
	}
	slices.Sort(latencies)
	b.ReportMetric(float64(len(latencies))/writeSeconds, "writes/s")
	b.ReportMetric(latencies[len(latencies)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, "p99-ms")
}

// measureImport inserts a million rows in one transaction, and reads them all from the moment of the
// commit, newest first, which is the order in which the feed delivers them last.
func (s *benchmarkSite) measureImport(b *testing.B) {
	in, first := s.startInstance(b, nil, true), s.rowCount+1
	s.rowCount += benchmarkRowCount
	s.execute(b, buildBulkInsert(first, benchmarkRowCount))
	committedAt := time.Now()
	var remaining, notFoundCount, lateNotFoundCount, refusedCount atomic.Int64
	remaining.Store(benchmarkRowCount)
	var readers sync.WaitGroup
	for client := range 16 * runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			for i := remaining.Add(-1); i >= 0; i = remaining.Add(-1) {
				isLate := time.Since(committedAt) > time.Second
				switch status := in.serveRequest(newItemRequest(formatNumberedID(first+int(i)), client)); {
				case status == http.StatusNotFound && isLate:
					lateNotFoundCount.Add(1)
				case status == http.StatusNotFound:
					notFoundCount.Add(1)
				case status != http.StatusOK:
					refusedCount.Add(1)
				}
			}
		})
	}
	readers.Wait()
	b.ReportMetric(time.Since(committedAt).Seconds(), "read-seconds")
	b.ReportMetric(float64(notFoundCount.Load()), "404s-within-max-staleness")
	b.ReportMetric(float64(lateNotFoundCount.Load()), "404s-later")
	b.ReportMetric(float64(refusedCount.Load()), "429s-and-503s")
	b.ReportMetric(float64(in.Gate().Stats().Failures), "failed-scans")
}

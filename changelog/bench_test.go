package changelog_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func startInstances(b *testing.B, size int) (*testenv.Redis, []*instance) {
	server := testenv.StartRedis(b)
	instances := make([]*instance, size)
	for i := range instances {
		instances[i] = startInstance(b, middleware.Config{Redis: server.Client()}, changelog.Config{})
	}
	waitUntilSynchronized(b, instances...)
	return server, instances
}

var scriptStats = regexp.MustCompile(`cmdstat_evalsha:calls=(\d+),usec=(\d+)`)

// getScriptStats returns how many scripts Redis has run, and for how many microseconds.
func getScriptStats(server *testenv.Redis) (calls, micros float64) {
	match := scriptStats.FindStringSubmatch(fmt.Sprint(server.Do("info", "commandstats").Val()))
	calls, _ = strconv.ParseFloat(match[1], 64)
	micros, _ = strconv.ParseFloat(match[2], 64)
	return calls, micros
}

// BenchmarkAnnounce spreads its writers over the instances.
func BenchmarkAnnounce(b *testing.B) {
	for _, c := range []struct{ members, writers int }{{3, 1}, {3, 64}, {10, 1}, {10, 64}, {50, 1}, {50, 64}} {
		b.Run(fmt.Sprintf("members=%d/writers=%d", c.members, c.writers), func(b *testing.B) {
			server, instances := startInstances(b, c.members)
			durations := make([]time.Duration, b.N)
			calls, micros := getScriptStats(server)
			b.ResetTimer()
			var writers sync.WaitGroup
			for w := range c.writers {
				writers.Go(func() {
					for i := w; i < b.N; i += c.writers {
						start := time.Now()
						if err := instances[w%len(instances)].Changed(b.Context(), strconv.Itoa(i)); err != nil {
							b.Error(err)
						}
						durations[i] = time.Since(start)
					}
				})
			}
			writers.Wait()
			b.StopTimer()
			callsAfter, microsAfter := getScriptStats(server)
			slices.Sort(durations)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "announces/s")
			b.ReportMetric(durations[b.N*99/100].Seconds()*1e3, "p99-ms")
			b.ReportMetric((callsAfter-calls)/float64(b.N), "redis-calls/op")
			b.ReportMetric((microsAfter-micros)/float64(b.N), "redis-µs/op")
		})
	}
}

// BenchmarkIdle is meant for -benchtime 1x.
func BenchmarkIdle(b *testing.B) {
	const members, period = 50, 5 * time.Second
	server, _ := startInstances(b, members)
	for b.Loop() {
		calls, micros := getScriptStats(server)
		time.Sleep(period)
		callsAfter, microsAfter := getScriptStats(server)
		b.ReportMetric((callsAfter-calls)/members/period.Seconds(), "redis-calls/member/s")
		b.ReportMetric((microsAfter-micros)/members/period.Seconds(), "redis-µs/member/s")
	}
}

package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/rig"
	"github.com/sluice/sluice/bench/internal/shop"
)

const (
	// leadIn lets new connections get their buffers and goroutines before a run.
	leadIn = 200 * time.Millisecond
	// leaseTerm is how often Sluice's clients renew their leases. Having started together, they renew together.
	leaseTerm = 5 * time.Second
	// A generator that is this busy may be what limits the figure.
	saturated = 0.9
)

// figure reads one number from a run.
type figure func(rig.Sample) float64

type column struct {
	title  string
	figure figure
}

func perRequest(s rig.Sample, n float64) float64 { return n / float64(s.Total) }
func perSecond(s rig.Sample, n uint64) float64   { return float64(n) / s.Took.Seconds() }

func throughput(s rig.Sample) float64 { return perSecond(s, uint64(s.Total)) }
func redisCalls(s rig.Sample) float64 { return perRequest(s, float64(s.Redis)) }
func queries(s rig.Sample) float64    { return perSecond(s, s.Queries) }
func absentAtOrigin(s rig.Sample) float64 {
	return perSecond(s, s.OriginAbsent)
}

// computeRequestsPerCoreSecond is the throughput that one fully used core would give the contender.
func computeRequestsPerCoreSecond(s rig.Sample) float64 {
	return float64(s.Total) / s.ContenderCPU.Seconds()
}

var commonColumns = []column{
	{"p99 ms", func(s rig.Sample) float64 { return s.P99.Seconds() * 1e3 }},
	{"Own CPU µs/req", func(s rig.Sample) float64 { return 1e6 / computeRequestsPerCoreSecond(s) }},
	{"All CPU µs/req", func(s rig.Sample) float64 { return perRequest(s, s.CPU.Seconds()*1e6) }},
	{"Redis calls/req", redisCalls},
	{"Origin calls/s", func(s rig.Sample) float64 { return perSecond(s, s.Origin) }},
	{"Bytes/answer", func(s rig.Sample) float64 { return perRequest(s, float64(s.Bytes)) }},
}

// overNetwork prints a table of contenders under load, and then its targets.
func overNetwork(extra []column, targets ...target[rig.Sample]) func(*harness, table) {
	return func(h *harness, t table) {
		heats := race(h, t, method[rig.Sample]{
			rate: shop.Rate, rounds: h.rounds,
			warm: (*rig.Server).Warm,
			measure: func(server *rig.Server) (sample rig.Sample) {
				server.Drive(h.lead(server), func(s rig.Session) { sample = s.Measure(h.measure) })
				return sample
			},
			profile: func(server *rig.Server, prefix string) {
				server.Drive(h.lead(server), func(s rig.Session) {
					server.Profile(prefix, h.measure, func(d time.Duration) { s.Measure(d) })
				})
			},
		})
		printSamples(heats, slices.Concat(commonColumns, extra))
		printTargets(heats, targets)
		printFailures(heats)
		h.printDoubts(heats)
	}
}

func (h *harness) lead(server *rig.Server) time.Duration {
	if server.Leases {
		return max(h.settle, leadIn)
	}
	return leadIn
}

func printSamples(heats []heat[rig.Sample], columns []column) {
	header := []string{"Workload", "Contender", "Requests/s"}
	for _, c := range columns {
		header = append(header, c.title)
	}
	out := report.Table{header}
	for _, heat := range heats {
		for _, e := range heat.entries {
			row := []string{heat.workload, e.Name, heat.series(e.Name, throughput).Spread()}
			for _, c := range columns {
				row = append(row, heat.series(e.Name, c.figure).String())
			}
			out.Add(row...)
		}
	}
	out.Print(os.Stdout)
}

// printDoubts tells of what did not void a row but may have coloured it.
func (h *harness) printDoubts(heats []heat[rig.Sample]) {
	if h.measure%leaseTerm != 0 && slices.ContainsFunc(heats[0].entries, func(e *entry[rig.Sample]) bool { return e.Leases }) {
		fmt.Printf("Sluice renews its leases every %v, so a run of %v has too few or too many renewals.\n\n", leaseTerm, h.measure)
	}
	for _, heat := range heats {
		for _, e := range heat.entries {
			var failures uint64
			var refused int
			for _, s := range e.samples {
				failures, refused = failures+s.RedisFailures, refused+s.Refused
			}
			note := func(format string, args ...any) {
				fmt.Printf("%s on %s: %s.\n\n", e.Name, heat.workload, fmt.Sprintf(format, args...))
			}
			if failures > 0 && e.Fault == rig.Healthy {
				note("%d Redis calls failed or outlasted the budget, and it went on without them", failures)
			}
			if refused > 0 {
				note("%d requests were refused that should not have been", refused)
			}
			busy := heat.series(e.Name, func(s rig.Sample) float64 { return s.GeneratorCPU.Seconds() / s.Took.Seconds() / float64(h.threads) })
			if busy.Median() > saturated {
				note("the generator was %.0f%% busy, so the server may be faster than this", 100*busy.Median())
			}
		}
	}
}

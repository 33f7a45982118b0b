package main

import (
	"math"
	"os"
	"time"

	"github.com/sluice/sluice/bench/internal/control"
	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/rig"
)

// With no network each client sends hundreds of requests a second, which must not be refused.
const inProcessRate = 10_000

func nanoseconds(t control.Timing) float64 { return t.Nanoseconds }
func allocations(t control.Timing) float64 { return math.Round(t.Allocations*10) / 10 }

// added is a contender's time beyond that of bare gin.
func added(h heat[control.Timing], contender string) report.Series {
	return h.series(contender, nanoseconds).With(h.series("bare", nanoseconds), func(a, b float64) float64 { return a - b })
}

func throughServeHTTP(h *harness, t table) {
	against := func(contender string, b bounds) target[control.Timing] {
		return target[control.Timing]{"time added by " + contender + " ÷ by local-mix", func(h heat[control.Timing]) report.Series {
			return added(h, contender).Over(added(h, "local-mix"))
		}, b}
	}
	inProcess(h, t, false,
		against("sluice-local", bounds{"hot": atMost(0.5), "absent": atMost(0.5)}),
		against("sluice-local-all", nil))
}

func throughLookup(h *harness, t table) {
	inProcess(h, t, true, target[control.Timing]{"time of sluice-loader ÷ of local-mix", func(h heat[control.Timing]) report.Series {
		return h.series("sluice-loader", nanoseconds).Over(h.series("local-mix", nanoseconds))
	}, nil})
}

func inProcess(h *harness, t table, lookup bool, targets ...target[control.Timing]) {
	heats := race(h, t, method[control.Timing]{
		rate: inProcessRate, rounds: h.rounds,
		// A quarter of the time still makes hundreds of thousands of calls.
		measure: func(server *rig.Server) control.Timing { return server.Time(h.measure/4, lookup) },
		profile: func(server *rig.Server, prefix string) {
			server.Profile(prefix, h.measure, func(d time.Duration) { server.Time(d, lookup) })
		},
	})
	out := report.Table{{"Workload", "Contender", "ns/call", "Allocations", "ns added to bare"}}
	for _, heat := range heats {
		for _, e := range heat.entries {
			out.Add(heat.workload, e.Name, heat.series(e.Name, nanoseconds).Spread(),
				heat.series(e.Name, allocations).String(), added(heat, e.Name).Spread())
		}
	}
	if lookup {
		for i := range out {
			out[i] = out[i][:len(out[i])-1] // below HTTP there is no bare
		}
	}
	out.Print(os.Stdout)
	printTargets(heats, targets)
	printFailures(heats)
}

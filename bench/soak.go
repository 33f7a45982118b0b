package main

import (
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/rig"
	"github.com/sluice/sluice/bench/internal/shop"
)

const (
	soakSamples = 12
	// Memory is flat if its peak in the last third is close to that in the middle third.
	// The first third is for bounded tables to fill. Resident memory swings with garbage collection.
	flat, flatResident = 1.03, 1.1
)

type reading struct {
	sample rig.Sample
	memory rig.Memory
}

func mebibytes[N int | uint64](bytes N) float64 { return float64(bytes) / (1 << 20) }

func resident(r reading) float64    { return mebibytes(r.memory.Resident) }
func redisMemory(r reading) float64 { return mebibytes(r.memory.Redis) }

// liveHeap is NaN for the proxies, which do not tell it.
func liveHeap(r reading) float64 {
	if r.sample.LiveHeap == 0 {
		return math.NaN()
	}
	return mebibytes(r.sample.LiveHeap)
}

func soak(h *harness, t table) {
	step := h.soak / soakSamples
	heats := race(h, t, method[[]reading]{rate: shop.Rate, rounds: 1, measure: func(server *rig.Server) (readings []reading) {
		server.Warm()
		server.Drive(leadIn, func(s rig.Session) {
			for range soakSamples {
				readings = append(readings, reading{s.Measure(step), server.Memory()})
			}
		})
		return readings
	}})
	out := report.Table{{"Workload", "Contender", "After", "Requests", "Resident MiB", "Live heap MiB", "Redis MiB", "Redis keys"}}
	for _, heat := range heats {
		for _, e := range heat.entries {
			requests := 0
			for i, r := range slices.Concat(e.samples...) {
				requests += r.sample.Total
				out.Add(heat.workload, e.Name, (time.Duration(i+1) * step).Round(time.Second/10).String(), strconv.Itoa(requests),
					report.Number(resident(r)), report.Number(liveHeap(r)), report.Number(redisMemory(r)), strconv.Itoa(r.memory.RedisKeys))
			}
		}
	}
	out.Print(os.Stdout)
	var targets []target[[]reading]
	for _, c := range t.contenders {
		targets = append(targets, growth(c.Name, "resident", resident, flatResident),
			growth(c.Name, "live heap", liveHeap, flat), growth(c.Name, "Redis", redisMemory, flat))
	}
	printTargets(heats, targets)
	printFailures(heats)
}

func growth(contender, what string, size func(reading) float64, limit float64) target[[]reading] {
	peak := func(third int) func([]reading) float64 {
		return func(readings []reading) (most float64) {
			for _, r := range readings[third*soakSamples/3:][:soakSamples/3] {
				most = max(most, size(r))
			}
			return most
		}
	}
	return target[[]reading]{contender + ": " + what + ", peak of the last third ÷ of the middle third", func(h heat[[]reading]) report.Series {
		return h.series(contender, peak(2)).Over(h.series(contender, peak(1)))
	}, bounds{"ever-new": atMost(limit)}}
}

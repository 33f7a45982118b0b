package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/rig"
)

// target is a figure worked out from a heat, with its bound on each workload that has one.
type target[S any] struct {
	what   string
	value  func(heat[S]) report.Series
	bounds bounds
}

type bounds map[string]report.Bound

func atLeast(x float64) report.Bound { return report.Bound{AtLeast: x} }
func atMost(x float64) report.Bound  { return report.Bound{AtMost: x} }

// speed compares a contender's requests a second with those of the fastest rival.
func speed(contender string, b bounds, rivals ...string) target[rig.Sample] {
	return compareWithBest(throughput, "", contender, b, rivals)
}

// compareSpeedPerCore is speed by the contenders' own CPU time, which holds even where the generator
// or the origin limits the throughput.
func compareSpeedPerCore(contender string, b bounds, rivals ...string) target[rig.Sample] {
	return compareWithBest(computeRequestsPerCoreSecond, ", per core", contender, b, rivals)
}

func compareWithBest(f figure, titleSuffix, contender string, b bounds, rivals []string) target[rig.Sample] {
	what := fmt.Sprintf("%s ÷ %s", contender, rivals[0])
	if len(rivals) > 1 {
		what = fmt.Sprintf("%s ÷ the faster of %s", contender, strings.Join(rivals, " and "))
	}
	return target[rig.Sample]{what + titleSuffix, func(h heat[rig.Sample]) report.Series {
		var best report.Series
		for _, rival := range rivals {
			// A ratio to the slower rival alone must not pass for a ratio to the faster.
			series := h.series(rival, f)
			if series == nil {
				return nil
			}
			if best == nil || series.Median() > best.Median() {
				best = series
			}
		}
		return h.series(contender, f).Over(best)
	}, b}
}

// own is a contender's figure as it stands.
func own(contender, what string, f figure, b bounds) target[rig.Sample] {
	return target[rig.Sample]{contender + ": " + what, func(h heat[rig.Sample]) report.Series { return h.series(contender, f) }, b}
}

func printTargets[S any](heats []heat[S], targets []target[S]) {
	out := report.Table{{"What", "Workload", "Measured", "Target", "Verdict"}}
	for _, t := range targets {
		for _, heat := range heats {
			if value := t.value(heat); len(value) > 0 {
				bound, verdict := t.bounds[heat.workload].Judge(value)
				out.Add(t.what, heat.workload, value.Spread(), bound, verdict)
			}
		}
	}
	out.Print(os.Stdout)
}

//go:build !race

package rules_test

import "testing"

func TestMatchingDoesNotAllocate(t *testing.T) {
	for _, w := range workloads {
		if got := testing.AllocsPerRun(2000, newWarmWorkload(t, w.rules)); got > 0 {
			t.Errorf("%s: %v allocations", w.name, got)
		}
	}
}

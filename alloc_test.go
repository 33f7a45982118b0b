//go:build !race

package sluice_test

import (
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func TestAllocationsOfRejectionsAndHits(t *testing.T) {
	for _, p := range paths(t) {
		var sink testenv.Sink
		if n := testing.AllocsPerRun(1000, func() { sink.Serve(p.engine, p.request) }); n > 0 {
			t.Errorf("%s: %v allocations", p.name, n)
		}
	}
}

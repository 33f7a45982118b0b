//go:build !race

package abuse

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func TestPassingAllocatesNothing(t *testing.T) {
	send := traffic(t, true)
	// A round is long enough to score every client, so that scoring cannot hide in an average.
	round := func() {
		for range 32_000 {
			send()
		}
	}
	if n := testing.AllocsPerRun(3, round); n > 32 {
		t.Fatalf("%v allocations in 32,000 requests", n)
	}
}

func TestRefusingAllocatesOnlyRetryAfter(t *testing.T) {
	a := start(t, nil, Config{})
	a.block(scanner)
	request, sink := httptest.NewRequest(http.MethodGet, shop(1), nil), new(testenv.Sink)
	request.RemoteAddr = scanner + ":1234"
	if n := testing.AllocsPerRun(1000, func() { sink.Serve(a.engine, request) }); n > 1 || sink.Status != http.StatusTooManyRequests {
		t.Fatalf("%v allocations, status %d", n, sink.Status)
	}
}

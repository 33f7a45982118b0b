package monitor

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/middleware"
)

func TestHistoryKeepsFifteenMinutes(t *testing.T) {
	n := newNode(t, "a", newClock(), middleware.Config{})
	if v := n.view(); v.Now.State != "idle" || len(v.Chart.Times) != 0 || v.Fleet != "alone" {
		t.Errorf("at the start: %+v", v)
	}
	n.get(90, "gone")
	n.get(6, "7")
	n.get(3, "shadow")
	advance(n)
	if now := n.view().Now; now.Arrivals != 33 || now.Stopped != 30 || now.Cached != 2 || now.Origin != 1 || now.Shadowed != 1 || now.State != "flood" {
		t.Errorf("now: %+v", now)
	}
	for range spanSteps - 1 {
		advance(n)
	}
	if v := n.view(); requests(v, "bloomgate") != 90 || len(v.Chart.Times) != int(spanSteps) {
		t.Errorf("after 15 minutes: %d requests in %d points", requests(v, "bloomgate"), len(v.Chart.Times))
	}
	advance(n)
	advance(n)
	if v := n.view(); len(v.Chart.Series)+len(v.Traffic.Recent) > 0 || len(n.recorders[0].history) > int(spanSteps)+1 {
		t.Errorf("later: %v %v", v.Chart.Series, v.Traffic.Recent)
	}
}

func TestAReloadLosesNoRequest(t *testing.T) {
	n := newNode(t, "a", newClock(), middleware.Config{})
	n.get(30, "gone")
	advance(n)
	n.get(3, "gone")
	n.serve(middleware.Config{}) // its counters start at zero
	n.get(6, "gone")
	advance(n)
	if v := n.view(); !slices.Equal(v.Chart.Series["bloomgate"], []float64{10, 3}) || v.Traffic.Absent[0].Requests != 39 {
		t.Errorf("got %v and %v", v.Chart.Series, v.Traffic.Absent)
	}
}

func TestAStallIsNoBurstAndAClockSetBackStopsNothing(t *testing.T) {
	n := newNode(t, "a", newClock(), middleware.Config{})
	n.get(36, "gone")
	n.clock.Advance(2 * Step)
	advance(n)
	if got := n.view().Chart.Series["bloomgate"]; !slices.Equal(got, []float64{4, 4, 4}) {
		t.Errorf("after a stall: %v", got)
	}
	n.clock.Advance(-4 * Span)
	n.get(6, "gone")
	advance(n)
	if got := n.view().Chart.Series["bloomgate"]; !slices.Equal(got, []float64{2}) {
		t.Errorf("after the clock was set back: %v", got)
	}
}

func TestStates(t *testing.T) {
	for _, c := range []struct {
		want                   string
		found, absent, stopped float64
	}{
		{"idle", 0, 0, 0},
		{"normal", 1, 3, 10},
		{"normal", 5000, 50, 100},
		{"flood", 100, 0, 100},
		{"flood", 10, 100, 10_000}, // the filter's false positives
		{"penetration", 100, 500, 0},
		{"penetration", 10, 100, 200},
	} {
		seconds := Step.Seconds()
		h := history{0: {ended(middleware.OriginFound): c.found * seconds, originAbsent: c.absent * seconds, ended(middleware.GateAbsent): c.stopped * seconds}}
		if got := ratesOf(h, 0).State; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

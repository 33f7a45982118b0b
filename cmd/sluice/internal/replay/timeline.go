package replay

import (
	"slices"
	"time"

	"github.com/sluice/sluice/middleware"
)

const maxIntervals = 180

// intervalWidths are in seconds. Each is a multiple of the one before, so intervals merge exactly.
// Past the last, the width doubles.
var intervalWidths = []int64{1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600}

// Timeline counts requests in consecutive intervals of equal width.
type Timeline struct {
	Start           time.Time  `json:"start"`
	IntervalSeconds int64      `json:"interval_seconds"`
	Intervals       []Interval `json:"intervals"`
}

// Interval counts each request once, by what would have happened to it.
type Interval struct {
	// Origin counts requests that would have reached the origin.
	Origin int64 `json:"origin"`
	// Cached counts those that the cache would have served.
	Cached int64 `json:"cached"`
	// Refused counts those that would have been refused or told that their ID is absent, and that
	// the site did not serve either.
	Refused          int64 `json:"refused"`
	RefusedButServed int64 `json:"refused_but_served"`
}

func (i *Interval) add(other Interval) {
	i.Origin += other.Origin
	i.Cached += other.Cached
	i.Refused += other.Refused
	i.RefusedButServed += other.RefusedButServed
}

// classifyOutcome returns the counts for one request. wasServed is whether its logged status is below 400.
func classifyOutcome(outcome middleware.Outcome, wasServed bool) Interval {
	switch {
	case outcome.ReachedOrigin():
		return Interval{Origin: 1}
	case !outcome.Rejects() && !outcome.Absent():
		return Interval{Cached: 1}
	case wasServed:
		return Interval{RefusedButServed: 1}
	}
	return Interval{Refused: 1}
}

// add counts a request at a time no earlier than the previous one.
func (t *Timeline) add(at time.Time, counts Interval) {
	if t.IntervalSeconds == 0 {
		t.Start, t.IntervalSeconds = time.Unix(at.Unix(), 0).UTC(), intervalWidths[0]
	}
	for at.Unix()-t.Start.Unix() >= maxIntervals*t.IntervalSeconds {
		t.widenIntervals()
	}
	t.extendTo(at.Unix()).add(counts)
}

// extendTo returns the interval that holds a Unix time, and appends it if necessary.
func (t *Timeline) extendTo(second int64) *Interval {
	index := int((second - t.Start.Unix()) / t.IntervalSeconds)
	for len(t.Intervals) <= index {
		t.Intervals = append(t.Intervals, Interval{})
	}
	return &t.Intervals[index]
}

func (t *Timeline) widenIntervals() {
	previous, width := *t, 2*t.IntervalSeconds
	if next, _ := slices.BinarySearch(intervalWidths, t.IntervalSeconds+1); next < len(intervalWidths) {
		width = intervalWidths[next]
	}
	start := previous.Start.Unix()
	*t = Timeline{Start: time.Unix(start-start%width, 0).UTC(), IntervalSeconds: width}
	for i, counts := range previous.Intervals {
		t.extendTo(start + int64(i)*previous.IntervalSeconds).add(counts)
	}
}

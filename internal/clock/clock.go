// Package clock lets the log replay and tests run the layers on a time of their choosing.
package clock

import (
	"sync/atomic"
	"time"
)

// Manual is a clock that moves only when told to.
type Manual struct{ nanos atomic.Int64 }

// At returns a clock that reads t.
func At(t time.Time) *Manual {
	m := new(Manual)
	m.Set(t)
	return m
}

// Now returns the time last set.
func (m *Manual) Now() time.Time { return time.Unix(0, m.nanos.Load()) }

// Set moves the clock to t.
func (m *Manual) Set(t time.Time) { m.nanos.Store(t.UnixNano()) }

// Advance moves the clock on by d.
func (m *Manual) Advance(d time.Duration) { m.nanos.Add(int64(d)) }

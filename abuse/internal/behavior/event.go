// Package behavior keeps what one client has done, in a fixed number of bytes, and turns it into
// a verdict of the miss budget and into features for the model. Serving and training both use it.
package behavior

import (
	"net/http"

	"github.com/sluice/sluice/middleware"
)

// answer is what a request found out about its ID.
type answer uint8

const (
	unknown answer = iota // refused, failed, or about something else than the ID
	found
	missed // invalid or absent
)

// Event is one request that found its ID or missed it.
type Event struct {
	// At is in Unix nanoseconds.
	At int64
	// Client and ID are hashes.
	Client, ID uint64
	// Number is the ID's value, if Numeric.
	Number  int64
	Numeric bool
	Missed  bool
}

// Read returns what a finished request says about its ID. The event lacks its two hashes: those
// of v.Client() and of id.
func Read(v *middleware.Visit) (e Event, id string, ok bool) {
	a := answerOf(v)
	if a == unknown {
		return Event{}, "", false
	}
	e = Event{At: v.Now().UnixNano(), Number: v.Number(), Missed: a == missed}
	if id = v.ID(); id == "" {
		return e, v.RawID(), true
	}
	e.Numeric = v.Resource().IDKind() == middleware.Int
	return e, id, true
}

func answerOf(v *middleware.Visit) answer {
	o := v.Outcome()
	// A delegated request's outcome is about another resource's ID.
	if v.Scope() < middleware.Item || v.Delegated() || !v.EndedIn().Same(v.Resource()) {
		return unknown
	}
	switch {
	case o.Invalid() || o == middleware.GateAbsent:
		return missed
	case o == middleware.GateUnverified && v.Status() == http.StatusTooManyRequests:
		return missed // the client has spent its share on misses, and asks for another unknown ID
	case o.Rejects():
		return unknown
	}
	// A layer in shadow mode is believed only where the origin was not seen to serve the request.
	if would, ok := v.Shadowed(); ok && (would.Invalid() || would.Absent()) &&
		(o.Absent() || o == middleware.OriginUnobserved || v.Status() >= http.StatusBadRequest) {
		return missed
	}
	switch {
	case o.Absent() && v.Scope() == middleware.Item:
		return missed
	case o.Absent() || o == middleware.OriginError:
		return unknown // a 404 for /shops/7/reviews/9 says nothing of shop 7
	}
	// An unobserved request counts as found. Ignoring it would leave only the misses in a busy client's record.
	return found
}

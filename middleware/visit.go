package middleware

import (
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// Layer is one step on the way to the origin. Serve calls exactly one of the visit's Enforce, Next,
// Reject and Answer, and may read the outcome afterwards. A layer that is a pointer serves a
// request once, however many resources and handlers hold it, unless it has a method ServesEachResource.
type Layer interface{ Serve(*Visit) }

// Visit is the state of one request in the layers of one resource. It belongs to the request's
// goroutine, and may be reused once the request completes.
type Visit struct {
	// Exempt lets the request skip the limiting layers that follow.
	Exempt bool
	// AbsentTTL, if not zero, is how long the cache should keep an absent response.
	AbsentTTL time.Duration
	// RuledBy is the rule set that has already evaluated the request, here or in an outer visit.
	RuledBy Layer
	// HasMissPermit says that the gate has paid for this request from the client's share, or has just
	// found its row. The cache may then revalidate a 404 without paying again.
	HasMissPermit bool

	exchange   *Exchange
	match      *match
	matchIndex int
	res        *Resource
	label      *Resource // counts what ends here: res, or the resource around it if res has no route
	outer      *Visit    // of the resource or the Sluice handler that ran before this one
	inner      *Visit    // storage for the next resource's visit
	layerIndex int       // of the next layer to run
	now        time.Time
	waits      Waits

	addr                                    netip.Addr
	user                                    string
	isAddrResolved, proxied, isUserResolved bool

	outcome      Outcome
	endedIn      *Resource
	shadowed     Outcome
	markedAbsent atomic.Bool // http.TimeoutHandler runs the handler that sets it on another goroutine
	delegated    bool
	explains     bool

	span     trace.Span // nil unless it is recording
	ownsSpan bool
}

// serve runs the layers of x.matches[matchIndex].
func (v *Visit) serve(x *Exchange, matchIndex int, outer *Visit) {
	v.exchange, v.matchIndex, v.match, v.outer = x, matchIndex, &x.matches[matchIndex], outer
	r := v.match.entry.pipeline.Resource
	v.res, v.label, v.explains = r, r, r.cfg.Explain
	if outer == nil {
		v.now = r.Now()
		v.waits.ctx = v.openSpan()
		v.waits.span, v.waits.redisLeft = v.span, r.cfg.RedisBudget
	} else {
		v.now, v.span = outer.now, outer.span
		v.Exempt, v.AbsentTTL, v.RuledBy = outer.Exempt, outer.AbsentTTL, outer.RuledBy
		v.explains = v.explains || outer.explains
		if !r.HasIDs() {
			v.label = outer.label
		}
	}
	if x.Request.IsPreflight() && v.match.scope >= Item {
		// A browser must get the app's own response, or it hides the rejection of the request that follows.
		*v.match = match{scope: Sibling, entry: v.match.entry}
	}
	defer v.finish()
	v.Next()
}

// Next runs the remaining layers, those of any more specific resource, and then the origin.
func (v *Visit) Next() {
	for layers := v.match.entry.pipeline.Layers; v.layerIndex < len(layers); {
		layer := layers[v.layerIndex]
		v.layerIndex++
		if v.outer == nil || !v.outer.hasLayer(layer) {
			layer.Serve(v)
			return
		}
	}
	if v.matchIndex+1 == len(v.exchange.matches) {
		v.callOrigin()
		return
	}
	if v.inner == nil {
		v.inner = new(Visit)
	}
	v.inner.serve(v.exchange, v.matchIndex+1, v)
}

// hasLayer reports whether this visit or an outer one runs layer. A limiter that nested resources
// share must not charge a request twice.
func (v *Visit) hasLayer(layer Layer) bool {
	if _, repeats := layer.(interface{ ServesEachResource() }); repeats || reflect.TypeOf(layer).Kind() != reflect.Pointer {
		return false
	}
	return slices.Contains(v.match.entry.pipeline.Layers, layer) || v.outer != nil && v.outer.hasLayer(layer)
}

// callOrigin hands the request to the adapter. If the adapter's chain holds another Sluice
// handler, that one sets the outcome.
func (v *Visit) callOrigin() {
	if !v.SeesResponse() {
		v.Answer(OriginUnobserved)
		v.exchange.Adapter.CallOrigin(v)
		return
	}
	v.setLayerHeader(OriginFound)
	start, returned := time.Now(), false
	defer func() {
		if v.outcome != undecided {
			return
		}
		v.outcome, v.endedIn = OriginFound, v.label
		switch status := v.Status(); {
		case !returned || status >= http.StatusInternalServerError:
			v.outcome = OriginError
		case v.markedAbsent.Load() || status == http.StatusNotFound || status == http.StatusGone:
			v.outcome = OriginAbsent
		}
		v.label.metrics.recordOriginCall(v, time.Since(start))
		v.traceOrigin(start)
	}()
	x := v.exchange
	if x.limit.Policy == nil {
		x.reportedError = x.Adapter.CallOrigin(v)
	} else {
		x.limitWriter.callOrigin(v)
	}
	returned = true
	v.recordGrant()
}

// finish passes the outcome to the outer visit or, in the outermost one, counts it.
func (v *Visit) finish() {
	if v.outcome == undecided { // a callback panicked
		v.outcome, v.endedIn = OriginError, v.label
	}
	if outer := v.outer; outer != nil {
		outer.outcome, outer.endedIn = v.outcome, v.endedIn
		outer.delegated = outer.delegated || v.delegated || v.ID() != "" && !v.res.Same(outer.res)
		if outer.shadowed == undecided {
			outer.shadowed = v.shadowed
		}
	} else {
		v.endedIn.metrics.selectShard(v).ended[v.outcome].Add(1)
		v.closeSpan()
	}
	v.notifyWatchers()
}

// Request returns the request.
func (v *Visit) Request() *Request { return &v.exchange.Request }

// Response returns the writer of the response.
func (v *Visit) Response() *Response { return &v.exchange.Response }

// Status returns the status of the response so far.
func (v *Visit) Status() int { return v.exchange.Response.Status() }

// SeesResponse reports whether Response receives the origin's response. If not, a request that passes
// ends in OriginUnobserved, and its status says nothing of the ID or the caller.
func (v *Visit) SeesResponse() bool { return !v.exchange.IsDecisionOnly }

// ReportedError reports whether the origin left an error for other middleware to render, as gin's
// Context.Error does. The response so far may then not be the one that the client receives.
func (v *Visit) ReportedError() bool { return v.exchange.reportedError }

// Resource returns the resource whose layers the visit runs.
func (v *Visit) Resource() *Resource { return v.res }

// Now returns the time at which the request arrived.
func (v *Visit) Now() time.Time { return v.now }

// Scope returns the part of the resource that the request addresses.
func (v *Visit) Scope() Scope { return v.match.scope }

// ID returns the canonical ID, or "" if the request has none or a malformed one. It shares the
// request's memory: clone it to keep it.
func (v *Visit) ID() string { return v.match.id.text }

// QualifyID returns the canonical ID of the item with the given ID in the request's own collection. For
// a composite key, it adds the leading parts that the request's path has.
func (v *Visit) QualifyID(id string) (string, error) { return v.res.Canonical(v.match.keyPrefix + id) }

// RawID returns the ID as the client wrote it, of any length and content.
func (v *Visit) RawID() string { return v.match.rawID }

// Number returns an Int ID's value.
func (v *Visit) Number() int64 { return v.match.id.number }

// PathIsClean is false if the origin may read the path differently from how it was matched.
func (v *Visit) PathIsClean() bool { return !v.match.unclean }

// Outcome returns where the request ended, once Next has returned.
func (v *Visit) Outcome() Outcome { return v.outcome }

// EndedIn returns the resource under which the request is counted, once Next has returned.
func (v *Visit) EndedIn() *Resource { return v.endedIn }

// Shadowed returns the first rejection that shadow mode let pass, if there was one.
func (v *Visit) Shadowed() (Outcome, bool) { return v.shadowed, v.shadowed != undecided }

// Nested reports whether another resource, or an earlier Sluice handler, saw the request first.
func (v *Visit) Nested() bool { return v.outer != nil }

// Delegated reports, once Next has returned, whether the request also named an item of another
// resource. This resource does not receive that item's changes.
func (v *Visit) Delegated() bool { return v.delegated }

// MarkAbsent makes the origin's response count as absent, whatever its status below 500.
func (v *Visit) MarkAbsent() { v.markedAbsent.Store(true) }

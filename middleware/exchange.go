package middleware

import (
	"math/rand/v2"
	"net/http"

	"github.com/sluice/sluice/internal/recorder"
)

// Adapter connects the layers to one request of one kind of server.
type Adapter interface {
	// CallOrigin runs what follows the layers: the app's handler, or a proxy. It must write to the
	// exchange's Response. v is the visit of the most specific resource, or nil for a write that
	// belongs to none. reportedError says that the origin left an error for other code to render.
	CallOrigin(v *Visit) (reportedError bool)
	// HTTPWriter returns the exchange's Response as a writer for the app's net/http callbacks.
	HTTPWriter() http.ResponseWriter
}

// Exchange is one request and its response. An adapter fills in the exported fields and passes it
// to Router.Serve. It may reuse the Exchange, after Reset, if nothing refers to its visits.
type Exchange struct {
	Adapter Adapter
	Request Request
	// Response needs its Sink.
	Response Response
	// IsDecisionOnly says that another server calls the origin, as under forward-auth. Response then
	// holds only the verdict, so the router must have only deciding layers. Reset keeps it.
	IsDecisionOnly bool

	router        *Router
	outer         *Visit  // of an earlier Sluice handler in the same chain
	matches       []match // from the most general resource to the most specific
	matchBuffer   [2]match
	visit         Visit // of matches[0]; later visits hang from it
	reportedError bool
	limit         LimitStatus // the strictest so far
	limitWriter   limitWriter
	// shardIndex selects the counters to update. A pooled Exchange mostly stays on one core, so
	// keeping the index keeps cores off each other's cache lines.
	shardIndex uint32
}

// Reset prepares x for another request.
func (x *Exchange) Reset() {
	for v := &x.visit; v != nil && v.exchange != nil; v = v.inner {
		*v = Visit{inner: v.inner}
	}
	x.Request, x.Response, x.outer, x.reportedError = Request{}, Response{}, nil, false
	x.router, x.matches, x.matchBuffer, x.limit, x.limitWriter = nil, nil, [2]match{}, LimitStatus{}, limitWriter{}
}

// run takes the request through the resources in matches, and then to the origin.
func (x *Exchange) run(router *Router, matches []match) {
	x.router, x.matches = router, append(x.matchBuffer[:0], matches...)
	if x.shardIndex == 0 {
		x.shardIndex = rand.Uint32()
	}
	if router.observesLocations && x.Request.IsWrite() {
		watcher := &locationWatcher{exchange: x}
		watcher.hold.Start(&x.Response, 0, watcher)
		defer watcher.hold.Discard()
		x.enter()
		watcher.BeforeEarlySend(recorder.Flush)
		watcher.hold.Finish()
		return
	}
	x.enter()
}

func (x *Exchange) enter() {
	if len(x.matches) == 0 {
		x.Adapter.CallOrigin(nil)
		return
	}
	x.visit.serve(x, 0, x.outer)
}

package middleware

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/gin-gonic/gin"
)

// Handler returns gin middleware that runs layers, in order, on the resource's requests and
// leaves all others alone. One handler with several layers is faster than one for each.
func (r *Resource) Handler(layers ...Layer) gin.HandlerFunc {
	return NewRouter(Pipeline{r, layers}).Handler()
}

// Handler returns the router as gin middleware.
func (r *Router) Handler() gin.HandlerFunc {
	return func(c *gin.Context) {
		if !r.checkedGinRoutes.Load() {
			r.warnOfUnusedRoutes(c.Request)
		}
		var buffer [4]match
		matches := r.findMatches(&routeInput{host: c.Request.Host, url: c.Request.URL, ginRoute: c.FullPath(), ginParams: c}, buffer[:0])
		if !r.isNeeded(matches, c.Request.Method) {
			return
		}
		a, _ := ginAdapters.Get().(*ginAdapter)
		a.c, a.ginWriter.ResponseWriter, a.outer = c, c.Writer, findGinVisit(c)
		a.Request, a.Response.Sink = newRequest(&c.Request), c.Writer
		original := c.Request
		a.run(r, matches)
		if a.reachedOrigin {
			copyBack(original, c.Request)
			return // a copy of c may still refer to the visit, so a is not reused
		}
		c.Abort()
		a.Reset()
		a.c, a.ginWriter.ResponseWriter = nil, nil
		ginAdapters.Put(a)
	}
}

type ginAdapter struct {
	Exchange
	c             *gin.Context
	ginWriter     ginWriter
	reachedOrigin bool
}

var ginAdapters = sync.Pool{New: func() any {
	a := new(ginAdapter)
	a.Adapter, a.ginWriter.response = a, &a.Response
	return a
}}

func (a *ginAdapter) CallOrigin(v *Visit) (reportedError bool) {
	a.reachedOrigin = true
	if v != nil {
		a.c.Set(visitKey{}, v)
	}
	errorCount := len(a.c.Errors)
	a.runRecorded(a.c.Next)
	return len(a.c.Errors) > errorCount
}

// runRecorded runs the app's code so that what it writes reaches the layers that hold the response.
func (a *ginAdapter) runRecorded(run func()) {
	if a.Response.HasHolds() {
		a.c.Writer = &a.ginWriter
		defer func() { a.c.Writer = a.ginWriter.ResponseWriter }()
	}
	run()
}

func (a *ginAdapter) HTTPWriter() http.ResponseWriter { return &a.ginWriter }

// ginWriter diverts a handler's output to the exchange's Response.
type ginWriter struct {
	gin.ResponseWriter
	response *Response
}

func (w *ginWriter) Write(p []byte) (int, error)       { return w.response.Write(p) }
func (w *ginWriter) WriteString(s string) (int, error) { return w.response.WriteString(s) }
func (w *ginWriter) WriteHeader(status int)            { w.response.WriteHeader(status) }
func (w *ginWriter) WriteHeaderNow()                   { w.response.WriteHeaderNow() }
func (w *ginWriter) Flush()                            { w.response.Flush() }
func (w *ginWriter) Written() bool                     { return w.response.Written() }
func (w *ginWriter) Size() int                         { return w.response.Size() }
func (w *ginWriter) Unwrap() http.ResponseWriter       { return w.ResponseWriter }

func (w *ginWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.response.PrepareHijack()
	return w.ResponseWriter.Hijack()
}

func findGinVisit(c *gin.Context) *Visit {
	if c.Keys == nil { // spares the first handler gin's lock
		return nil
	}
	value, _ := c.Get(visitKey{})
	v, _ := value.(*Visit)
	return v
}

// VisitOf returns the visit that brought c to the app's handler, or nil if no layer saw it.
func VisitOf(c *gin.Context) *Visit {
	if v := findGinVisit(c); v != nil || c.Request == nil {
		return v
	}
	return VisitOfRequest(c.Request) // the engine itself is behind WrapHandler
}

// UnwrapContext returns the request's context if ctx derives from a gin context, which by default
// hides the request's values. Otherwise it returns ctx.
func UnwrapContext(ctx context.Context) context.Context {
	if request, ok := ctx.Value(gin.ContextRequestKey).(*http.Request); ok && request != nil {
		return request.Context()
	}
	return ctx
}

// BindCallback returns a function that calls forGin on a request from gin, and forHTTP on any other
// or if forGin is nil. It returns nil if both are nil.
func BindCallback[T any](forGin func(*gin.Context) T, forHTTP func(*http.Request) T) func(*Visit) T {
	if forGin == nil && forHTTP == nil {
		return nil
	}
	return func(v *Visit) T {
		if a, ok := v.exchange.Adapter.(*ginAdapter); ok && forGin != nil {
			return forGin(a.c)
		}
		return forHTTP(v.Request().HTTPRequest())
	}
}

// callReject lets the app write a rejection, through whichever callback suits the adapter.
func (v *Visit) callReject(rejection Rejection) {
	cfg, adapter := &v.res.cfg, v.exchange.Adapter
	if a, ok := adapter.(*ginAdapter); ok && cfg.Reject != nil {
		a.runRecorded(func() { cfg.Reject(a.c, rejection) })
	} else if cfg.HTTPReject != nil {
		cfg.HTTPReject(adapter.HTTPWriter(), v.Request().HTTPRequest(), rejection)
	}
}

// CheckGinRoutes returns an error for each resource whose Route matches none of engine's routes. Such
// a resource protects nothing; usually its Route lacks the prefix of a gin group.
func (r *Router) CheckGinRoutes(engine *gin.Engine) error {
	r.checkedGinRoutes.Store(true)
	var errs []error
	routes := engine.Routes()
	for _, e := range r.entries {
		res := e.pipeline.Resource
		hasID := func(info gin.RouteInfo) bool {
			scope := e.route.matchGinRoute(info.Path, new(url.URL)).scope
			return scope >= Item || scope == Collection && e.route.query != ""
		}
		if res.HasIDs() && e.host == res.hosts[0] && !res.cfg.MatchPath && !slices.ContainsFunc(routes, hasID) {
			errs = append(errs, fmt.Errorf("resource %s: route %q matches no route of the gin engine; give the whole route, with the prefix of its group", res.Name(), e.route.pattern))
		}
	}
	return errors.Join(errs...)
}

// warnOfUnusedRoutes runs at the first request. A gin context does not expose its engine, but the
// engine is usually the handler of the server.
func (r *Router) warnOfUnusedRoutes(request *http.Request) {
	server, ok := request.Context().Value(http.ServerContextKey).(*http.Server)
	if r.checkedGinRoutes.Swap(true) || !ok {
		return
	}
	if engine, ok := server.Handler.(*gin.Engine); ok {
		if err := r.CheckGinRoutes(engine); err != nil {
			r.entries[0].pipeline.Resource.appLogger.Warn("sluice: a resource protects nothing", "error", err)
		}
	}
}

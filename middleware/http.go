package middleware

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
)

// WrapHandler returns next with the router's layers in front of it. Requests are matched by their
// path. If next is an http.ServeMux, its fixed routes, such as /shops/search, are told from IDs;
// with any other router, list them in Config.Except.
//
// It panics if a callback is set only in the form that takes a gin context.
func (r *Router) WrapHandler(next http.Handler) http.Handler {
	if r.httpErr != nil {
		panic(r.httpErr)
	}
	mux, _ := next.(*http.ServeMux)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		a, _ := httpAdapters.Get().(*httpAdapter)
		a.request, a.next, a.mux = request, next, mux
		var buffer [4]match
		matches := r.findMatches(&routeInput{host: request.Host, url: request.URL, appRoutes: a}, buffer[:0])
		if !r.isNeeded(matches, request.Method) {
			a.release()
			next.ServeHTTP(w, request)
			return
		}
		a.writer.sink = httpSink{ResponseWriter: w, size: -1}
		a.Request, a.Response.Sink, a.outer = newRequest(&a.request), &a.writer.sink, findHTTPVisit(w)
		a.run(r, matches)
		if a.writer.sink.status != 0 {
			a.writer.sink.WriteHeaderNow()
		}
		if a.reachedOrigin {
			copyBack(request, a.request)
			return // the request's context may still refer to the visit, so a is not reused
		}
		a.Reset()
		a.release()
	})
}

type httpAdapter struct {
	Exchange
	request       *http.Request
	writer        httpWriter
	next          http.Handler
	mux           *http.ServeMux // nil unless next is one
	context       visitContext
	reachedOrigin bool
}

var httpAdapters = sync.Pool{New: func() any {
	a := new(httpAdapter)
	a.Adapter, a.writer.response = a, &a.Response
	return a
}}

func (a *httpAdapter) release() {
	a.request, a.next, a.mux, a.writer.sink = nil, nil, nil, httpSink{}
	httpAdapters.Put(a)
}

func (a *httpAdapter) CallOrigin(v *Visit) (reportedError bool) {
	a.reachedOrigin, a.writer.visit = true, a.outer
	if v != nil {
		a.writer.visit, a.context = v, visitContext{a.request.Context(), v}
		a.request = a.request.WithContext(&a.context)
	}
	a.next.ServeHTTP(&a.writer, a.request)
	return false
}

func (a *httpAdapter) HTTPWriter() http.ResponseWriter { return &a.writer }

// classifySegment asks the ServeMux which pattern serves the request. A pattern that ends before
// index, or in a wildcard for the rest of the path, may lead to another router.
func (a *httpAdapter) classifySegment(index int) segmentKind {
	if a.mux == nil {
		return unknownSegment
	}
	_, pattern := a.mux.Handler(a.request)
	_, path, _ := strings.Cut(pattern, "/") // after the method and the host
	for segment := range strings.SplitSeq(path, "/") {
		switch index--; {
		case index >= 0:
		case segment == "" || segment == "{$}" || strings.HasSuffix(segment, "...}"):
			return unknownSegment
		case strings.HasPrefix(segment, "{"):
			return parameterSegment
		default:
			return fixedSegment
		}
	}
	return unknownSegment
}

// findHTTPVisit returns the visit of an outer WrapHandler. It follows the writer and not the context,
// which a handler may pass on to an unrelated request or to another goroutine.
func findHTTPVisit(w http.ResponseWriter) *Visit {
	for {
		switch writer := w.(type) {
		case *httpWriter:
			return writer.visit
		case interface{ Unwrap() http.ResponseWriter }:
			w = writer.Unwrap()
		default:
			return nil
		}
	}
}

type visitKey struct{}

// visitContext is context.WithValue without its allocation.
type visitContext struct {
	context.Context
	visit *Visit
}

func (c *visitContext) Value(key any) any {
	if key == (visitKey{}) {
		return c.visit
	}
	return c.Context.Value(key)
}

// VisitOfRequest returns the visit that brought request to the handler behind WrapHandler, or nil
// if no layer saw it.
func VisitOfRequest(request *http.Request) *Visit {
	v, _ := request.Context().Value(visitKey{}).(*Visit)
	return v
}

// checkHTTPCallbacks returns an error if p has a callback that only gin can call. Ignoring it would
// make every request anonymous, or unlimited.
func checkHTTPCallbacks(p Pipeline) error {
	var ginField, httpField string
	switch cfg := &p.Resource.cfg; {
	case cfg.User != nil && cfg.HTTPUser == nil:
		ginField, httpField = "User", "HTTPUser"
	case cfg.Reject != nil && cfg.HTTPReject == nil:
		ginField, httpField = "Reject", "HTTPReject"
	}
	for _, layer := range p.Layers {
		if l, ok := layer.(interface{ FindGinOnlyField() (string, string) }); ok && ginField == "" {
			ginField, httpField = l.FindGinOnlyField()
		}
	}
	if ginField == "" {
		return nil
	}
	return fmt.Errorf("sluice: WrapHandler: %s of resource %s takes a gin context; set %s", ginField, p.Resource.name, httpField)
}

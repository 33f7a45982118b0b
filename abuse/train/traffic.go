package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/simulate"
	"github.com/sluice/sluice/internal/accesslog"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
)

// MaxRequests is how many of a resource's requests ReadLogs takes.
const MaxRequests = 2_000_000

// Traffic is one resource's requests from access logs, with its clients split in two halves: one
// for training, and one held out for reports. The split follows from the addresses alone.
type Traffic struct {
	// Lines counts the logs' lines, and Unreadable those among them that were not understood.
	Lines, Unreadable int64
	// FirstUnreadable says where the first of those is and what is wrong with it.
	FirstUnreadable string
	// Cut reports that reading stopped at MaxRequests.
	Cut bool

	site     *simulate.Site
	requests []request
	clients  []client
}

type client struct {
	addr         netip.Addr
	heldOut, bad bool
}

// Requests returns how many requests found or missed an ID.
func (t *Traffic) Requests() int { return len(t.requests) }

// Clients returns how many clients made them.
func (t *Traffic) Clients() int { return len(t.clients) }

// ReadLogs reads the requests to resource from the logs at paths; "-" is stdin. Of resource it
// uses what matches a request and finds its client. A log's status stands for the origin's answer.
func ReadLogs(ctx context.Context, resource middleware.Config, paths []string, stdin io.Reader) (*Traffic, error) {
	if resource.Route == "" {
		return nil, errors.New(`train: the resource has no Route: give one, such as "/shops/:id"`)
	}
	res, err := middleware.New(middleware.Config{
		Route: resource.Route, Query: resource.Query, Except: resource.Except, ID: resource.ID, MatchPath: true,
		TrustedProxies: resource.TrustedProxies, Logger: slog.New(slog.DiscardHandler), MeterProvider: noop.NewMeterProvider(),
	})
	if err != nil {
		return nil, err
	}
	defer res.Close()
	logs, err := accesslog.Open(paths, stdin, accesslog.Format{})
	if err != nil {
		return nil, err
	}
	defer logs.Close()

	r := newReader(res)
	for e := logs.Next(); e != nil && ctx.Err() == nil; e = logs.Next() {
		if r.Cut = len(r.requests) == MaxRequests; r.Cut {
			break
		}
		r.play(e)
	}
	if err := cmp.Or(ctx.Err(), logs.Err()); err != nil {
		return nil, err
	}
	stats := logs.Stats()
	r.Lines, r.Unreadable = stats.Lines, stats.Unreadable
	if bad := stats.FirstUnreadable; bad != nil {
		r.FirstUnreadable = fmt.Sprintf("%s:%d: %s: %q", bad.File, bad.Line, bad.Cause, bad.Text)
	}
	if r.site = siteOf(r.requests, res.IDKind() != middleware.Int); r.site != nil {
		return r.Traffic, nil
	}
	if r.Unreadable > r.Lines/2 {
		return nil, fmt.Errorf("train: %d of %d lines are unreadable, the first at %s", r.Unreadable, r.Lines, r.FirstUnreadable)
	}
	return nil, fmt.Errorf("train: none of the logs' %d lines is a served request to %s with an ID of kind %v: check the route and the kind of ID",
		r.Lines, resource.Route, res.IDKind())
}

// reader plays log entries through a resource, so that they are read as served requests are.
type reader struct {
	*Traffic
	handler  http.Handler
	clock    *clock.Manual
	outcomes map[[2]string]middleware.Outcome
	index    map[netip.Addr]int32
	entry    *accesslog.Entry
}

func newReader(res *middleware.Resource) *reader {
	r := &reader{
		Traffic: new(Traffic), clock: new(clock.Manual),
		outcomes: make(map[[2]string]middleware.Outcome), index: make(map[netip.Addr]int32),
	}
	for _, o := range middleware.Outcomes() {
		r.outcomes[[2]string{o.Layer(), o.Reason()}] = o
	}
	res.RunOn(r.clock)
	res.Watch(r.watch)
	// In shadow mode, so that an odd ID which the site served is not a miss.
	pipeline := middleware.Pipeline{Resource: res, Layers: []middleware.Layer{middleware.Validator{Shadow: true}, r}}
	r.handler = middleware.NewRouter(pipeline).WrapHandler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return r
}

func (r *reader) play(e *accesslog.Entry) {
	target, err := url.ParseRequestURI(e.Target)
	if err != nil || e.Status == http.StatusTooManyRequests {
		return // neither reached the app
	}
	request := &http.Request{Method: e.Method, URL: target, RemoteAddr: e.Addr.String()}
	if e.Forwarded != "" {
		request.Header = http.Header{"X-Forwarded-For": {e.Forwarded}}
	}
	r.entry = e
	r.clock.Set(e.Time)
	r.handler.ServeHTTP(discard{}, request)
}

// Serve answers as the log says.
func (r *reader) Serve(v *middleware.Visit) {
	v.Response().WriteHeader(r.entry.Status)
	if o, logged := r.outcomes[[2]string{r.entry.Layer, r.entry.Reason}]; logged {
		v.Answer(o)
		return
	}
	v.Next()
}

func (r *reader) watch(v *middleware.Visit) {
	e, id, ok := behavior.Read(v)
	addr := v.Client()
	if !ok || !addr.IsValid() {
		return
	}
	if !e.Numeric {
		e.Number = int64(xxhash.Sum64String(id))
	}
	e.ID = simulate.Hash(e.Number)
	who, known := r.index[addr]
	if !known {
		who = int32(len(r.clients))
		r.index[addr] = who
		r.clients = append(r.clients, client{addr: addr, heldOut: lot(addr)&1 == 1})
	}
	r.requests = append(r.requests, newRequest(e, who))
}

func lot(addr netip.Addr) uint64 { return xxhash.Sum64(addr.AsSlice()) }

// siteOf returns what simulated clients can know of the logged site, or nil if no ID was found.
// To them, an ID that the logs do not show is absent.
func siteOf(requests []request, opaque bool) *simulate.Site {
	s := &simulate.Site{Opaque: opaque}
	for _, r := range requests {
		if !r.Missed && r.Numeric != opaque {
			s.Popular = append(s.Popular, r.Number)
		}
	}
	if len(s.Popular) == 0 {
		return nil
	}
	s.Start, s.End = requests[0].At, requests[len(requests)-1].At
	s.IDs = slices.Compact(slices.Sorted(slices.Values(s.Popular)))
	return s
}

type discard struct{}

func (discard) Header() http.Header         { return http.Header{} }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

package app

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"time"

	"github.com/sluice/sluice/bench/internal/control"
	"github.com/sluice/sluice/bench/internal/shop"
	"github.com/sluice/sluice/bench/internal/workload"
	"github.com/sluice/sluice/test/testenv"
)

// The requests of a trial are drawn in batches, with the clock stopped.
const (
	batch     = 1 << 12
	warmCalls = 1 << 16
)

type call struct {
	workload.Request
	path, id, client string
}

// draw replaces calls with the next requests. Their text is one string, so that it makes little garbage.
func draw(stream *workload.Stream, calls []call) {
	var text strings.Builder
	keep := func(b []byte) string {
		text.Write(b)
		return text.String()[text.Len()-len(b):]
	}
	text.Grow(len(calls) * (len(stream.ID(1)) + 36))
	scratch := make([]byte, 0, 64)
	for i := range calls {
		r := stream.Next()
		path := keep(stream.AppendPath(scratch, r))
		calls[i] = call{r, path, path[len(stream.Prefix):], keep(r.Client.AppendTo(scratch))}
	}
}

// time calls the contender from one goroutine, and checks every status.
func (a *App) time(trial control.Trial) (control.Timing, error) {
	w, err := workload.Named(trial.Workload)
	if err != nil {
		return control.Timing{}, err
	}
	do := a.viaServeHTTP()
	if trial.Lookup {
		if do = a.viaLookup; a.Lookup == nil {
			return control.Timing{}, errors.New("it has no lookup below HTTP")
		}
	}
	if a.stream == nil {
		a.stream = w.Streams(1)[0]
	}
	calls := make([]call, batch)
	for range warmCalls / batch {
		draw(a.stream, calls)
		for i := range calls {
			do(&calls[i])
		}
	}
	runtime.GC()

	var tally workload.Tally
	var timed time.Duration
	leeway := workload.Leeway{Constant: trial.Constant, Rate: a.Rate}
	allocations, start := runtimeMetric("/gc/heap/allocs:objects"), time.Now()
	for time.Since(start).Seconds() < trial.Seconds {
		draw(a.stream, calls)
		drawn := time.Now()
		for i := range calls {
			tally.Count(&w, leeway, calls[i].Request, do(&calls[i]))
		}
		timed += time.Since(drawn)
	}
	took, n := time.Since(start), float64(tally.Total)
	allocations = runtimeMetric("/gc/heap/allocs:objects") - allocations
	return control.Timing{Nanoseconds: float64(timed) / n, Allocations: float64(allocations) / n}, tally.Check(&w, leeway, took)
}

func (a *App) viaServeHTTP() func(*call) int {
	request, forwarded := httptest.NewRequest(http.MethodGet, "/", nil), []string{""}
	request.RemoteAddr = shop.Proxy + ":40000"
	request.Header["X-Forwarded-For"] = forwarded
	var sink testenv.Sink
	return func(c *call) int {
		request.Method = http.MethodGet
		if c.Kind == workload.Write {
			request.Method = http.MethodPut
		}
		request.URL.Path, request.RequestURI, forwarded[0] = c.path, c.path, c.client
		return sink.Serve(a.Handler, request)
	}
}

func (a *App) viaLookup(c *call) int {
	switch found, err := a.Lookup(context.Background(), c.id); {
	case err != nil:
		return http.StatusInternalServerError
	case found:
		return http.StatusOK
	}
	return http.StatusNotFound
}

// Package replay runs an access log through the real layers, on the log's own clock, and reports
// what they would have done. The log's status stands for the origin's answer.
package replay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/internal/accesslog"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
)

// Config is what the gateway would run.
type Config struct {
	// Stacks must between them cover every request.
	Stacks []sluice.Config
	Rules  []rules.Rule
	// Logger is nil for slog.Default().
	Logger *slog.Logger
}

// Replay is the layers, ready for one log.
type Replay struct {
	rules    *rules.Engine
	app      *sluice.App
	chain    http.Handler
	clock    *clock.Manual
	counters *counters

	entry   *accesslog.Entry // being replayed
	verdict verdict
	// unforwarded says that the entry has a forwarded address, and counted as its peer all the same.
	unforwarded bool
}

// New builds the layers and loads their ID sources, which are not asked again.
func New(ctx context.Context, cfg Config) (_ *Replay, err error) {
	r := &Replay{clock: clock.At(time.Now()), counters: newCounters()}
	if r.rules, err = rules.New(ctx, rules.Config{Rules: cfg.Rules}); err != nil {
		return nil, err
	}
	appConfig := sluice.AppConfig{Rules: r.rules, Logger: cfg.Logger}
	for _, c := range cfg.Stacks {
		c = offline(c)
		c.HTTPUser, c.UserHeader = func(*http.Request) string { return r.entry.User }, ""
		appConfig.Resources = append(appConfig.Resources, c)
	}
	if r.app, err = sluice.NewApp(ctx, appConfig); err != nil {
		r.rules.Close()
		if failed, ok := errors.AsType[*sluice.ResourceError](err); ok {
			err = fmt.Errorf("resource %s: %w", cfg.Stacks[failed.Index].Name, failed.Err)
		}
		return nil, err
	}
	for _, stack := range r.app.Stacks() {
		r.watch(stack.Resource())
		if gate := stack.Gate(); gate != nil {
			// The database has changed since the log was written, so the logged status stands in for a lookup.
			gate.RunOffline(func(string) bool { return r.entry.Status != http.StatusNotFound && r.entry.Status != http.StatusGone })
		}
	}
	r.chain = r.app.WrapHandler(http.HandlerFunc(r.serveOrigin))
	return r, nil
}

// offline cuts c off from everything but one scan of its source. It also ends shadow mode, which
// would not show what a refusal spares the layers behind it.
func offline(c sluice.Config) sluice.Config {
	c.Redis, c.MeterProvider, c.HTTPReject, c.ForwardedHeader = nil, noop.NewMeterProvider(), nil, ""
	c.Shed = nil              // a log does not say which requests were in flight together
	c.Limits.NoHeaders = true // nobody reads them, and the cache would copy them for each miss
	c.Shadow, c.ShadowValidate, c.Limits.Shadow, c.Cache.Shadow = false, false, false, false
	if c.Fingerprint != nil {
		c.Fingerprint = new(*c.Fingerprint)
		c.Fingerprint.Shadow = false
	}
	if c.Abuse != nil {
		c.Abuse = new(*c.Abuse)
		if c.Abuse.Shadow = false; c.Abuse.Detector == abuse.DetectorShadow {
			c.Abuse.Detector = abuse.DetectorEnforce
		}
	}
	if g := &c.Gate; c.Known != nil {
		g.Shadow, g.Background, g.StateDir = false, false, ""
		g.PollEvery, g.RebuildEvery, g.MinRebuildGap = -1, -1, 50*365*24*time.Hour
		g.MaxLearnt = 10_000_000 // no later scan will make room
	}
	return c
}

// watch hears of each request that res takes. The outermost resource reports last.
func (r *Replay) watch(res *middleware.Resource) {
	res.RunOn(r.clock)
	counts := r.counters.addResource(res)
	res.Watch(func(v *middleware.Visit) {
		r.verdict = verdict{outcome: v.Outcome(), resource: v.EndedIn(), client: v.Client()}
		r.unforwarded = r.entry.Forwarded != "" && v.Addr() == r.entry.Addr
		if !v.Exempt && !v.Outcome().Invalid() {
			counts.recordRate(r.verdict.client, v.User(), v.Now())
		}
	})
}

func (r *Replay) serveOrigin(_ http.ResponseWriter, request *http.Request) {
	v := middleware.VisitOfRequest(request)
	if r.entry.Status == http.StatusCreated {
		// A log has no Location or body to name the new ID. An empty Changed marks the write as
		// published, or an authoritative gate would lose its proof from here on.
		for _, stack := range r.app.Stacks() {
			if stack.Log() != nil {
				_ = stack.Changed(request.Context()) // fails only once closed
			}
		}
		if v.Scope() == middleware.Collection {
			r.counters.resources[v.Resource()].creates++
		}
	}
	v.Response().WriteHeader(r.entry.Status) // not w, for which a 101 or 103 is no final status
	v.Response().WriteHeaderNow()
}

// Run replays log to its end.
func (r *Replay) Run(ctx context.Context, log *accesslog.Reader) (*Report, error) {
	x, batches := newExchange(), readBatches(ctx, log)
	for {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case batch, more := <-batches:
			if !more {
				return r.finish(log)
			}
			for i := range batch {
				r.replayLine(x, &batch[i])
			}
		}
	}
}

func (r *Replay) replayLine(x *exchange, l *line) {
	if l.isMalformed {
		r.counters.badTargets++
		return
	}
	r.entry = &l.Entry
	r.clock.Set(l.Time)
	x.load(l)
	r.chain.ServeHTTP(x, &x.request)
	r.counters.add(r.entry, r.verdict)
	if r.unforwarded {
		r.counters.unforwarded++
	}
}

func (r *Replay) finish(log *accesslog.Reader) (*Report, error) {
	switch stats := log.Stats(); {
	case log.Err() != nil:
		return nil, log.Err()
	case r.counters.requests > 0:
		return r.counters.buildReport(stats), nil
	case stats.FirstUnreadable != nil:
		return nil, fmt.Errorf("no line is a readable request; the first is %s", stats.FirstUnreadable)
	}
	return nil, errors.New("the log has no requests")
}

// Close stops the layers.
func (r *Replay) Close() {
	_ = r.app.Close() // its only error is about Redis
	r.rules.Close()
}

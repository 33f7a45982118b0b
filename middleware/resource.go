// Package middleware is the core that all of Sluice's layers share: resources and their IDs, the
// router, the transport-neutral request, the client's identity, each request's outcome and its
// telemetry. It also holds the gin and net/http adapters, and the validate layer.
package middleware

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/internal/hooks"
	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/setting"
)

// Resource is one kind of thing that an API serves by ID. Layers are built on it.
type Resource struct {
	*shared
	cfg      Config
	routes   []route // Config.Route, and then its aliases
	hosts    []string
	ids      idParser
	clients  *clientResolver
	cors     corsPolicy
	problems [numOutcomes]problem
}

// shared is the part of a Resource that outlives a change of settings.
type shared struct {
	name      string
	redis     *redisclient.Client
	logger    *slog.Logger
	appLogger *slog.Logger // logger, without the resource's name
	tracing   tracing
	metrics   *metrics
	clock     atomic.Pointer[clock.Manual]
	watchers  hooks.List[func(*Visit)]

	grants                     grantTable
	rejectedWords              wordCounter
	staticRouteWarning, closed sync.Once
}

// New checks cfg and returns its resource. It makes no network call.
func New(cfg Config) (*Resource, error) {
	r, err := configure(cfg)
	if err != nil {
		return nil, err
	}
	r.shared = &shared{name: r.cfg.Name, appLogger: cmp.Or(cfg.Logger, slog.Default())}
	r.logger = r.appLogger.With("resource", r.name)
	r.tracing.provider = cfg.TracerProvider
	r.metrics = newMetrics(cfg.MeterProvider, r.name)
	if cfg.Redis != nil {
		r.redis = redisclient.Acquire(cfg.Redis, r.metrics.recordRedisCall)
	}
	r.metrics.publish(r.shared)
	return r, nil
}

// Describe checks cfg and returns a resource that knows its name, route and IDs, but can serve no
// request and need not be closed.
func Describe(cfg Config) (*Resource, error) { return configure(cfg) }

// Reconfigure returns a resource with the settings in cfg that shares r's counters, Redis handle and
// watchers, so that layers built on r can serve it. Closing either closes both. It returns nil if cfg
// is invalid, or has another name, route, Redis or form of ID.
func (r *Resource) Reconfigure(cfg Config) *Resource {
	next, err := configure(cfg)
	if err != nil {
		return nil
	}
	if a, b := &r.cfg, &next.cfg; a.Name != b.Name || a.Prefix != b.Prefix || a.Redis != b.Redis || a.Route != b.Route ||
		a.Query != b.Query || a.ID.Kind != b.ID.Kind || a.ID.IgnoreCase != b.ID.IgnoreCase ||
		a.ID.NoSuffix != b.ID.NoSuffix || !slices.Equal(r.KeyParams(), next.KeyParams()) {
		return nil
	}
	next.shared = r.shared
	return next
}

// Same reports whether other is r, or shares its state through Reconfigure.
func (r *Resource) Same(other *Resource) bool { return r.shared == other.shared }

func configure(cfg Config) (*Resource, error) {
	r := new(Resource)
	var routeErr, hostErr, idErr, clientErr, corsErr error
	r.routes, routeErr = parseRoutes(cfg)
	r.hosts, hostErr = parseHosts(cfg.Hosts)
	r.ids, idErr = newIDParser(cfg.ID, len(cfg.KeyParams) > 0)
	r.clients, clientErr = newClientResolver(cfg)
	r.cors, corsErr = parseCORS(cfg.CORS)
	if err := cmp.Or(routeErr, hostErr, setting.Nest("ID", idErr), clientErr, corsErr); err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	r.ids.prefixCount, cfg.Except = len(r.routes[0].keyParams), slices.Clone(cfg.Except)
	cfg.Name = cmp.Or(cfg.Name, r.routes[0].deriveName(r.hosts[0]))
	cfg.Prefix = cmp.Or(cfg.Prefix, "sluice")
	cfg.RedisBudget = cmp.Or(cfg.RedisBudget, 50*time.Millisecond)
	if err := cfg.check(); err != nil {
		return nil, fmt.Errorf("middleware: %w", err)
	}
	r.cfg = cfg
	r.problems = newProblems(r.ids)
	return r, nil
}

// Close stops the resource's metrics. Close its layers first. The Redis client stays open.
func (r *Resource) Close() {
	r.closed.Do(func() {
		r.metrics.stop()
		if r.redis != nil {
			r.redis.Release()
		}
	})
}

// Name returns the resource's name.
func (r *Resource) Name() string { return r.cfg.Name }

// HasIDs reports whether the resource has a route, and so IDs.
func (r *Resource) HasIDs() bool { return r.cfg.Route != "" }

// HasUsers reports whether the resource has a way to tell a request's user.
func (r *Resource) HasUsers() bool { return r.clients.user != nil || r.cfg.UserHeader != "" }

// Logger returns the logger for the resource's layers.
func (r *Resource) Logger() *slog.Logger { return r.logger }

// Meter returns the meter for the resource's layers.
func (r *Resource) Meter() metric.Meter { return r.metrics.meter }

// Redis returns the guarded client for the resource's layers, or nil without Redis.
func (r *Resource) Redis() *redisclient.Client { return r.redis }

// Prefix returns what every Redis key of the app starts with, before a colon.
func (r *Resource) Prefix() string { return r.cfg.Prefix }

// Now returns the time on which the layers run.
func (r *Resource) Now() time.Time {
	if manual := r.clock.Load(); manual != nil {
		return manual.Now()
	}
	return time.Now()
}

// RunOn makes the layers follow c. It is for the log replay; apps cannot make a clock.
func (r *Resource) RunOn(c *clock.Manual) { r.clock.Store(c) }

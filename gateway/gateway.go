// Package gateway puts Sluice's layers in front of any HTTP API, as a config file describes them.
// The sluice command is a thin shell around it.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/dial"
	"github.com/sluice/sluice/gateway/internal/frontend"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
)

// Config describes a gateway. Metrics and spans go to OpenTelemetry's global providers.
type Config struct {
	// File is required. If it has a Path, Serve reloads it when it changes.
	File *config.File
	// Reload makes Serve reload on each signal. Nil means only on a change.
	Reload <-chan os.Signal
	// Metrics serves the admin listener's /metrics. Nil means there is no such path.
	Metrics http.Handler
	// Logger is nil for slog.Default().
	Logger *slog.Logger
}

// Gateway is a reverse proxy with the layers in front. It is an http.Handler, and Serve runs it on
// the file's own listeners.
type Gateway struct {
	cfg    Config
	logger *slog.Logger
	stall  time.Duration
	redis  redis.UniversalClient // nil without Redis
	rules  *rules.Engine
	admin  *admin.Handler
	pool   pool.Pool

	current atomic.Pointer[generation]

	mu       sync.Mutex      // one reload at a time
	life     context.Context // ends the wait for old generations' requests
	end      context.CancelFunc
	retiring sync.WaitGroup
	holder   *pool.Holder
}

// New checks the config and starts its layers. Filters load in the background, and pass every ID
// until they have. ctx bounds only this call.
func New(ctx context.Context, cfg Config) (*Gateway, error) {
	if cfg.File == nil {
		return nil, errors.New("gateway: File is nil: read one with config.Load")
	}
	g := &Gateway{cfg: cfg, logger: cmp.Or(cfg.Logger, slog.Default()), stall: stallOf(cfg.File)}
	g.holder = g.pool.NewHolder()
	g.life, g.end = context.WithCancel(context.Background())
	if err := g.start(ctx, cfg.File); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *Gateway) start(ctx context.Context, f *config.File) (err error) {
	// A bad file fails here, before anything has joined the fleet.
	if err := Validate(ctx, f); err != nil {
		return err
	}
	if f.Redis != "" {
		if g.redis, err = dial.Redis(f.Redis, f.Resolve(".")); err != nil {
			return f.At("redis", err)
		}
		g.holder.Defer(func() { _ = g.redis.Close() })
	}
	res, err := middleware.New(middleware.Config{Name: "sluice.rules", Redis: g.redis, Prefix: f.Prefix, Logger: g.logger})
	if err != nil {
		return err
	}
	g.holder.Defer(res.Close)
	if g.rules, err = rules.New(ctx, rules.Config{Resource: res}); err != nil {
		return err
	}
	g.holder.Defer(g.rules.Close)

	gen, err := g.build(ctx, f, nil)
	if err != nil {
		return err
	}
	g.current.Store(gen)
	g.holder.Defer(func() { g.current.Load().close() })
	if err := g.rules.Configure(gen.plan.Rules, f.RulesShadow || f.Shadow); err != nil {
		return f.At("rules", err)
	}
	if g.admin, err = admin.New(admin.Config{Stacks: gen.app.Stacks(), Rules: g.rules, Token: f.Admin.Token, Metrics: g.cfg.Metrics, ListUpstreams: g.listUpstreams, Logger: g.logger}); err != nil {
		return f.At("admin", err)
	}
	g.holder.Defer(g.admin.Close)
	g.holder.Defer(g.observeUpstreams())
	return nil
}

// ServeHTTP implements http.Handler. Serve uses it for HTTP/2 only, and has a faster path for HTTP/1.1.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	gen, count := g.beginRequest()
	defer count.Add(-1)
	gen.handler.ServeHTTP(w, r)
}

func (g *Gateway) serveHTTP1(conn *frontend.Conn) {
	gen, count := g.beginRequest()
	defer count.Add(-1)
	conn.Route(gen.app.Router(), gen.forwardHTTP1)
}

// beginRequest returns the current generation, which stays open until the caller decrements count.
func (g *Gateway) beginRequest() (gen *generation, count *atomic.Int64) {
	for {
		gen = g.current.Load()
		count = gen.inFlight.begin()
		// A generation that was replaced before the increment may already have been seen to be idle.
		if g.current.Load() == gen {
			return gen, count
		}
		count.Add(-1)
	}
}

// Admin returns the dashboard and admin API.
func (g *Gateway) Admin() http.Handler { return g.admin }

// Close stops the layers and leaves the fleet. Let requests finish first.
func (g *Gateway) Close() {
	g.end()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.retiring.Wait()
	g.holder.Release()
}

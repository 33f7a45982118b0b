package main

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/bench/internal/app"
	"github.com/sluice/sluice/bench/internal/shop"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/shed"
)

// maxInFlight is above the most connections of any workload, so that shed counts but never refuses.
const maxInFlight = 8192

// gateAndCache is the config that the others add to or take from.
func gateAndCache(a *app.App) sluice.Config {
	cfg := sluice.Config{
		Route: shop.Route, TrustedProxies: []string{shop.Proxy},
		Public: true, Cache: negcache.Config{TTL: shop.TTL, AbsentTTL: shop.AbsentTTL},
		// The peers trust their filters too, and every write of a workload passes through the stack.
		Gate: bloomgate.Config{Authoritative: true},
		Known: bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
			for n := uint64(1); n <= shop.Count; n++ {
				if !yield(a.ID(n)) {
					break
				}
			}
			return nil
		}),
	}
	if a.Origin.DB != nil {
		cfg.Known = bloomgate.SQL(a.Origin.DB, "shops", "id")
	}
	if a.UUID {
		cfg.ID.Kind = middleware.UUID
	}
	if a.Redis != "" {
		cfg.Redis = a.RedisClient(0)
	}
	return cfg
}

func bloomAndNullCache(a *app.App) error { return mountStack(a, gateAndCache(a)) }

func nullCache(a *app.App) error {
	cfg := gateAndCache(a)
	cfg.Known = nil
	return mountStack(a, cfg)
}

func bloomOnly(a *app.App) error {
	cfg := gateAndCache(a)
	cfg.Cache.AbsentTTL = -1
	return mountStack(a, cfg)
}

func localMixLayers(a *app.App) error {
	cfg := gateAndCache(a)
	cfg.PerIP = ratelimit.PerSecond(a.Rate)
	return mountStack(a, cfg)
}

func mountStack(a *app.App, cfg sluice.Config) error {
	stack, err := sluice.New(context.Background(), cfg)
	if err == nil {
		route(a, stack, a.Origin.Get)
	}
	return err
}

func route(a *app.App, stack *sluice.Stack, get gin.HandlerFunc) {
	a.RedisFailures = func() uint64 { return stack.Resource().Stats().RedisFailures }
	a.Engine.Use(stack.Handlers()...)
	a.Engine.GET(shop.Route, get)
	a.Engine.PUT(shop.Route, a.Origin.Put)
}

func everyLayer(a *app.App) error { return mountFullStack(a, gateAndCache(a)) }

// privateAnswers has the cache's defaults, so every request for a shop reaches the handler.
func privateAnswers(a *app.App) error {
	cfg := gateAndCache(a)
	cfg.Public, cfg.Cache = false, negcache.Config{}
	return mountFullStack(a, cfg)
}

func mountFullStack(a *app.App, cfg sluice.Config) error {
	stack, err := fullStack(a, cfg)
	if err == nil {
		route(a, stack, a.Origin.Get)
	}
	return err
}

func typedLoader(a *app.App) error {
	cfg := gateAndCache(a)
	cfg.NoCache, cfg.Public, cfg.Cache = true, false, negcache.Config{}
	stack, err := fullStack(a, cfg)
	if err != nil {
		return err
	}
	if a.Without == "negcache" { // the loader is its cache
		route(a, stack, a.Origin.Get)
		return nil
	}
	rows, err := sluice.NewLoader(stack, negcache.LoaderConfig[shop.Shop]{
		Load: a.Origin.Load, NotFound: app.ErrNoShop, TTL: shop.TTL, AbsentTTL: shop.AbsentTTL,
	})
	if err != nil {
		return err
	}
	route(a, stack, func(c *gin.Context) {
		row, err := rows.Get(c.Request.Context(), c.Param("id"))
		app.Answer(c, row.JSON(), err)
	})
	a.Lookup = func(ctx context.Context, id string) (bool, error) {
		_, err := rows.Get(ctx, id)
		return found(err)
	}
	return nil
}

// fullStack adds every other layer to cfg, with metrics and the admin handler.
func fullStack(a *app.App, cfg sluice.Config) (*sluice.Stack, error) {
	exporter, err := prometheus.New()
	if err != nil {
		return nil, err
	}
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter)))

	var ruleset rules.Config
	if err := json.Unmarshal([]byte(shop.Rules), &ruleset.Rules); err != nil {
		return nil, err
	}
	if a.Without != "rules" {
		if ruleset.Resource, err = middleware.New(middleware.Config{Redis: cfg.Redis}); err != nil {
			return nil, err
		}
		if cfg.Rules, err = rules.New(context.Background(), ruleset); err != nil {
			return nil, err
		}
	}
	cfg.PerIP = ratelimit.PerSecond(a.Rate)
	cfg.Fingerprint = &fingerprint.Config{Max: a.Fingerprint, Window: shop.FingerprintWindow}
	cfg.Abuse = &abuse.Config{Shadow: true} // it would rightly block clients that miss half the time
	cfg.Shed = &shed.Config{MaxInFlight: maxInFlight}
	switch a.Without {
	case "ratelimit":
		cfg.PerIP = ratelimit.Limit{}
	case "fingerprint":
		cfg.Fingerprint = nil
	case "abuse":
		cfg.Abuse = nil
	case "bloomgate":
		cfg.Known = nil
	case "negcache":
		cfg.NoCache, cfg.Public, cfg.Cache = true, false, negcache.Config{}
	case "shed":
		cfg.Shed = nil
	}
	stack, err := sluice.New(context.Background(), cfg)
	if err != nil {
		return nil, err
	}
	dashboard, err := admin.New(admin.Config{Stacks: []*sluice.Stack{stack}, Metrics: promhttp.Handler()})
	if err != nil {
		return nil, err
	}
	a.Mux.Handle("/admin/", http.StripPrefix("/admin", dashboard))
	return stack, nil
}

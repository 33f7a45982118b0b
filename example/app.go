package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/rules"
)

// app is everything that the flags ask for, and how to close it.
type app struct {
	api, admin http.Handler
	database   string // the value of -db, or its default
	shops      *store
	feed       *changefeed.Feed
	stack      *sluice.Stack
	closers    []func()
}

func (a *app) onClose(f func()) { a.closers = append(a.closers, f) }

func (a *app) close() {
	for _, f := range slices.Backward(a.closers) {
		f()
	}
}

func (a *app) open(ctx context.Context, o options) error {
	metrics, err := exportMetrics()
	if err != nil {
		return err
	}
	rdb, err := a.openRedis(o.redis)
	if err != nil {
		return err
	}
	if err := a.openDatabase(ctx, o); err != nil {
		return err
	}
	live, err := a.openRules(ctx, rdb)
	if err != nil {
		return err
	}
	var proxies []string
	if o.attack { // the traffic generator stands in for a proxy with many clients
		proxies = []string{"127.0.0.0/8", "::1"}
	}
	if a.stack, err = protect(ctx, a.shops.db, a.feed, rdb, live, proxies); err != nil {
		return err
	}
	a.onClose(func() { _ = a.stack.Close() })

	byID, err := sluice.NewLoader(a.stack, negcache.LoaderConfig[shop]{LoadMany: a.shops.getMany, TTL: 30 * time.Minute})
	if err != nil {
		return err
	}
	a.onClose(byID.Close)
	dashboard, err := admin.New(admin.Config{Stacks: []*sluice.Stack{a.stack}, Token: o.token, Metrics: metrics})
	if err != nil {
		return err
	}
	a.onClose(dashboard.Close)
	a.api, a.admin = routes(a.stack, a.shops, byID), dashboard
	return nil
}

// queries counts the handlers' queries, and the gate's own checks.
func (a *app) queries() (handlers, gate int64) {
	return a.shops.queries.Load(), int64(a.stack.Gate().Stats().SourceQueries)
}

func exportMetrics() (http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return nil, err
	}
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter)))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}

func (a *app) openRedis(address string) (redis.UniversalClient, error) {
	if address == "" {
		return nil, nil
	}
	if !strings.Contains(address, "://") {
		address = "redis://" + address
	}
	options, err := redis.ParseURL(address)
	if err != nil { // its text may hold the password
		return nil, errors.New("-redis: write redis://[user:password@]host:port[/db] or host:port")
	}
	rdb := redis.NewClient(options)
	a.onClose(func() { _ = rdb.Close() })
	return rdb, nil
}

func (a *app) openDatabase(ctx context.Context, o options) (err error) {
	switch {
	case o.db != "":
	case o.redis != "":
		// Instances that share a Redis are one fleet, so they must share their rows too.
		dir, err := os.UserCacheDir()
		if err == nil {
			err = os.MkdirAll(filepath.Join(dir, "sluice"), 0o700)
		}
		if err != nil {
			return fmt.Errorf("%w; name a database with -db", err)
		}
		name := sha256.Sum256([]byte(strings.TrimSuffix(strings.TrimPrefix(o.redis, "redis://"), "/0")))
		o.db = "sqlite:" + filepath.Join(dir, "sluice", fmt.Sprintf("example-%x.db", name[:6]))
	default:
		dir, err := os.MkdirTemp("", "sluice-example-")
		if err != nil {
			return err
		}
		a.onClose(func() { _ = os.RemoveAll(dir) })
		o.db = "sqlite:" + filepath.Join(dir, "shops.db")
	}
	if a.shops, err = openStore(ctx, o.db); err != nil {
		return err
	}
	a.onClose(func() { _ = a.shops.db.Close() })
	a.database = o.db
	a.feed, err = openFeed(ctx, o.db)
	return err
}

// openRules starts with none: they are added from the dashboard.
func (a *app) openRules(ctx context.Context, rdb redis.UniversalClient) (*rules.Engine, error) {
	everything, err := middleware.New(middleware.Config{Redis: rdb})
	if err != nil {
		return nil, err
	}
	a.onClose(everything.Close)
	live, err := rules.New(ctx, rules.Config{Resource: everything})
	if err == nil {
		a.onClose(live.Close)
	}
	return live, err
}

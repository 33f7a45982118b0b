package gateway

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/gateway/internal/users"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
)

var (
	discardLogger = slog.New(slog.DiscardHandler)
	noMetrics     = noop.NewMeterProvider()
)

// Validate reports the errors for which New would refuse file. It makes no network call and
// writes nothing.
func Validate(ctx context.Context, file *config.File) error {
	gen, err := prepare(file, new(pool.Pool), discardLogger)
	if err != nil {
		return err
	}
	defer gen.close()
	return gen.plan.validate(ctx)
}

// validate builds each layer once, in memory and with no IDs, because only the layers know their limits.
func (p *plan) validate(ctx context.Context) error {
	noIDs := bloomgate.Func(func(context.Context, func(string) bool) error { return nil })
	configs := slices.Clone(p.Stacks)
	for i := range configs {
		if cfg := &configs[i]; cfg.Known != nil {
			cfg.Known, cfg.Gate.Background = noIDs, true
		}
	}
	app, err := sluice.NewApp(ctx, sluice.AppConfig{Logger: discardLogger, MeterProvider: noMetrics, Resources: configs})
	if err != nil {
		return p.locateError(err)
	}
	defer func() { _ = app.Close() }() // it fails only with Redis
	engine, err := rules.New(ctx, rules.Config{Resource: app.Stack(otherPaths).Resource(), Rules: p.Rules})
	if err != nil {
		return p.file.At("rules", err)
	}
	engine.Close()
	return nil
}

// CheckResult is the result of checking one dependency of a config.
type CheckResult struct {
	Subject string
	// Detail says what was found, if Err is nil.
	Detail string
	Err    error
}

// CheckDependencies contacts the Redis, JWKS, ID sources and upstreams of file, each for at most timeout. It
// changes nothing.
func CheckDependencies(ctx context.Context, file *config.File, timeout time.Duration) iter.Seq[CheckResult] {
	return func(yield func(CheckResult) bool) {
		gen, err := prepare(file, new(pool.Pool), discardLogger)
		if err != nil {
			yield(CheckResult{Subject: "config", Err: err})
			return
		}
		defer gen.close()
		for _, check := range gen.listChecks() {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			detail, err := check.run(ctx)
			cancel()
			if !yield(CheckResult{check.subject, detail, err}) {
				return
			}
		}
	}
}

type dependencyCheck struct {
	subject string
	run     func(context.Context) (string, error)
}

func (gen *generation) listChecks() (checks []dependencyCheck) {
	f := gen.plan.file
	if f.Redis != "" {
		checks = append(checks, dependencyCheck{"redis", func(ctx context.Context) (string, error) { return checkRedis(ctx, f) }})
	}
	if jwt := f.User.JWT; jwt != nil && jwt.JWKS != "" {
		checks = append(checks, dependencyCheck{"jwks", func(ctx context.Context) (string, error) { return checkKeys(ctx, *jwt) }})
	}
	for i, cfg := range gen.plan.Stacks {
		if cfg.Known != nil {
			checks = append(checks, dependencyCheck{"source of " + cfg.Name, func(ctx context.Context) (string, error) { return checkSource(ctx, cfg) }},
				dependencyCheck{"evidence of " + cfg.Name, func(ctx context.Context) (string, error) { return gen.plan.describeEvidence(ctx, i) }})
		}
	}
	if path := accessLogOf(f); path != "" && path != "stdout" && path != "stderr" {
		checks = append(checks, dependencyCheck{"access log", func(context.Context) (string, error) {
			_, err := os.Stat(filepath.Dir(path))
			return "its directory exists", err
		}})
	}
	seen := make(map[*upstream.Pool]bool)
	for _, p := range gen.proxies {
		if !seen[p.Upstream] {
			seen[p.Upstream] = true
			checks = append(checks, dependencyCheck{"upstream " + p.Upstream.String(), func(ctx context.Context) (string, error) {
				status, err := p.Upstream.Probe(ctx)
				return fmt.Sprintf("responds (%d to HEAD /)", status), err
			}})
		}
	}
	return checks
}

func checkKeys(ctx context.Context, cfg users.Config) (string, error) {
	verifier, err := users.New(cfg, slog.Default())
	if err != nil {
		return "", err
	}
	defer verifier.Close()
	if keys := verifier.Keys(ctx); keys > 0 {
		return fmt.Sprintf("keys: %d", keys), nil
	}
	return "", errors.New("user.jwt.jwks: response contains 0 usable keys")
}

func checkSource(ctx context.Context, cfg sluice.Config) (string, error) {
	cfg.MeterProvider = noMetrics
	res, err := middleware.New(cfg.Config)
	if err != nil {
		return "", err
	}
	defer res.Close()
	ids, err := bloomgate.Check(ctx, res, cfg.Known)
	if err != nil {
		return "", errors.New(strings.TrimPrefix(err.Error(), "bloomgate: "))
	}
	if _, isTable := cfg.Known.(bloomgate.SQLSource); ids == 0 && !isTable {
		return "", errors.New("the list contains 0 IDs, so the filter would hold no ID; check the export that writes it")
	}
	return fmt.Sprintf("IDs: %d", ids), nil
}

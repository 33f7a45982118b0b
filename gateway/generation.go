package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/accesslog"
	"github.com/sluice/sluice/gateway/internal/forwardauth"
	"github.com/sluice/sluice/gateway/internal/frontend"
	"github.com/sluice/sluice/gateway/internal/proxy"
	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/gateway/internal/users"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/ratelimit"
)

// generation is everything that one reading of the config serves with.
type generation struct {
	plan        *plan
	proxies     []*proxy.Proxy // parallel to plan.Stacks, or empty without an upstream
	certificate *tls.Certificate

	app          *sluice.App
	handler      http.Handler // for net/http's server
	forwardHTTP1 func(*middleware.Visit, *frontend.Conn)
	forwardAuth  *forwardauth.Handler // nil without forward_auth
	inFlight     inFlightCounter
}

// close releases everything that the generation holds.
func (gen *generation) close() { gen.plan.Close() }

// prepare does the part of a generation that starts nothing and needs no network.
func prepare(file *config.File, values *pool.Pool, logger *slog.Logger) (*generation, error) {
	if err := checkServing(file); err != nil {
		return nil, err
	}
	p, err := newPlan(file, values)
	if err != nil {
		return nil, err
	}
	gen := &generation{plan: p}
	if err := cmp.Or(gen.addProxies(logger), gen.addCertificate()); err != nil {
		gen.close()
		return nil, err
	}
	return gen, nil
}

func (gen *generation) addProxies(logger *slog.Logger) error {
	p, f := gen.plan, gen.plan.file
	if len(f.Upstream) == 0 {
		return nil
	}
	ca, err := p.readFile("proxy.ca_file", f.Proxy.CAFile)
	if err != nil {
		return err
	}
	cfg := f.Proxy.Config
	cfg.CA = string(ca)
	for _, e := range p.entries {
		urls, key := f.Upstream, "upstream"
		if owner := p.findUpstreamOwner(e); owner != nil {
			urls, key = owner.Upstream, owner.at("upstream")
		}
		to := &proxy.Proxy{Identity: []string{f.ForwardedHeader, f.User.Header}, Logger: logger}
		to.Upstream, err = p.holder.Acquire(pool.NewKey[any](cfg, pool.NewKey(urls...)),
			func() (*upstream.Pool, error) { return upstream.NewPool(urls, cfg, logger) }, (*upstream.Pool).Close)
		if err != nil {
			return f.At(key, err)
		}
		if to.Absent = e.AbsentWhen; to.Absent != nil {
			if err := to.Absent.Check(); err != nil {
				return f.At(e.at("absent_when"), err)
			}
		}
		gen.proxies = append(gen.proxies, to)
	}
	return nil
}

// findUpstreamOwner returns e if it has an upstream, or else the nearest resource around it that has.
func (p *plan) findUpstreamOwner(e entry) (owner *entry) {
	for _, other := range p.entries {
		isCandidate := len(other.Upstream) > 0 && (other.key == e.key || other.description.Encloses(e.description))
		if isCandidate && (owner == nil || owner.description.Encloses(other.description)) {
			owner = &other
		}
	}
	return owner
}

func (gen *generation) addCertificate() error {
	p, paths := gen.plan, gen.plan.file.TLS
	if paths == (config.TLS{}) {
		return nil
	}
	chain, chainErr := p.readFile("tls.cert_file", paths.CertFile)
	key, keyErr := p.readFile("tls.key_file", paths.KeyFile)
	if err := cmp.Or(chainErr, keyErr); err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return p.file.At("tls", fmt.Errorf("give cert_file and key_file, as PEM, that belong together: %w", err))
	}
	gen.certificate = &certificate
	return nil
}

// build starts a generation for file. It shares with old, if there is one, each unchanged layer.
func (g *Gateway) build(ctx context.Context, file *config.File, old *generation) (*generation, error) {
	gen, err := prepare(file, &g.pool, g.logger)
	if err != nil {
		return nil, err
	}
	if err = g.addApp(ctx, gen, old); err == nil {
		err = gen.addAccessLog(g.logger)
	}
	if err != nil {
		gen.close()
		return nil, err
	}
	if file.ForwardAuth.Listen != "" {
		gen.forwardAuth = forwardauth.NewHandler(gen.app.NewDecisionRouter(), gen.app.Stack(otherPaths).Resource().TrustsProxy, g.logger)
	}
	if len(gen.proxies) == 0 {
		gen.handler = http.HandlerFunc(refuseWithoutUpstream)
		return gen, nil
	}
	proxies := make(map[*middleware.Resource]*proxy.Proxy)
	stacks := gen.app.Stacks()
	for i, to := range gen.proxies {
		proxies[stacks[i].Resource()] = to
		to.Upstream.StartHealthChecks()
	}
	forward := func(v *middleware.Visit, client proxy.Client) { proxies[v.Resource()].Forward(v, client) }
	gen.handler = proxy.NewHandler(gen.app.Router(), g.stall, forward)
	gen.forwardHTTP1 = func(v *middleware.Visit, conn *frontend.Conn) { forward(v, conn) }
	return gen, nil
}

func (g *Gateway) addApp(ctx context.Context, gen, old *generation) (err error) {
	p, f := gen.plan, gen.plan.file
	var verifier *users.Verifier
	if f.User.JWT != nil {
		cfg := *f.User.JWT
		verifier, err = p.holder.Acquire(pool.NewKey(cfg), func() (*users.Verifier, error) { return users.New(cfg, g.logger) }, (*users.Verifier).Close)
		if err != nil {
			return f.At("user.jwt", err)
		}
	}
	appConfig := sluice.AppConfig{Redis: g.redis, Rules: g.rules, Logger: g.logger, Resources: slices.Clone(p.Stacks)}
	for i := range appConfig.Resources {
		cfg := &appConfig.Resources[i]
		cfg.NoCache = cfg.NoCache || len(f.Upstream) == 0
		switch {
		case verifier != nil:
			cfg.HTTPUser = verifier.User
		case cfg.Limits.PerUser == ratelimit.Limit{}:
			cfg.HTTPUser = nil // only per_user needs the plan's placeholder, and each call builds an http.Request
		case cfg.UserHeader == "":
			g.logger.Warn("sluice: per_user limits nobody until the config has a user section", "resource", cfg.Name)
		}
		if cfg.Known != nil {
			cfg.Gate.Background = true
			if err := p.addFeed(cfg, p.entries[i]); err != nil {
				return err
			}
			if cfg.Gate.StateDir, err = stateDir(f, p.entries[i]); err != nil {
				return err
			}
		}
	}
	start := sluice.NewApp
	if old != nil {
		start = old.app.Renew
	}
	if gen.app, err = start(ctx, appConfig); err != nil {
		return p.locateError(err)
	}
	p.holder.Defer(func() {
		if err := gen.app.Close(); err != nil {
			g.logger.Warn("sluice: a resource did not close cleanly", "error", err)
		}
	})
	return nil
}

// locateError places an error of NewApp at its key in the file.
func (p *plan) locateError(err error) error {
	if failed, ok := errors.AsType[*sluice.ResourceError](err); ok {
		return p.file.AtResource(p.entries[failed.Index].key, failed.Err)
	}
	return err
}

// hasGate reports whether gen, which may be nil, serves with gate.
func (gen *generation) hasGate(gate *bloomgate.Gate) bool {
	return gen != nil && slices.ContainsFunc(gen.app.Stacks(), func(s *sluice.Stack) bool { return s.Gate() == gate })
}

// addAccessLog opens the file afresh for each generation, which is how a rotated log is let go.
func (gen *generation) addAccessLog(logger *slog.Logger) error {
	f := gen.plan.file
	path := accessLogOf(f)
	if path == "" {
		return nil
	}
	var ids, secrets []string
	for _, cfg := range gen.plan.Stacks {
		ids = append(ids, cfg.Query)
		for _, k := range cfg.Limits.Keys {
			secrets = append(secrets, k.Query)
		}
	}
	log, err := accesslog.Open(path, accesslog.Parameters{Keep: ids, Hide: secrets}, logger)
	if err != nil {
		return f.At("access_log", err)
	}
	gen.plan.holder.Defer(log.Close)
	for _, stack := range gen.app.Stacks() {
		res := stack.Resource()
		gen.plan.holder.Defer(res.Watch(func(v *middleware.Visit) {
			// A renewed resource shares its watchers with the generation before.
			if v.Resource() == res && !v.Nested() {
				log.Record(v)
			}
		}))
	}
	return nil
}

// awaitFilters waits until each filter that old does not have is loaded, or has failed to. It
// returns the failures that fatal selects.
func (gen *generation) awaitFilters(ctx context.Context, old *generation, fatal func(*config.Known) bool) error {
	for i, stack := range gen.app.Stacks() {
		gate, e := stack.Gate(), gen.plan.entries[i]
		if gate == nil || old.hasGate(gate) {
			continue
		}
		failure := ""
		waitUntil(ctx, func() bool {
			if gate.Ready() {
				return true
			}
			failure = gate.Stats().LastError
			return failure != ""
		})
		if failure != "" && fatal(e.Known) {
			return gen.plan.file.At(e.at("known"), errors.New(failure))
		}
	}
	return context.Cause(ctx)
}

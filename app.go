package sluice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
)

// AppConfig describes all resources of an app.
type AppConfig struct {
	// The embedded fields, such as Redis and TrustedProxies, hold for each resource that does not
	// set its own.
	middleware.Environment
	// Rules is likewise the default for each resource, and is closed by its creator. Nil means no rules.
	Rules *rules.Engine
	// Resources need distinct names and routes. A request passes through each to which it belongs, from
	// the most general route to the most specific.
	Resources []Config
}

// App is the stacks of several resources behind one router.
type App struct {
	stacks []*Stack
	router *middleware.Router
	pool   *pool.Pool
	closed atomic.Bool
}

// ResourceError is the error of one of AppConfig.Resources.
type ResourceError struct {
	Index int
	Err   error
}

func (e *ResourceError) Error() string { return fmt.Sprintf("Resources[%d]: %v", e.Index, e.Err) }

func (e *ResourceError) Unwrap() error { return e.Err }

// NewApp checks cfg and builds its stacks in parallel. It returns once every filter is loaded; ctx
// bounds only that wait. An unavailable Redis is not an error.
func NewApp(ctx context.Context, cfg AppConfig) (*App, error) {
	return wrapError(newApp(ctx, cfg, &App{pool: new(pool.Pool)}))
}

// Renew builds an app for new settings. Each resource renews the stack of a that has its name, or else
// its route, as Stack.Renew does. Close a once its requests have ended.
func (a *App) Renew(ctx context.Context, cfg AppConfig) (*App, error) {
	if a.closed.Load() {
		return nil, errRenewAfterClose
	}
	return wrapError(newApp(ctx, cfg, a))
}

func newApp(ctx context.Context, cfg AppConfig, previous *App) (*App, error) {
	configs := cfg.applyDefaults()
	names, err := checkResources(configs)
	if err != nil {
		return nil, err
	}
	a := &App{stacks: make([]*Stack, len(configs)), pool: previous.pool}
	ctx, cancel := context.WithCancel(ctx) // one failure ends the others' scans
	defer cancel()
	var starting sync.WaitGroup
	var firstFailure sync.Once
	for i, c := range configs {
		starting.Go(func() {
			var stackErr error
			if a.stacks[i], stackErr = newStack(ctx, c, a.pool, previous.findPredecessor(names[i], c.Route, names)); stackErr != nil {
				firstFailure.Do(func() { err = &ResourceError{i, stackErr} })
				cancel()
			}
		})
	}
	starting.Wait()
	if err != nil {
		_ = a.Close() // nothing has been published through it
		return nil, err
	}
	pipelines := make([]middleware.Pipeline, len(a.stacks))
	for i, stack := range a.stacks {
		pipelines[i] = stack.pipeline
	}
	a.router = middleware.NewRouter(pipelines...)
	return a, nil
}

// findPredecessor returns the stack that a resource renews: the one with its name or, after a rename, one
// with its route whose own name is not among names. It returns nil for a new resource.
func (a *App) findPredecessor(name, route string, names []string) *Stack {
	wasRenamed := func(s *Stack) bool { return s.route == route && !slices.Contains(names, s.res.Name()) }
	if i := slices.IndexFunc(a.stacks, wasRenamed); i >= 0 && a.Stack(name) == nil {
		return a.stacks[i]
	}
	return a.Stack(name)
}

// applyDefaults returns the resources, with the app's settings where they have none of their own.
func (c AppConfig) applyDefaults() []Config {
	configs := slices.Clone(c.Resources)
	for i := range configs {
		r := &configs[i]
		r.Rules, r.Redis, r.Prefix = cmp.Or(r.Rules, c.Rules), cmp.Or(r.Redis, c.Redis), cmp.Or(r.Prefix, c.Prefix)
		r.RedisBudget, r.Explain, r.Logger = cmp.Or(r.RedisBudget, c.RedisBudget), r.Explain || c.Explain, cmp.Or(r.Logger, c.Logger)
		r.TracerProvider, r.MeterProvider = cmp.Or(r.TracerProvider, c.TracerProvider), cmp.Or(r.MeterProvider, c.MeterProvider)
		r.ForwardedHeader = cmp.Or(r.ForwardedHeader, c.ForwardedHeader)
		if r.CORS.Origins == nil && !r.CORS.Credentials {
			r.CORS = c.CORS
		}
		if r.TrustedProxies == nil {
			r.TrustedProxies = c.TrustedProxies
		}
		if r.User == nil && r.HTTPUser == nil && r.UserHeader == "" {
			r.User, r.HTTPUser, r.UserHeader = c.User, c.HTTPUser, c.UserHeader
		}
		if r.Reject == nil && r.HTTPReject == nil {
			r.Reject, r.HTTPReject = c.Reject, c.HTTPReject
		}
	}
	return configs
}

// checkResources returns the name of each resource, or an error if two have one name or one route.
func checkResources(configs []Config) (names []string, err error) {
	var descriptions []*middleware.Resource
	for i, cfg := range configs {
		res, err := middleware.Describe(cfg.Config)
		if err != nil {
			return nil, &ResourceError{i, err}
		}
		if j := slices.IndexFunc(descriptions, res.HasRouteOf); j >= 0 {
			return nil, &ResourceError{i, setting.Errorf("Route", "resource %q has the same route; keep one", names[j])}
		}
		if j := slices.Index(names, res.Name()); j >= 0 {
			return nil, &ResourceError{i, setting.Errorf("Name", "the resource with route %q has the same name, %q; give this one another", configs[j].Route, res.Name())}
		}
		descriptions, names = append(descriptions, res), append(names, res.Name())
	}
	return names, nil
}

// WrapHandler returns next behind the app's layers. It suits http.ServeMux, chi, echo and any other
// net/http router; wrap the whole router. Requests are matched by their path. The fixed routes of an
// http.ServeMux, such as /shops/search, are told from IDs; with any other router, list them in Except.
//
// It panics if a callback is set only in the form that takes a gin context.
func (a *App) WrapHandler(next http.Handler) http.Handler { return a.router.WrapHandler(next) }

// Router returns the router, for an adapter to another kind of server.
func (a *App) Router() *middleware.Router { return a.router }

// NewDecisionRouter returns a router over the layers that need no response: all but the cache, write
// detection and shed. It shares their state with Router, and is for an adapter that sets
// Exchange.IsDecisionOnly. Such an adapter sees no writes, so no gate may be Authoritative.
func (a *App) NewDecisionRouter() *middleware.Router {
	pipelines := make([]middleware.Pipeline, len(a.stacks))
	for i, stack := range a.stacks {
		pipelines[i] = stack.decisionPipeline
	}
	return middleware.NewRouter(pipelines...)
}

// Stacks returns the stack of each resource, in the order of AppConfig.Resources.
func (a *App) Stacks() []*Stack { return slices.Clone(a.stacks) }

// Stack returns the stack of the resource with the given name, or nil if there is none. The resource
// with the route /shops/:id is named "shops" unless its config has a Name.
func (a *App) Stack(name string) *Stack {
	if i := slices.IndexFunc(a.stacks, func(s *Stack) bool { return s.res.Name() == name }); i >= 0 {
		return a.stacks[i]
	}
	return nil
}

// Ready reports whether every stack is ready.
func (a *App) Ready() bool {
	return !slices.ContainsFunc(a.stacks, func(s *Stack) bool { return !s.Ready() })
}

// Close closes every stack. They close in parallel, because each may wait for Redis.
func (a *App) Close() error {
	a.closed.Store(true)
	errs := make([]error, len(a.stacks))
	var closing sync.WaitGroup
	for i, stack := range a.stacks {
		if stack != nil {
			closing.Go(func() { errs[i] = stack.Close() })
		}
	}
	closing.Wait()
	return errors.Join(errs...)
}

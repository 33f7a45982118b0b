// Package rules is a layer of rules that change while the app runs: allow, deny, limit, remember
// as absent, or only count. One Engine serves every resource of an app, and shares its edits with
// the other instances through Redis.
package rules

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/entropy"
	"github.com/sluice/sluice/middleware"
)

// Config describes an Engine.
type Config struct {
	// Resource brings Redis, the key prefix and the logger, and needs no route. Engines with the
	// same Redis and prefix share their edits. Nil means that edits stay in this process.
	Resource *middleware.Resource
	// Rules hold on this instance, beside the shared ones. Only Configure changes them.
	Rules []Rule
	// Shadow counts what would be stopped and stops nothing.
	Shadow bool
}

// Engine is the rules layer. It is safe for concurrent use.
type Engine struct {
	res         *middleware.Resource
	index       atomic.Pointer[index] // nil while there are no rules
	frequencies frequencies
	store       *store // nil without Redis
	close       func()

	mu      sync.Mutex
	shadow  bool
	config  []*compiled
	shared  records
	version uint64
	unsent  bool // shared may hold something that Redis lacks
	syncErr error
	states  map[string]*state // by digest
}

// New checks cfg and returns its engine, with the fleet's rules already in force if Redis answers.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	e := &Engine{res: cfg.Resource, frequencies: newFrequencies(), shared: make(records)}
	release := func() {}
	if e.res == nil {
		var err error
		if e.res, err = middleware.New(middleware.Config{Name: "rules"}); err != nil {
			return nil, err
		}
		release = e.res.Close
	}
	if err := e.Configure(cfg.Rules, cfg.Shadow); err != nil {
		release()
		return nil, err
	}
	stopSync := func() {}
	if e.res.Redis() != nil {
		e.store = newStore(e.res)
		stopSync = e.startSync(ctx)
	}
	stopMetrics := e.publish()
	e.close = sync.OnceFunc(func() {
		stopMetrics()
		stopSync()
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, s := range e.states {
			s.close()
		}
		release()
	})
	return e, nil
}

// Close stops the engine's background work. The shared rules stay in Redis.
func (e *Engine) Close() { e.close() }

// Configure replaces Config.Rules and Config.Shadow, for a reload. Shared rules are untouched, and
// a rule that stays the same keeps its counts. On an error nothing changes.
func (e *Engine) Configure(rules []Rule, shadow bool) error {
	config, err := compileAll(rules, time.Time{})
	if err != nil {
		return fmt.Errorf("rules: %w", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.config, e.shadow = config, shadow
	e.rebuild()
	return nil
}

// rebuild puts the present rules in force. The caller holds e.mu.
func (e *Engine) rebuild() {
	all := append(e.shared.live(e.res.Now()), e.config...)
	states := make(map[string]*state, len(all))
	for i, c := range all {
		name := c.digest
		if i >= len(all)-len(e.config) {
			name = "config:" + name // apart from an equal shared rule, or both would charge one bucket
		}
		if c.state == nil {
			c.state = e.states[name]
		}
		if c.state == nil {
			c.state = e.newState(c, name)
		}
		states[name] = c.state
	}
	e.index.Store(newIndex(all, e.shadow))
	for name, s := range e.states {
		if states[name] == nil {
			s.close()
		}
	}
	e.states = states
}

func (e *Engine) newState(c *compiled, name string) *state {
	s := &state{salt: entropy.HashString(e.frequencies.seed, name)}
	if c.Action == Limit {
		// Its only error is a bad limit, and compile has checked that.
		s.buckets, _ = bucket.New(bucket.Config{Limit: c.rate, Redis: e.res.Redis(), Name: e.res.Prefix() + ":rule:" + name, Layer: "rules"})
	}
	return s
}

func (s *state) close() {
	if s.buckets != nil {
		s.buckets.Close()
	}
}

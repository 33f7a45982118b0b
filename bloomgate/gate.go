// Package bloomgate keeps requests for IDs that do not exist away from the origin. Its 404 always rests
// on evidence: a lookup in the source, or a proof that its Bloom filter is current. Without evidence
// it lets the origin answer, within a budget, or answers 429 or 503.
package bloomgate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/bloomgate/internal/pending"
	"github.com/sluice/sluice/bloomgate/internal/rebuild"
	"github.com/sluice/sluice/bloomgate/internal/verify"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
)

const catchUpTimeout = 10 * time.Second

// ErrClosed is returned by Rebuild once the gate is closed.
var ErrClosed = errors.New("bloomgate: Rebuild called after Close")

// Gate holds a Bloom filter of a resource's IDs: about 3.4 bytes an ID, and twice that during a
// rebuild. A few absent IDs get through, and so do deleted ones until the next rebuild.
type Gate struct {
	cfg        Config
	res        *middleware.Resource
	log        *changelog.Log
	filters    *filter.Manager
	pendingIDs *pending.Tracker         // nil unless the source is a list
	feed       *changefeed.Subscription // nil without Config.Feed
	scheduler  *rebuild.Scheduler
	verifier   *verify.Verifier
	budget     *missbudget.Budget
	callers    *callerSet

	// Method values for Decision.Observe, bound once so that a request does not allocate them.
	observeCaller, auditShadowed func(*middleware.Visit)
	isReady                      atomic.Bool
	unverifiedWarning            sync.Once

	lifecycleCtx context.Context
	stop         context.CancelFunc
	goroutines   sync.WaitGroup
	closeOnce    sync.Once
	cleanup      []func() // run by Close, last first
}

// New returns a gate once its first filter is loaded and, if Redis answers, its log is synchronized.
// ctx bounds that wait and nothing after it.
func New(ctx context.Context, cfg Config) (*Gate, error) {
	cfg, err := cfg.applyDefaults()
	if err != nil {
		return nil, wrapError(err)
	}
	g := &Gate{cfg: cfg, res: cfg.Resource, log: cfg.Log, filters: filter.NewManager(),
		budget: missbudget.New(cfg.AskBudget, cfg.UnsureBudget), callers: newCallerSet()}
	if g.auditShadowed = g.recordShadowed; !cfg.Public {
		g.observeCaller = g.recordCaller
	}
	g.lifecycleCtx, g.stop = context.WithCancel(context.Background())
	if err = g.startComponents(ctx); err == nil && !cfg.Background {
		err = g.waitUntilReady(ctx)
	}
	if err != nil {
		g.Close()
		return nil, wrapError(err)
	}
	return g, nil
}

func (g *Gate) startComponents(ctx context.Context) (err error) {
	if g.log == nil {
		if g.log, err = changelog.New(ctx, changelog.Config{Resource: g.res}); err != nil {
			return err
		}
		g.cleanup = append(g.cleanup, func() {
			if err := g.log.Close(); err != nil {
				g.res.Logger().Warn("sluice: closing the gate's change log", "error", err)
			}
		})
	}
	cfg, spec := g.cfg, g.cfg.Source.getSpec()
	if spec.IsList {
		if g.pendingIDs, err = pending.NewTracker(g.lifecycleCtx, &g.goroutines, g.log, g.filters, cfg.StateDir, cfg.MaxLearnt); err != nil {
			return err
		}
	}
	if err := g.subscribeToFeed(); err != nil {
		return err
	}
	g.scheduler = rebuild.StartScheduler(g.lifecycleCtx, &g.goroutines, rebuild.Config{
		Source: spec, Log: g.log, WaitForFeed: g.waitForFeed, FalsePositiveRate: cfg.FalsePositiveRate, Headroom: cfg.Headroom, ExactIDs: cfg.ExactIDs,
		RebuildEvery: cfg.RebuildEvery, MinRebuildGap: cfg.MinRebuildGap, NoSnapshots: cfg.NoSnapshots, Background: cfg.Background,
	}, g.filters, g.pendingIDs)
	g.startVerifier(g.feed != nil)
	g.cleanup = append(g.cleanup, g.publishMetrics())
	return nil
}

func (g *Gate) startVerifier(hasFeed bool) {
	cfg := g.cfg
	g.verifier = verify.StartVerifier(g.lifecycleCtx, &g.goroutines, verify.Config{
		Log: g.log, Filters: g.filters, Budget: g.budget, Reader: &g.scheduler.Reader, ScheduleRebuild: g.scheduler.ScheduleRebuild,
		Authoritative: cfg.Authoritative, HasFeed: hasFeed, AskTimeout: cfg.AskTimeout, PollEvery: cfg.PollEvery, MaxStaleness: cfg.MaxStaleness,
	})
}

func (g *Gate) waitUntilReady(ctx context.Context) error {
	select {
	case err := <-g.scheduler.FirstLoad:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for !g.Ready() {
		if !wake.Sleep(ctx, 10*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("bloomgate: %w", err)
}

// Close stops the gate's work. From then on it answers no 404.
func (g *Gate) Close() {
	g.closeOnce.Do(func() {
		g.filters.Close()
		g.stop()
		g.goroutines.Wait()
		for _, undo := range slices.Backward(g.cleanup) {
			undo()
		}
	})
}

// Ready reports whether the gate has finished starting: a filter is loaded and, if Redis answers, the
// log is synchronized. It then stays true until Close: a later Redis outage affects every instance at
// once, and is no reason to take one out of service.
func (g *Gate) Ready() bool {
	if !g.isReady.Load() && g.hasStarted() {
		g.isReady.Store(true)
	}
	return g.isReady.Load() && g.lifecycleCtx.Err() == nil
}

func (g *Gate) hasStarted() bool {
	if !g.log.Ready() {
		return false
	}
	isSynchronized, state := g.log.Sure(g.res.Now()), g.filters.GetState()
	// A reset during start-up is worth a short wait, but repeated resets must not block it.
	return state.Filter != nil &&
		(!isSynchronized || !state.IsStale && !state.LacksRemoteIDs || time.Since(state.InstalledAt) > catchUpTimeout)
}

// Shadow reports whether the gate only counts what it would stop.
func (g *Gate) Shadow() bool { return g.cfg.Shadow }

// Rebuild scans the source now, and returns once the new filter is active. Other instances are told
// to follow. It accepts a list that has shrunk, which an automatic reload would defer.
func (g *Gate) Rebuild(ctx context.Context) error {
	select {
	case err := <-g.scheduler.ForceRebuild():
		if err != nil && g.lifecycleCtx.Err() != nil {
			return ErrClosed
		}
		return wrapError(err)
	case <-g.lifecycleCtx.Done():
		return ErrClosed
	case <-ctx.Done():
		return wrapError(context.Cause(ctx))
	}
}

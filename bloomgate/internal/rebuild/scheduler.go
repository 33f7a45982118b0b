// Package rebuild keeps a filter up to date: it applies the change log, and decides when to load a
// new filter and whether from the source or from a snapshot in Redis.
package rebuild

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/bloomgate/internal/pending"
	"github.com/sluice/sluice/bloomgate/internal/source"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/logkeys"
	"github.com/sluice/sluice/middleware"
)

// loadReason is a bit set of reasons to load a filter.
type loadReason uint32

const (
	filterInvalid  loadReason = 1 << iota // there is no filter, or it is stale
	localRequest                          // Rebuild was called here
	remoteRequest                         // Rebuild was called on another instance
	fileModified                          // the source's file changed
	filterOutdated                        // the filter or the pending set is too full, or too old
)

// Config holds the bloomgate.Config fields of the same names, with defaults applied.
type Config struct {
	Source                            source.Spec
	Log                               *changelog.Log
	FalsePositiveRate, Headroom       float64
	RebuildEvery, MinRebuildGap       time.Duration
	ExactIDs, NoSnapshots, Background bool
	// WaitForFeed is called before the source is opened. Its error fails the load.
	WaitForFeed func(context.Context) error
}

// Scheduler performs every load, on one goroutine.
type Scheduler struct {
	// FirstLoad receives the result of the first load.
	FirstLoad chan error
	// Reader is nil until the source is open. LastError is nil if the last load succeeded.
	Reader    atomic.Pointer[source.Reader]
	LastError atomic.Pointer[string]

	ScanCount, SnapshotCount, FailureCount atomic.Uint64

	cfg        Config
	res        *middleware.Resource
	filters    *filter.Manager
	pendingIDs *pending.Tracker // nil unless the source is a list
	instanceID string
	signal     wake.Signal
	reasons    atomic.Uint32

	mu      sync.Mutex
	waiters []chan<- error

	// Used by the loading goroutine only.
	snapshots  *snapshotLoader // nil unless snapshots are in use
	backoff    scanBackoff
	retryAt    time.Time
	retryDelay time.Duration
}

// StartScheduler subscribes to the log and begins the first load. Its goroutines run in group until
// ctx ends.
func StartScheduler(ctx context.Context, group *sync.WaitGroup, cfg Config, filters *filter.Manager, pendingIDs *pending.Tracker) *Scheduler {
	s := &Scheduler{cfg: cfg, res: cfg.Log.Resource(), filters: filters, pendingIDs: pendingIDs, instanceID: rand.Text(),
		FirstLoad: make(chan error, 1), signal: wake.New(), backoff: scanBackoff{minGap: cfg.MinRebuildGap}}
	subscriber := changelog.Subscriber{Apply: s.applyChanges, Reset: s.handleReset}
	if pendingIDs != nil {
		subscriber.Keep = pendingIDs.PersistIDs
	}
	unsubscribe := cfg.Log.Subscribe(subscriber)
	if pendingIDs != nil {
		group.Go(func() { pendingIDs.RunMirror(ctx) })
	} else {
		filters.RecordChange(cfg.Log.GetLastChangeTime()) // the first scan must wait for writes from before the subscription
	}
	if path := cfg.Source.WatchPath; path != "" {
		info, _ := os.Stat(path) // the load reports a missing file
		group.Go(func() { source.WatchFile(ctx, path, info, func() { s.scheduleLoad(fileModified) }) })
	}
	if redis := s.res.Redis(); redis != nil {
		redis.Listen(ctx, s.getChannel(), func(sender string) {
			if sender != "" && sender != s.instanceID {
				s.scheduleLoad(remoteRequest)
			}
		})
	}
	group.Go(func() {
		defer unsubscribe()
		s.runLoop(ctx)
	})
	return s
}

func (s *Scheduler) applyChanges(_ time.Time, changes []changelog.Change) {
	if s.pendingIDs != nil {
		s.pendingIDs.ApplyChanges(changes)
	} else {
		s.filters.RecordChange(time.Now())
	}
	for _, c := range changes {
		if c.Kind == changelog.UnidentifiedCreate {
			s.filters.MarkUnidentifiedCreate()
		} else if c.Kind == changelog.Written && s.pendingIDs == nil {
			s.filters.AddID(c.ID)
		}
	}
}

func (s *Scheduler) handleReset(time.Time) {
	s.filters.RecordChange(time.Now())
	if s.pendingIDs != nil {
		s.pendingIDs.HandleReset()
	}
	s.filters.MarkStale()
	s.scheduleLoad(filterInvalid)
}

func (s *Scheduler) scheduleLoad(reason loadReason) {
	s.reasons.Or(uint32(reason))
	s.signal.Send()
}

// ScheduleRebuild causes a load as soon as MinRebuildGap allows.
func (s *Scheduler) ScheduleRebuild() { s.scheduleLoad(filterOutdated) }

// ForceRebuild causes a scan at once, and returns the channel that receives its result.
func (s *Scheduler) ForceRebuild() <-chan error {
	result := make(chan error, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiters = append(s.waiters, result)
	s.signal.Send()
	return result
}

func (s *Scheduler) getChannel() string {
	return logkeys.For(s.res.Prefix(), s.res.Name()).Named("rebuilt")
}

func (s *Scheduler) runLoop(ctx context.Context) {
	s.FirstLoad <- s.attemptLoad(ctx, filterInvalid)
	for ctx.Err() == nil {
		s.mu.Lock()
		waiters := s.waiters
		s.waiters = nil
		s.mu.Unlock()
		if len(waiters) > 0 {
			err := s.runForcedRebuild(ctx)
			for _, result := range waiters {
				result <- err
			}
		} else if reason, delay := s.findNextRebuild(); delay <= 0 {
			_ = s.attemptLoad(ctx, reason) // logged, and stored in LastError
		} else if s.signal.Wait(ctx, min(delay, time.Second)) {
			s.filters.GetState().MeasureRate()
			s.checkReplacement(ctx)
		}
	}
}

// checkReplacement resets the log if the source's database was replaced, since every row may differ.
func (s *Scheduler) checkReplacement(ctx context.Context) {
	if reader := s.Reader.Load(); reader != nil && reader.DetectReplacement != nil && reader.DetectReplacement() {
		s.res.Logger().Info("sluice: the database file was replaced; clearing the caches and rebuilding the filter")
		_ = s.cfg.Log.ChangedAll(ctx) // it fails only once the log is closed
	}
}

func (s *Scheduler) runForcedRebuild(ctx context.Context) error {
	err := s.attemptLoad(ctx, localRequest)
	for attempts := 1; errors.Is(err, filter.ErrReset) && attempts < 3; attempts++ {
		err = s.attemptLoad(ctx, localRequest)
	}
	if redis := s.res.Redis(); err == nil && redis != nil {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		redis.Direct.Do(ctx, "publish", s.getChannel(), s.instanceID) // an instance that misses it keeps its schedule
	}
	return err
}

// findNextRebuild returns the next reason to load, and the delay until then.
func (s *Scheduler) findNextRebuild() (loadReason, time.Duration) {
	state, reasons, lastLoadAt := s.filters.GetState(), loadReason(s.reasons.Load()), s.backoff.lastLoadAt
	switch {
	case reasons&fileModified != 0:
		return fileModified, 0
	case reasons&filterInvalid != 0 && state.IsStale:
		return filterInvalid, 0 // a new reset does not wait for the retry of an older failure
	case state.Filter == nil || state.IsStale:
		return filterInvalid, time.Until(s.retryAt)
	case reasons&remoteRequest != 0:
		return remoteRequest, 0
	case !s.retryAt.IsZero():
		return filterOutdated, time.Until(s.retryAt)
	case reasons&filterOutdated != 0, s.pendingIDs != nil && s.pendingIDs.IsNearCapacity(),
		state.Filter.Rate() > max(s.cfg.FalsePositiveRate, 1.1*state.InitialRate):
		return filterOutdated, computeRemainingTime(s.cfg.MinRebuildGap, lastLoadAt)
	case s.cfg.RebuildEvery > 0:
		// The salt is the jitter for instances that each scan.
		interval := s.cfg.RebuildEvery - time.Duration(state.Filter.Salt%uint64(s.cfg.RebuildEvery/20))
		return filterOutdated, max(computeRemainingTime(interval, state.ScannedAt),
			computeRemainingTime(min(interval, s.cfg.MinRebuildGap), lastLoadAt))
	}
	return 0, wake.Never
}

// attemptLoad runs one load, and schedules a retry if it fails.
func (s *Scheduler) attemptLoad(ctx context.Context, reason loadReason) error {
	s.reasons.Store(0)
	err := s.loadFilter(ctx, reason)
	shrunk, hasShrunk := errors.AsType[*pending.ShrunkError](err)
	state := s.filters.GetState()
	switch {
	case err == nil:
		s.retryDelay, s.retryAt = 0, time.Time{}
		s.LastError.Store(nil)
		return nil
	case ctx.Err() != nil, errors.Is(err, filter.ErrReset) && state.IsStale:
		return err
	case errors.Is(err, errScanRateLimited):
		s.retryAt = time.Now().Add(min(s.backoff.getUrgentDelay(), 2*lockPollInterval))
		return err
	case hasShrunk:
		s.retryDelay = shrunk.Delay
	case state.Filter != nil && !state.IsStale && reason != fileModified:
		s.retryDelay = s.cfg.MinRebuildGap
	default:
		s.retryDelay = min(max(2*s.retryDelay, s.cfg.MinRebuildGap/64), s.cfg.MinRebuildGap)
	}
	s.retryAt = time.Now().Add(s.retryDelay + mathrand.N(s.retryDelay/8+1))
	s.FailureCount.Add(1)
	s.LastError.Store(new(err.Error()))
	if state.Filter != nil {
		s.res.Logger().Error("sluice: filter load failed; the old filter stays active", "error", err, "retry_in", s.retryDelay)
	} else if s.cfg.Background {
		s.res.Logger().Error("sluice: filter load failed; the gate passes every request", "error", err, "retry_in", s.retryDelay)
	}
	return err
}

func (s *Scheduler) loadFilter(ctx context.Context, reason loadReason) error {
	if s.Reader.Load() == nil {
		if err := s.cfg.WaitForFeed(ctx); err != nil {
			return err
		}
		openCtx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		reader, err := s.cfg.Source.Open(openCtx, s.res)
		if err != nil {
			return err
		}
		s.Reader.Store(reader)
		if reader.Identity != "" && s.res.Redis() != nil && !s.cfg.NoSnapshots {
			s.snapshots = newSnapshotLoader(s, reader.Identity)
		}
	}
	if s.snapshots != nil {
		return s.snapshots.loadOrScan(ctx, reason)
	}
	return s.scanSource(ctx, reason)
}

func (s *Scheduler) logLoad(from string, v *filter.Version, start time.Time) {
	s.res.Logger().Info("sluice: the gate loaded a filter", "from", from, "ids", v.ScannedIDs,
		"bytes", v.Filter.Bytes(), "took", time.Since(start).Round(time.Millisecond))
	if v.ScannedIDs == 0 && s.pendingIDs != nil {
		s.res.Logger().Warn("sluice: the gate's list contains 0 IDs")
	}
}

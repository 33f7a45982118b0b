package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/bloomgate/internal/pending"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/internal/entropy"
	"github.com/sluice/sluice/middleware"
)

const (
	minCapacity    = 4096
	maxFilterBytes = 16 << 30
	// maxStagedHashes bounds the hashes, of 8 bytes each, that are held until the size of a source
	// with no Count is known. A larger source is read twice at the first load.
	maxStagedHashes = 1 << 21

	progressInterval = 10 * time.Second
	countTimeout     = time.Minute
	stallTimeout     = 5 * time.Minute
)

var (
	errCapacityExceeded = errors.New("the source grew faster than it could be read")
	errStalled          = fmt.Errorf("the source returned no ID for %v", stallTimeout)
)

// filterBuilder puts hashes into a filter, or stages them until one is allocated.
type filterBuilder struct {
	filter *filter.Filter
	staged []uint64
}

func (fb *filterBuilder) putHash(hash uint64) {
	if fb.filter != nil {
		fb.filter.Put(hash)
	} else if len(fb.staged) <= maxStagedHashes { // one more than the limit marks an overflow
		fb.staged = append(fb.staged, hash)
	}
}

func (s *Scheduler) shouldFoldIDs() bool {
	return s.res.IDKind() == middleware.String && !s.cfg.ExactIDs
}

func (s *Scheduler) computeCapacity(idCount int64) int64 {
	return max(int64(float64(idCount)*(1+s.cfg.Headroom)), minCapacity)
}

func (s *Scheduler) allocateFilter(fb *filterBuilder, hasher filter.Hasher, idCount int64) error {
	shape := filter.ShapeFor(s.computeCapacity(idCount), s.cfg.FalsePositiveRate)
	if shape.Bytes() > maxFilterBytes {
		return fmt.Errorf("%d IDs need a filter of more than 16 GiB: raise FalsePositiveRate or lower Headroom", idCount)
	}
	fb.filter = filter.New(hasher, shape)
	for _, hash := range fb.staged {
		fb.filter.Put(hash)
	}
	fb.staged = nil
	return nil
}

// scanSource builds a filter from the source and installs it.
func (s *Scheduler) scanSource(ctx context.Context, reason loadReason) (err error) {
	if reason == filterInvalid && s.backoff.getUrgentDelay() > 0 {
		return errScanRateLimited
	}
	state := s.filters.GetState()
	expectedCount := state.ScannedIDs + state.AddedIDs.Load()
	for range 3 {
		if expectedCount, err = s.scanOnce(ctx, reason, expectedCount); !errors.Is(err, errCapacityExceeded) {
			break
		}
	}
	return err
}

// scanOnce reads the source once. With errCapacityExceeded it returns the ID count to expect.
func (s *Scheduler) scanOnce(ctx context.Context, reason loadReason, expectedCount int64) (idCount int64, err error) {
	ctx, build, end := s.filters.BeginBuild(ctx, filter.Hasher{Salt: entropy.NewSalt(), Fold: s.shouldFoldIDs()})
	defer end()
	// Later changes are buffered by the build. Earlier ones must first reach a lagging replica.
	if !wake.Sleep(ctx, computeRemainingTime(s.cfg.Log.HoldOff(), build.LastChangeAt)) {
		return 0, context.Cause(ctx)
	}
	version, builder := &filter.Version{ScannedAt: time.Now()}, new(filterBuilder)
	defer s.backoff.recordLoad(reason)
	var progress atomic.Int64
	defer s.watchProgress(ctx, build, &progress)()

	expectedCount, isExact := s.countIDs(ctx, expectedCount)
	if isExact || expectedCount > maxStagedHashes/2 {
		if err := s.allocateFilter(builder, build.Hasher, expectedCount); err != nil {
			return 0, err
		}
	}
	var reconciler *pending.Reconciler
	if s.pendingIDs != nil {
		reconciler = s.pendingIDs.BeginScan()
	}
	putID := func(id string) { builder.putHash(build.Hasher.Hash(id)); idCount++ }
	err = s.Reader.Load().Scan(ctx, func(id string) bool {
		if putID(id); reconciler != nil {
			reconciler.RecordID(id)
		}
		if idCount%256 != 0 {
			return true
		}
		progress.Store(idCount)
		s.filters.DrainBuffer(build, builder.putHash)
		return ctx.Err() == nil
	})
	version.ScannedIDs = idCount
	if err = cmp.Or(context.Cause(ctx), err); err == nil && reconciler != nil {
		err = reconciler.FinishScan(idCount, reason == localRequest, s.cfg.MinRebuildGap, putID)
	}
	switch {
	case err != nil:
		return 0, err
	case len(builder.staged) > maxStagedHashes, builder.filter != nil && idCount > s.computeCapacity(expectedCount)*9/8:
		return idCount, errCapacityExceeded
	case builder.filter == nil:
		if err := s.allocateFilter(builder, build.Hasher, idCount); err != nil {
			return 0, err
		}
	}
	version.Filter = builder.filter
	if err := s.filters.InstallVersion(build, version); err != nil {
		return 0, err
	}
	if reconciler != nil {
		reconciler.CommitScan()
	}
	s.ScanCount.Add(1)
	s.logLoad("source", version, version.ScannedAt)
	return idCount, nil
}

// countIDs returns the source's row count, or else estimate. A count may exceed a statement
// timeout that each page stays within; the scan reports any other error.
func (s *Scheduler) countIDs(ctx context.Context, estimate int64) (idCount int64, isExact bool) {
	if count := s.Reader.Load().Count; count != nil {
		ctx, cancel := context.WithTimeout(ctx, countTimeout)
		defer cancel()
		if idCount, err := count(ctx); err == nil {
			return idCount, true
		}
	}
	return estimate, false
}

// watchProgress logs a long scan's progress and aborts a stalled one, until stop is called.
func (s *Scheduler) watchProgress(ctx context.Context, build *filter.Build, progress *atomic.Int64) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for lastCount, advancedAt := int64(0), time.Now(); wake.Sleep(ctx, progressInterval); {
			if count := progress.Load(); count != lastCount {
				lastCount, advancedAt = count, time.Now()
			} else if time.Since(advancedAt) > stallTimeout {
				build.Abort(errStalled)
			}
			s.res.Logger().Info("sluice: the gate is scanning its source", "ids", lastCount)
		}
	})
	return func() { cancel(); watcher.Wait() }
}

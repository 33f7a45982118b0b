package rebuild

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/bloomgate/internal/snapshot"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/logkeys"
)

const (
	lockPollInterval = 200 * time.Millisecond
	// publishGracePeriod is how long a sampled row may take to be published, by its writer or a poll.
	publishGracePeriod = 2 * time.Second
	// evictionCooldown is how long uploads stop after they appear to have evicted the change log.
	evictionCooldown = time.Hour
)

var errSampleMismatch = errors.New("the snapshot lacks IDs that the source has; if another app uses this Redis, give each its own Prefix")

// snapshotLoader lets one scan serve every instance. After any failure the instance scans.
type snapshotLoader struct {
	*Scheduler
	store *snapshot.Store

	rejectedSalt       uint64 // identifies a snapshot that failed to load
	uploadedAt         time.Time
	suspectedEvictions int  // consecutive uploads that a log reset followed
	wasUploadUnchecked bool // Redis did not report its memory limit at the last upload
}

func newSnapshotLoader(s *Scheduler, sourceIdentity string) *snapshotLoader {
	caseProbe, _ := s.res.Canonical("A") // differs if string IDs ignore case
	identity := sha256.Sum256(fmt.Appendln(nil, filter.HashVersion, sourceIdentity,
		s.res.IDKind(), caseProbe, s.shouldFoldIDs(), s.cfg.FalsePositiveRate, s.cfg.Headroom))
	key := logkeys.For(s.res.Prefix(), s.res.Name()).Named(fmt.Sprintf("filter:%x", identity[:12]))
	ttl := 24 * time.Hour
	if s.cfg.RebuildEvery > 0 {
		ttl = min(ttl, s.cfg.RebuildEvery+time.Minute)
	}
	return &snapshotLoader{Scheduler: s, store: snapshot.New(s.res.Redis().Direct, key, ttl)}
}

// loadOrScan installs a usable snapshot if there is one, and otherwise scans under the ScanLock.
func (l *snapshotLoader) loadOrScan(ctx context.Context, reason loadReason) error {
	l.detectEviction()
	for {
		position, isJoined := l.cfg.Log.Position()
		if !isJoined {
			return l.scanSource(ctx, reason)
		}
		// The lock is claimed first, so that a snapshot finished a moment ago is not overlooked.
		lock, manifest, err := l.store.ClaimLock(ctx)
		switch {
		case err != nil:
			return l.scanSource(ctx, reason)
		case reason != localRequest && l.isUsable(manifest, position):
			lock.Release()
			if err = l.loadSnapshot(ctx, manifest); err == nil {
				l.backoff.recordLoad(reason)
				return nil
			}
			if ctx.Err() != nil || errors.Is(err, filter.ErrReset) {
				return err
			}
			l.rejectedSalt = manifest.Salt
			l.res.Logger().Warn("sluice: cannot use the filter snapshot in Redis", "error", err)
		case lock != nil:
			defer lock.Release()
			return l.scanAndUpload(ctx, reason)
		case !wake.Sleep(ctx, lockPollInterval):
			return context.Cause(ctx)
		}
	}
}

func (l *snapshotLoader) isUsable(m *snapshot.Manifest, position changelog.Position) bool {
	if m == nil || m.Position.Epoch != position.Epoch || m.Salt == l.rejectedSalt || m.Shape.Bytes() > maxFilterBytes {
		return false
	}
	state := l.filters.GetState()
	return state.Filter == nil || state.IsStale || m.Salt != state.Filter.Salt && m.Scanned.After(state.ScannedAt)
}

func (l *snapshotLoader) loadSnapshot(ctx context.Context, m *snapshot.Manifest) error {
	start := time.Now()
	ctx, build, end := l.filters.BeginBuild(ctx, filter.Hasher{Salt: m.Salt, Fold: l.shouldFoldIDs()})
	defer end()
	f := filter.New(build.Hasher, m.Shape)
	if m.HasUnidentifiedCreates {
		l.filters.MarkUnidentifiedCreate()
	}
	err := l.store.Read(ctx, m, f)
	if err == nil {
		// The build was attached first, so it buffers every change after the end of the replay.
		err = l.cfg.Log.Replay(ctx, m.Position, func(changes []changelog.Change) {
			for _, c := range changes {
				switch c.Kind {
				case changelog.Written:
					f.Put(f.Hash(c.ID))
				case changelog.UnidentifiedCreate:
					l.filters.MarkUnidentifiedCreate()
				}
			}
		})
	}
	if err == nil {
		err = l.verifySample(ctx, build, f)
	}
	version := &filter.Version{Filter: f, ScannedAt: m.Scanned, ScannedIDs: m.IDs}
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		err = l.filters.InstallVersion(build, version)
	}
	if err == nil {
		l.SnapshotCount.Add(1)
		l.logLoad("snapshot", version, start)
	}
	return err
}

// verifySample checks that f has the source's first and last IDs. Equal identities do not prove
// that two instances read the same database.
func (l *snapshotLoader) verifySample(ctx context.Context, build *filter.Build, f *filter.Filter) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ids, err := l.Reader.Load().SampleIDs(ctx)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(publishGracePeriod); ; {
		l.filters.DrainBuffer(build, f.Put)
		if ids = slices.DeleteFunc(ids, f.Has); len(ids) == 0 {
			return nil
		}
		if time.Now().After(deadline) || !wake.Sleep(ctx, 20*time.Millisecond) {
			return errSampleMismatch
		}
	}
}

func (l *snapshotLoader) scanAndUpload(ctx context.Context, reason loadReason) error {
	if err := l.scanSource(ctx, reason); err != nil {
		return err
	}
	// Read in this order, a position from after a reset is never paired with a filter from before.
	position, _ := l.cfg.Log.Position()
	state := l.filters.GetState()
	if state.IsStale || l.suspectedEvictions >= 2 && time.Since(l.uploadedAt) < evictionCooldown {
		return nil
	}
	m := snapshot.Manifest{Position: position, IDs: state.ScannedIDs, Scanned: state.ScannedAt, HasUnidentifiedCreates: state.HasUnidentifiedCreates}
	if err := l.store.Write(ctx, m, state.Filter); err != nil && ctx.Err() == nil {
		l.res.Logger().Warn("sluice: cannot store the filter snapshot in Redis, so each instance will scan", "error", err)
	}
	l.uploadedAt, l.wasUploadUnchecked = time.Now(), !l.store.KnowsMemoryLimit()
	return nil
}

// detectEviction breaks a cycle on a Redis that hides its memory limit: the snapshot evicts the
// log, which resets every instance, which causes another scan and upload.
func (l *snapshotLoader) detectEviction() {
	if !l.wasUploadUnchecked {
		return
	}
	if l.wasUploadUnchecked = false; l.filters.GetState().IsStale && time.Since(l.uploadedAt) < publishGracePeriod {
		l.suspectedEvictions++
	} else {
		l.suspectedEvictions = 0
	}
}

package changelog

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/middleware"
)

// maxIDsPerChunk splits a bulk publish. Each chunk waits for the members, so that a large import
// cannot trim entries from the stream before they have been read.
const maxIDsPerChunk = 20_000

// Changed publishes that ids were created or updated. Call it after the commit and before
// acknowledging the write. It ignores the cancellation of ctx, and blocks for at most two leases
// per 20,000 IDs. A Redis failure is not an error: the changes stay queued. A malformed ID is an
// error, and the other IDs are still published.
func (l *Log) Changed(ctx context.Context, ids ...string) error {
	return l.publishIDs(ctx, Written, ids)
}

// Deleted is Changed for deleted IDs: their cached responses are invalidated, and they are not
// added to any filter.
func (l *Log) Deleted(ctx context.Context, ids ...string) error {
	return l.publishIDs(ctx, Deleted, ids)
}

// ChangedAll publishes writes whose IDs are unknown, such as an import. Every instance clears its
// caches, and its gate is unsynchronized until the filter is rebuilt.
func (l *Log) ChangedAll(ctx context.Context) error {
	l.markPublished(ctx)
	if l.closed.Load() {
		return ErrClosed
	}
	l.forwardChanges(func(next *Log) error { return next.ChangedAll(context.Background()) })
	if l.redisLog == nil {
		l.resetSubscribers()
		return nil
	}
	return l.waitForDelivery(ctx, l.redisLog.outbox.enqueueNewEpoch())
}

func (l *Log) publishIDs(ctx context.Context, kind Kind, ids []string) error {
	l.markPublished(ctx)
	changes := make([]Change, 0, len(ids))
	var malformedErr error
	for _, rawID := range ids {
		if id, err := l.res.Canonical(rawID); err == nil {
			changes = append(changes, Change{ID: id, Kind: kind})
		} else if malformedErr == nil {
			malformedErr = fmt.Errorf("changelog: cannot publish ID %.80q: %w", rawID, err)
		}
	}
	if err := l.Publish(ctx, changes); err != nil {
		return err
	}
	return malformedErr
}

// Publish is Changed for changes of any kind, whose IDs are already canonical. It applies them on this
// instance, appends them to the Redis log, and waits until no instance can be synchronized without them.
func (l *Log) Publish(ctx context.Context, changes []Change) (err error) {
	if l.closed.Load() {
		return ErrClosed
	}
	if len(changes) == 0 {
		return nil
	}
	l.publishedCount.Add(uint64(len(changes)))
	l.applyChanges(changes)
	l.forwardChanges(func(next *Log) error { return next.republish(changes) })
	var persisting sync.WaitGroup
	defer persisting.Wait()
	for _, s := range l.subscribers.All() {
		if s.Keep != nil {
			persisting.Go(func() { s.Keep(context.WithoutCancel(ctx)) })
		}
	}
	if l.redisLog == nil {
		return nil
	}
	for chunk := range slices.Chunk(changes, maxIDsPerChunk) {
		if chunkErr := l.waitForDelivery(ctx, l.redisLog.outbox.enqueueChanges(chunk)); chunkErr != nil {
			err = chunkErr
		}
	}
	return err
}

// addCacheTags returns changes with the invalidation of each ID's cache tag, where that is another ID.
// The receiver adds them, because the stream holds only the IDs that were written.
func (l *Log) addCacheTags(changes []Change) []Change {
	extended := slices.Clip(changes)
	for _, change := range changes {
		if tag, found := l.res.FindCacheTag(change.ID); found {
			extended = append(extended, Change{ID: tag, Kind: Touched})
		}
	}
	return extended
}

type trackerKey struct{ log *Log }

// TrackPublishes returns a context in which Changed, Deleted and ChangedAll set published. Write
// detection uses it to learn that a handler has published its own changes.
func (l *Log) TrackPublishes(ctx context.Context, published *atomic.Bool) context.Context {
	return context.WithValue(ctx, trackerKey{l}, published)
}

// IsTracking reports whether ctx derives from TrackPublishes.
func (l *Log) IsTracking(ctx context.Context) bool { return ctx.Value(trackerKey{l}) != nil }

func (l *Log) markPublished(ctx context.Context) {
	if published, ok := middleware.UnwrapContext(ctx).Value(trackerKey{l}).(*atomic.Bool); ok {
		published.Store(true)
	}
}

// waitForDelivery waits for batch inside a span. A timeout is an error only when nothing will
// retry the batch: the process is WriteOnly and may exit, or the log is closed.
func (l *Log) waitForDelivery(ctx context.Context, batch *changeBatch) error {
	waits := l.res.Waits(ctx)
	_, endSpan := waits.Span("announce")
	err := l.redisLog.outbox.waitForBatch(batch)
	endSpan(err)
	switch {
	case l.cfg.WriteOnly:
		return err
	case err != nil && l.closed.Load():
		return ErrClosed
	}
	return nil
}

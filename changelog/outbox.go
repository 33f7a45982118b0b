package changelog

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxEntryBytes  = 64 << 10
	maxQueueBytes  = 64 << 20
	maxStreamBytes = 8 << 20
)

// changeBatch is a batch of changes that becomes one stream entry.
type changeBatch struct {
	encoded     []byte
	startsEpoch bool          // the entry starts a new epoch, and has no changes
	delivered   chan struct{} // closed when no instance can be synchronized without the entry

	// Guarded by outbox.mu.
	sealed     bool // a Redis call has read encoded, which must not change any more
	dequeued   bool
	overdue    bool // a caller timed out waiting for it
	position   Position
	appendedAt time.Time
}

// outbox appends batches to the stream in order, and retains each until it is delivered. If Redis
// loses an entry before then, the batch is appended again.
type outbox struct {
	redisLog     *redisLog
	wake         chan struct{} // signals a new batch
	stopped      chan struct{} // closed when runDeliveryLoop returns
	overdueCount atomic.Int64
	epoch        string // as of the last reply; used only by runDeliveryLoop

	mu            sync.Mutex
	queue         []*changeBatch
	appendedCount int // queue[:appendedCount] are in the stream
	queuedBytes   int
}

func newOutbox(r *redisLog) *outbox {
	return &outbox{redisLog: r, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
}

// enqueueChanges queues changes and returns the batch that contains the last of them.
func (o *outbox) enqueueChanges(changes []Change) *changeBatch {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queuedBytes > maxQueueBytes {
		return o.replaceQueueLocked()
	}
	var batch *changeBatch
	for _, c := range changes {
		batch = o.getOpenBatchLocked(false)
		previousLength := len(batch.encoded)
		batch.encoded = appendChange(batch.encoded, c)
		o.queuedBytes += len(batch.encoded) - previousLength
	}
	sendSignal(o.wake)
	return batch
}

func (o *outbox) enqueueNewEpoch() *changeBatch {
	o.mu.Lock()
	defer o.mu.Unlock()
	sendSignal(o.wake)
	return o.getOpenBatchLocked(true)
}

// replaceQueueLocked discards a full queue and queues a new epoch instead, which makes every
// instance reload from the source. Callers that wait for a discarded batch time out.
func (o *outbox) replaceQueueLocked() *changeBatch {
	for _, batch := range o.queue {
		o.markDequeuedLocked(batch)
	}
	o.queue, o.appendedCount = nil, 0
	return o.getOpenBatchLocked(true)
}

// getOpenBatchLocked returns the last batch if it accepts more changes, and otherwise adds one.
func (o *outbox) getOpenBatchLocked(startsEpoch bool) *changeBatch {
	if n := len(o.queue); n > 0 {
		if last := o.queue[n-1]; !last.sealed && last.startsEpoch == startsEpoch && len(last.encoded) < maxEntryBytes {
			return last
		}
	}
	batch := &changeBatch{startsEpoch: startsEpoch, delivered: make(chan struct{})}
	o.queue = append(o.queue, batch)
	return batch
}

func (o *outbox) markDequeuedLocked(batch *changeBatch) {
	batch.dequeued = true
	o.queuedBytes -= len(batch.encoded)
	if batch.overdue {
		o.overdueCount.Add(-1)
	}
}

// waitForBatch returns nil once batch is delivered. It returns ErrUndelivered, and leaves batch
// queued, when an outage is declared or after two leases.
func (o *outbox) waitForBatch(batch *changeBatch) error {
	// The timeout is counted in ticks, which are dropped while this process is suspended: time in
	// which it could not call Redis is no evidence that other instances' leases have expired.
	ticker := time.NewTicker(o.redisLog.getLeaseDuration() / 10)
	defer ticker.Stop()
	for remainingTicks := 19; remainingTicks > 0; remainingTicks-- {
		select {
		case <-batch.delivered:
			return nil
		case <-ticker.C:
		case <-o.redisLog.connection.getOutageSignal():
			remainingTicks = 0
		case <-o.stopped:
			remainingTicks = 0
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !batch.dequeued && !batch.overdue {
		batch.overdue = true
		o.overdueCount.Add(1)
	}
	return ErrUndelivered
}

// flush waits for every batch that is queued now.
func (o *outbox) flush() error {
	o.mu.Lock()
	if len(o.queue) == 0 {
		o.mu.Unlock()
		return nil
	}
	last := o.queue[len(o.queue)-1]
	o.mu.Unlock()
	return o.waitForBatch(last)
}

// runDeliveryLoop appends queued batches, and polls the members' cursors, until ctx is done.
func (o *outbox) runDeliveryLoop(ctx context.Context) {
	defer close(o.stopped)
	var lastAppendAt time.Time
	for {
		next, lastAppended := o.sealNextBatch()
		if next == nil && lastAppended == nil {
			if !waitForSignal(ctx, o.wake, time.Hour) {
				return
			}
			continue
		}
		if next != nil {
			lastAppendAt = time.Now()
		}
		delay, wake := time.Duration(0), o.wake
		if !o.deliverBatch(ctx, next, lastAppended) {
			delay, wake = o.redisLog.getRetryDelay(), nil
		} else if o.isWaitingForMembers() {
			// Back off: members either acknowledge within a few round trips, or not until their
			// leases expire.
			delay = min(time.Since(lastAppendAt)/4, o.redisLog.getLeaseDuration()/50)
		}
		if delay > 100*time.Microsecond && !waitForSignal(ctx, wake, delay) || ctx.Err() != nil {
			return
		}
	}
}

// sealNextBatch returns the next batch to append and the newest appended one. Either may be nil.
func (o *outbox) sealNextBatch() (next, lastAppended *changeBatch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.appendedCount < len(o.queue) {
		next = o.queue[o.appendedCount]
		next.sealed = true
	}
	if o.appendedCount > 0 {
		lastAppended = o.queue[o.appendedCount-1]
	}
	return next, lastAppended
}

// isWaitingForMembers reports whether batches are queued and all of them are in the stream.
func (o *outbox) isWaitingForMembers() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.appendedCount > 0 && o.appendedCount == len(o.queue)
}

// deliverBatch runs publish.lua once: it verifies lastAppended, appends next, and completes the
// delivered batches. Each entry names its predecessor, so if lastAppended is still in the stream,
// then so is every batch before it.
func (o *outbox) deliverBatch(ctx context.Context, next, lastAppended *changeBatch) (ok bool) {
	r := o.redisLog
	action, encoded, lastPosition := "check", []byte(nil), Position{}
	if next != nil {
		if action, encoded = "append", next.encoded; next.startsEpoch {
			action = "rotate"
		}
	}
	if lastAppended != nil {
		lastPosition = lastAppended.position
	}
	sentAt := time.Now()
	runPublishScript := func(action string, cacheKeys []string) ([]string, error) {
		return r.runScriptWithKeys(ctx, r.getCallTimeout(), publishScript, cacheKeys,
			lastPosition.Seq, lastPosition.Token, action, encoded, o.epoch, r.getWakeChannel(), maxStreamBytes)
	}
	reply, err := runPublishScript(action, o.listCacheKeys(encoded))
	if action == "append" && isSlotMigrating(err) {
		reply, err = runPublishScript("rotate", nil) // a new epoch invalidates every cached response
	}
	if err != nil {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(reply) == 0 { // Redis lost lastAppended: append the whole queue again
		o.appendedCount = 0
		return true
	}
	if o.epoch = reply[0]; len(reply) == 1 { // nothing was appended: retry with this epoch's keys
		return true
	}
	r.epochLease.Store(int64(parseMilliseconds(reply[3])))
	if next != nil && !next.dequeued {
		next.position, next.appendedAt = Position{Token: reply[1], Seq: parseInt(reply[2])}, time.Now()
		o.appendedCount++
		if r.member != nil {
			sendSignal(r.member.wake)
		}
	}
	o.completeBatchesLocked(parseInt(reply[4]), sentAt.Add(-r.getLeaseDuration()))
	return true
}

// isSlotMigrating reports whether a cluster refused a script because its slot is being migrated
// and some of its keys are missing on the node. Members can still sync then, so the entry must
// not wait for the migration to end.
func isSlotMigrating(err error) bool {
	return redis.HasErrorPrefix(err, "TRYAGAIN") || redis.HasErrorPrefix(err, "ASK ")
}

// listCacheKeys returns the Redis keys that the encoded changes invalidate.
func (o *outbox) listCacheKeys(encoded []byte) (keys []string) {
	for _, c := range decodeChanges([]string{string(encoded)}) {
		keys = append(keys, o.redisLog.keys.Answers(o.epoch, c.ID))
	}
	return keys
}

// completeBatchesLocked dequeues the batches that every member has acknowledged (Seq at most
// minCursor), and those appended before leaseCutoff, which no valid lease can predate.
func (o *outbox) completeBatchesLocked(minCursor int64, leaseCutoff time.Time) {
	for o.appendedCount > 0 && (o.queue[0].position.Seq <= minCursor || o.queue[0].appendedAt.Before(leaseCutoff)) {
		o.markDequeuedLocked(o.queue[0])
		close(o.queue[0].delivered)
		o.queue[0] = nil
		o.queue, o.appendedCount = o.queue[1:], o.appendedCount-1
	}
}

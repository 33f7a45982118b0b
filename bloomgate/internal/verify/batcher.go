package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/missbudget"
)

const (
	// MaxBatchSize is the most IDs in one query.
	MaxBatchSize         = 1000
	maxConcurrentQueries = 4
	// queueTimeout bounds the wait for a batch to be sent.
	queueTimeout = time.Second
	// minQueryTimeout lets a query outlive its waiters. Drivers close the connection of a cancelled
	// query, so a slow handshake would otherwise never complete.
	minQueryTimeout = 5 * time.Second
)

var (
	errQueueFull    = errors.New("lookup queue full, or lookup budget exhausted")
	errQueueTimeout = fmt.Errorf("lookup not sent within %v", queueTimeout)
)

// waiter is one request's part of a batch.
type waiter struct {
	ids   []string
	proof Proof
	done  chan batchResult
}

type batchResult struct {
	found map[string]string
	err   error
}

// batcher sends waiting IDs to the source as soon as the budget has a token and a query slot is
// free. Waiters join only a batch that has not been sent, so a result is never older than its request.
type batcher struct {
	verifier *Verifier
	// These mirror the state below, for checks that must not lock. isBusy means that a new waiter
	// could not start at once.
	queuedIDCount atomic.Int64
	isBusy        atomic.Bool
	isClosed      atomic.Bool
	queries       sync.WaitGroup

	mu           sync.Mutex
	queues       [missbudget.MaxPriority + 1][]*waiter // FIFO, indexed by priority
	runningCount int
	tokenTimer   *time.Timer
}

// hasCapacity bounds the queue at one batch for the lowest priority, and one more for each level.
func (b *batcher) hasCapacity(priority missbudget.Priority, idCount int) bool {
	return b.queuedIDCount.Load()+int64(idCount) <= int64(priority+1)*MaxBatchSize
}

// waitForBatch queues w and returns the result of its batch. Unless mayWait, it fails if the batch
// cannot be sent at once.
func (b *batcher) waitForBatch(ctx context.Context, w *waiter, priority missbudget.Priority, mayWait bool) batchResult {
	if !b.enqueueWaiter(w, priority, mayWait) {
		return batchResult{err: errQueueFull}
	}
	for timeout := time.After(queueTimeout); ; {
		select {
		case result := <-w.done:
			return result
		case <-ctx.Done():
			b.cancelWaiter(w, priority)
			return batchResult{err: context.Cause(ctx)}
		case <-timeout:
			if b.cancelWaiter(w, priority) { // otherwise the batch was sent, and AskTimeout applies
				return batchResult{err: errQueueTimeout}
			}
		}
	}
}

func (b *batcher) enqueueWaiter(w *waiter, priority missbudget.Priority, mayWait bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.hasCapacity(priority, len(w.ids)) {
		return false
	}
	b.queues[priority] = append(b.queues[priority], w)
	b.queuedIDCount.Add(int64(len(w.ids)))
	b.dispatchLocked()
	return mayWait || !b.removeWaiterLocked(w, priority)
}

func (b *batcher) cancelWaiter(w *waiter, priority missbudget.Priority) (wasQueued bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.removeWaiterLocked(w, priority)
}

func (b *batcher) removeWaiterLocked(w *waiter, priority missbudget.Priority) (wasQueued bool) {
	index := slices.Index(b.queues[priority], w)
	if index >= 0 {
		b.queues[priority] = slices.Delete(b.queues[priority], index, index+1)
		b.queuedIDCount.Add(-int64(len(w.ids)))
		b.updateBusyLocked()
	}
	return index >= 0
}

func (b *batcher) updateBusyLocked() {
	b.isBusy.Store(b.queuedIDCount.Load() > 0 || b.runningCount == maxConcurrentQueries)
}

// dispatchLocked sends as many batches as it may, and sets a timer for the next token if one is lacking.
func (b *batcher) dispatchLocked() {
	defer b.updateBusyLocked()
	v := b.verifier
	for !b.isClosed.Load() && b.queuedIDCount.Load() > 0 && b.runningCount < maxConcurrentQueries {
		now := v.res.Now()
		bucket := v.SelectBucket(v.CheckState(now).IsSynchronized)
		if !bucket.TrySpend(missbudget.MaxPriority, now) {
			if b.tokenTimer == nil && bucket.IsEnabled() {
				b.tokenTimer = time.AfterFunc(bucket.GetDelay(now), func() { b.redispatch(func() { b.tokenTimer = nil }) })
			}
			return
		}
		waiters := b.takeBatchLocked()
		b.runningCount++
		b.queries.Go(func() {
			v.runBatch(waiters, bucket)
			b.redispatch(func() { b.runningCount-- })
		})
	}
}

// redispatch calls update under the lock, and then sends what has become possible.
func (b *batcher) redispatch(update func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	update()
	b.dispatchLocked()
}

// takeBatchLocked dequeues waiters for up to MaxBatchSize IDs, the highest priority first.
func (b *batcher) takeBatchLocked() (waiters []*waiter) {
	idCount := 0
	for priority, queue := range slices.Backward(b.queues[:]) {
		takenCount := 0
		for ; takenCount < len(queue) && idCount+len(queue[takenCount].ids) <= MaxBatchSize; takenCount++ {
			idCount += len(queue[takenCount].ids)
		}
		waiters = append(waiters, queue[:takenCount]...)
		b.queues[priority] = slices.Delete(queue, 0, takenCount)
	}
	b.queuedIDCount.Add(-int64(idCount))
	return waiters
}

// close waits for the running queries. Queued waiters time out.
func (b *batcher) close() {
	b.redispatch(func() { b.isClosed.Store(true) })
	b.queries.Wait()
}

// runBatch makes one lookup for waiters. It refunds bucket's token if at least half of the IDs exist.
func (v *Verifier) runBatch(waiters []*waiter, bucket *missbudget.Bucket) {
	var completeOnce sync.Once
	completeWaiters := func(result batchResult) {
		completeOnce.Do(func() {
			if result.err != nil {
				v.logQueryError(result.err)
			}
			for _, w := range waiters {
				w.done <- result
			}
		})
	}
	timeout := time.AfterFunc(v.cfg.AskTimeout, func() {
		completeWaiters(batchResult{err: fmt.Errorf("lookup timed out (AskTimeout=%v)", v.cfg.AskTimeout)})
	})
	defer timeout.Stop()

	var ids []string
	for _, w := range waiters {
		ids = append(ids, w.ids...)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	ctx, cancel := context.WithTimeout(v.lifecycleCtx, max(v.cfg.AskTimeout, minQueryTimeout))
	defer cancel()
	v.QueryCount.Add(1)
	found, err := v.cfg.Reader.Load().Lookup(ctx, ids)
	if err == nil && 2*len(found) >= len(ids) {
		bucket.Refund()
	}
	for _, w := range waiters {
		for _, id := range w.ids {
			if rowID := found[id]; rowID != "" {
				v.RecordRow(rowID, w.proof)
			}
		}
	}
	completeWaiters(batchResult{found, err})
}

package missbudget

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A request waits only behind minHoldersToWait permits or more. A flood earns its permits one at
	// a time, so it is refused at once.
	minHoldersToWait = 8
	maxWaiters       = 1024 // for each queue
	waitTimeout      = 5 * time.Second
)

// refundQueue lets a request that cannot pay take over the permit of one that finds its row. A
// client can so read any number of new rows concurrently, with no more than its share at risk.
type refundQueue struct {
	totalHolders atomic.Int64 // over all accounts, so that a refusal seldom needs the lock

	mu          sync.Mutex
	accounts    map[Client]account // only those with permits in use
	waiterCount int
}

type account struct {
	holderCount int
	waiters     []chan bool // each receives whether it now holds a permit
}

// enter takes a permit by calling pay, or else may wait for one, and reports whether the caller holds
// a permit. canPay is the result of a lock-free check. pay runs under the lock, so that every paid
// permit is visible to the requests that could not pay.
func (q *refundQueue) enter(ctx context.Context, client Client, canPay, mayWait bool, pay func() bool) (isPaid bool) {
	if !canPay && (!mayWait || q.totalHolders.Load() < minHoldersToWait) {
		return false
	}
	var result chan bool
	q.updateAccount(client, func(a *account) {
		if isPaid = pay(); isPaid {
			a.holderCount++
		} else if mayWait && a.holderCount >= minHoldersToWait && q.waiterCount < maxWaiters {
			result = make(chan bool, 1)
			a.waiters = append(a.waiters, result)
		}
	})
	if result == nil {
		return isPaid
	}
	select {
	case isGranted := <-result:
		return isGranted
	case <-ctx.Done():
	case <-time.After(waitTimeout):
	}
	q.updateAccount(client, func(a *account) {
		if index := slices.Index(a.waiters, result); index >= 0 {
			a.waiters = slices.Delete(a.waiters, index, index+1)
			result <- false
		}
	})
	return <-result // true if a permit was handed over at the same moment
}

// leave ends a permit. Unless isMiss, it hands the permit to the first waiter, or else calls refund.
func (q *refundQueue) leave(client Client, isMiss bool, refund func()) {
	q.updateAccount(client, func(a *account) {
		if !isMiss && len(a.waiters) > 0 {
			a.waiters[0] <- true
			a.waiters = a.waiters[1:]
			return
		}
		if !isMiss {
			refund()
		}
		if a.holderCount--; a.holderCount < minHoldersToWait {
			for _, waiter := range a.waiters {
				waiter <- false
			}
			a.waiters = nil
		}
	})
}

// updateAccount calls update under the lock, and keeps the queue's totals.
func (q *refundQueue) updateAccount(client Client, update func(*account)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := q.accounts[client]
	after := before
	update(&after)
	q.totalHolders.Add(int64(after.holderCount - before.holderCount))
	q.waiterCount += len(after.waiters) - len(before.waiters)
	switch {
	case after.holderCount == 0:
		delete(q.accounts, client)
	case q.accounts == nil:
		q.accounts = map[Client]account{client: after}
	default:
		q.accounts[client] = after
	}
}

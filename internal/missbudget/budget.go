// Package missbudget limits the work that requests for absent IDs may cause. Each client has a share
// of misses, and the instance has a rate of fruitless queries and origin calls.
//
// A request pays before it looks for its row, and is refunded if it finds one. Every check that
// ends in a refusal is free of allocations, and of locks unless refunds are pending.
package missbudget

import (
	"context"
	"hash/maphash"
	"net/netip"
	"time"

	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/internal/entropy"
)

const (
	// A client may miss shareBurst times at once, and then once every missInterval.
	shareBurst   = 100
	missInterval = time.Second
	// A client loses priority while its recent misses and refusals, which decay by one every
	// missInterval, exceed lowRateCount. They are counted up to maxRecentCount.
	lowRateCount   = 5
	maxRecentCount = 10
)

// Client is the hash of a user or an address.
type Client uint64

// NoClient has no share, so only the instance's rate limits it. It is for exempt clients, and for
// calls that are not requests.
const NoClient Client = 0

var seed = maphash.MakeSeed()

// IdentifyClient returns the client for user or, if that is empty, for addr's IPv4 address or /64.
func IdentifyClient(user string, addr netip.Addr) Client {
	if user != "" {
		return Client(max(entropy.HashString(seed, user), 1))
	}
	return Client(max(entropy.HashUint64(seed, address.Number(addr.Unmap())), 1))
}

// Priority orders requests under contention. It is a bit set, and a greater value goes first.
type Priority uint8

// The priority bits.
const (
	IsRetry     Priority = 1 << iota // this client was refused this ID a moment ago
	IsLowRate                        // the client has few recent misses and refusals
	MaxPriority = IsRetry | IsLowRate
)

// Budget holds the shares and the instance's rate for one resource.
type Budget struct {
	// Synchronized and Unsynchronized are the instance's rate in each state of the change log.
	Synchronized, Unsynchronized *Bucket

	start          time.Time
	shares, recent debtTable
	retries        retryFilter
	queues         [16]refundQueue // sharded by client
}

// New returns a budget with the given rates a second. A rate that is not positive allows nothing.
func New(synchronizedRate, unsynchronizedRate int) *Budget {
	return &Budget{Synchronized: newBucket(synchronizedRate), Unsynchronized: newBucket(unsynchronizedRate), start: time.Now()}
}

// GetShareDelay returns the time until client may miss again: zero unless its share is spent.
func (b *Budget) GetShareDelay(client Client, now time.Time) time.Duration {
	return max(b.shares.getDebt(client, now.Sub(b.start))-(shareBurst-1)*missInterval, 0)
}

// HasSpareShare reports whether at least half of client's share is left. Optional work needs that, so
// that it never causes the client's other requests to be refused.
func (b *Budget) HasSpareShare(client Client, now time.Time) bool {
	return b.shares.getDebt(client, now.Sub(b.start)) < shareBurst/2*missInterval
}

// GetPriority returns the priority of client's request for id. An empty id is never a retry.
func (b *Budget) GetPriority(client Client, id string, now time.Time) (priority Priority) {
	elapsed := now.Sub(b.start)
	if b.recent.getDebt(client, elapsed) < lowRateCount*missInterval {
		priority = IsLowRate
	}
	if id != "" && b.retries.hasEntry(client, id, elapsed) {
		priority |= IsRetry
	}
	return priority
}

// RecordRefusal notes that client's request was not verified, which lowers the client's priority.
// If the client is told to retry, pass its id, so that the retry goes first.
func (b *Budget) RecordRefusal(client Client, id string, now time.Time) {
	elapsed := now.Sub(b.start)
	b.recent.addDebt(client, elapsed, missInterval, maxRecentCount*missInterval)
	if id != "" {
		b.retries.addEntry(client, id, elapsed)
	}
}

// Permit is one prepaid miss. Call Release exactly once.
type Permit struct {
	budget *Budget
	client Client
	bucket *Bucket // nil if only the share was paid
}

// TryAcquire pays one miss from client's share and from bucket, if both allow it now.
func (b *Budget) TryAcquire(client Client, bucket *Bucket, now time.Time) (Permit, bool) {
	priority := b.GetPriority(client, "", now)
	if !bucket.CanSpend(priority, now) {
		return Permit{}, false
	}
	permit, ok := b.AcquireShare(context.Background(), client, now, false)
	if ok {
		ok = permit.AcquireBucket(context.Background(), bucket, priority, now, false)
	}
	return permit, ok
}

// AcquireShare pays one miss from client's share. If the share is held by the client's own requests
// in progress and mayWait is set, it waits for a refund.
func (b *Budget) AcquireShare(ctx context.Context, client Client, now time.Time, mayWait bool) (Permit, bool) {
	if client == NoClient {
		return Permit{budget: b}, true
	}
	ok := b.selectQueue(client).enter(ctx, client, b.GetShareDelay(client, now) == 0, mayWait, func() bool {
		return b.shares.addDebt(client, now.Sub(b.start), missInterval, shareBurst*missInterval)
	})
	return Permit{budget: b, client: client}, ok
}

// AcquireBucket also pays one token of bucket. A request with any priority may wait for a refund,
// as in AcquireShare. If it returns false, the permit has been released.
func (p *Permit) AcquireBucket(ctx context.Context, bucket *Bucket, priority Priority, now time.Time, mayWait bool) bool {
	pay := func() bool { return bucket.TrySpend(priority, now) }
	if !bucket.queue.enter(ctx, NoClient, bucket.CanSpend(priority, now), mayWait && priority > 0, pay) {
		p.Release(false, now)
		return false
	}
	p.bucket = bucket
	return true
}

// Release ends the permit. Unless isMiss, what it paid goes to a waiting request or is refunded.
func (p Permit) Release(isMiss bool, now time.Time) {
	if p.bucket != nil {
		p.bucket.queue.leave(NoClient, isMiss, p.bucket.Refund)
	}
	if p.client == NoClient {
		return
	}
	b := p.budget
	if isMiss {
		b.RecordRefusal(p.client, "", now)
	}
	b.selectQueue(p.client).leave(p.client, isMiss, func() {
		b.shares.addDebt(p.client, now.Sub(b.start), -missInterval, maxDebt)
	})
}

func (b *Budget) selectQueue(client Client) *refundQueue {
	return &b.queues[client%Client(len(b.queues))]
}

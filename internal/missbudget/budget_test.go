package missbudget

import (
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func makeClient(index int) Client {
	return IdentifyClient("", netip.AddrFrom4([4]byte{10, byte(index >> 16), byte(index >> 8), byte(index)}))
}

// spendShare records misses until client is refused, and returns their count.
func spendShare(b *Budget, client Client, now time.Time) (missCount int) {
	for {
		permit, ok := b.TryAcquire(client, b.Synchronized, now)
		if !ok {
			return missCount
		}
		permit.Release(true, now)
		missCount++
	}
}

func TestShareAllowsABurstAndThenOneMissASecond(t *testing.T) {
	// A replay runs on a clock that is years before the budget's start.
	for _, now := range []time.Time{time.Now().Add(time.Hour), time.Date(2019, 5, 1, 0, 0, 0, 0, time.UTC)} {
		b, client := New(1000, 0), makeClient(1)
		if count := spendShare(b, client, now); count != shareBurst || b.GetShareDelay(client, now) != time.Second {
			t.Errorf("%d misses, then a delay of %v", count, b.GetShareDelay(client, now))
		}
		if count := spendShare(b, client, now.Add(3*time.Second)); count != 3 {
			t.Errorf("%d misses after 3 s, expected 3", count)
		}
		if count := spendShare(b, IdentifyClient("alice", netip.MustParseAddr("10.0.0.1")), now.Add(3*time.Second)); count != shareBurst {
			t.Errorf("a user at the same address got %d misses", count)
		}
	}
}

func TestIdentifyClientGroupsAddresses(t *testing.T) {
	identify := func(addr string) Client { return IdentifyClient("", netip.MustParseAddr(addr)) }
	if identify("::ffff:192.0.2.1") != identify("192.0.2.1") || identify("::ffff:192.0.2.1") == identify("::ffff:192.0.2.2") ||
		identify("2001:db8::1") != identify("2001:db8::2") || identify("2001:db8::1") == identify("2001:db8:0:1::1") {
		t.Error("expected one client for each IPv4 address and each IPv6 /64")
	}
}

func TestFoundRowsAreRefunded(t *testing.T) {
	b, client, now := New(10, 0), makeClient(1), time.Now()
	for i := range 10_000 {
		permit, ok := b.TryAcquire(client, b.Synchronized, now)
		if !ok {
			t.Fatalf("refused after %d rows", i)
		}
		permit.Release(false, now)
	}
	if count := spendShare(b, client, now); count != shareBurst {
		t.Errorf("%d misses were left", count)
	}
}

func TestInstanceRateBoundsManyClients(t *testing.T) {
	b, start, missCount := New(10, -1), time.Now(), 0
	for i := range 10_000 {
		now := start.Add(time.Duration(i) * time.Millisecond)
		if permit, ok := b.TryAcquire(makeClient(i), b.Synchronized, now); ok {
			permit.Release(true, now)
			missCount++
		}
	}
	if missCount < 290 || missCount > 300 {
		t.Errorf("%d misses in 10 s, expected at most 200 + 10×10", missCount)
	}
	if b.Unsynchronized.TrySpend(MaxPriority, start) {
		t.Error("a negative rate allowed a miss")
	}
}

func TestFloodLeavesAReserveAndLosesPriority(t *testing.T) {
	b, now := New(10, 0), time.Now()
	for b.Synchronized.TrySpend(0, now) {
	}
	for i := range 10_000 {
		for attempt := range 10 {
			b.RecordRefusal(makeClient(i), strconv.Itoa(attempt), now)
		}
	}
	newClient := makeClient(20_000)
	if priority := b.GetPriority(newClient, "", now); priority != IsLowRate || !b.Synchronized.CanSpend(priority, now) {
		t.Errorf("a new client has priority %d, or no token", priority)
	}
	lowRateFlooders := 0
	for i := range 10_000 {
		lowRateFlooders += int(b.GetPriority(makeClient(i), "", now) / IsLowRate)
	}
	if lowRateFlooders > 50 { // a few are evicted from full sets
		t.Errorf("%d of 10,000 flooding clients kept their priority", lowRateFlooders)
	}
	b.RecordRefusal(newClient, "7", now)
	if b.GetPriority(newClient, "7", now.Add(retryWindow)) != MaxPriority || b.GetPriority(newClient, "7", now.Add(2*retryWindow)) != IsLowRate {
		t.Error("expected retry priority for one to two windows")
	}
}

func TestConcurrentRequestsWaitForRefunds(t *testing.T) {
	for _, c := range []struct {
		isMiss             bool
		duration           time.Duration
		requests, expected int64
	}{
		{false, time.Millisecond, 1000, 1000},
		{true, time.Millisecond, 1000, shareBurst},
		{false, time.Millisecond, 2000, shareBurst + maxWaiters},
		{false, 2 * waitTimeout, 1000, shareBurst},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, client := New(10, 0), makeClient(1)
			var granted atomic.Int64
			var requests sync.WaitGroup
			for range c.requests {
				requests.Go(func() {
					permit, ok := b.AcquireShare(t.Context(), client, time.Now(), true)
					if ok && permit.AcquireBucket(t.Context(), b.Synchronized, IsLowRate, time.Now(), true) {
						granted.Add(1)
						time.Sleep(c.duration)
						permit.Release(c.isMiss, time.Now())
					}
				})
			}
			requests.Wait()
			if queue := b.selectQueue(client); granted.Load() != c.expected || len(queue.accounts) != 0 || queue.waiterCount != 0 {
				t.Errorf("%+v: %d granted, %d accounts and %d waiters left", c, granted.Load(), len(queue.accounts), queue.waiterCount)
			}
		})
	}
}

func TestRefusalDoesNotAllocate(t *testing.T) {
	b, client, now := New(10, 0), makeClient(1), time.Now()
	spendShare(b, client, now)
	if count := testing.AllocsPerRun(100, func() {
		_, _ = b.AcquireShare(t.Context(), client, now, true)
		b.RecordRefusal(client, "7", now)
	}); count != 0 {
		t.Errorf("%v allocations", count)
	}
}

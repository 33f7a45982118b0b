package bucket

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const leaseDuration = time.Duration(leaseTTL)

// storeModel is a plain GCRA that replaces Redis, with a simulated latency.
type storeModel struct {
	interval, delay time.Duration

	mu    sync.Mutex
	tat   map[Key]time.Time
	calls int
}

func (m *storeModel) isAvailable() bool { return true }

func (m *storeModel) takeTokens(_ context.Context, key Key, n, burst int64) reply {
	time.Sleep(m.delay)
	defer time.Sleep(m.delay)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls++
	timeUntilFull := max(time.Until(m.tat[key]), 0)
	after := timeUntilFull + time.Duration(n)*m.interval
	if after > time.Duration(burst)*m.interval {
		return reply{timeUntilFull: int64(timeUntilFull)}
	}
	m.tat[key] = time.Now().Add(after)
	return reply{granted: true, timeUntilFull: int64(after)}
}

func (m *storeModel) resetKey(_ context.Context, key Key) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tat, key)
	return nil
}

func (m *storeModel) Redis(string) (context.Context, func(error)) {
	return context.Background(), func(error) {}
}

// runSimulation runs test on instances that share one model, in fake time.
func runSimulation(t *testing.T, l Limit, instances int, delay time.Duration, test func([]*Bucket, *storeModel)) {
	synctest.Test(t, func(t *testing.T) {
		m := &storeModel{interval: time.Duration(l.interval()), delay: delay, tat: make(map[Key]time.Time)}
		buckets := make([]*Bucket, instances)
		for i := range buckets {
			b, err := New(Config{Limit: l})
			if err != nil {
				t.Fatal(err)
			}
			b.redis, buckets[i] = m, b
		}
		defer time.Sleep(time.Second) // for prefetches in flight
		test(buckets, m)
	})
}

var (
	client = Text("client")
	limits = []Limit{{100, time.Second, 0}, {5, time.Second, 0}, {600, time.Minute, 0}, {17, 30 * time.Second, 0}, {2000, time.Second, 40}, {10, time.Second, 2}}
)

// generateTraffic sends bursts, steady runs and pauses, overlapping in time, as far as a bucket of the
// given size lets it. It returns when each admitted request arrived, and how many were rejected.
func generateTraffic(buckets []*Bucket, m *storeModel, size int, seed uint64) (admitted []time.Duration, rejectedCount int) {
	random, start := rand.New(rand.NewPCG(seed, uint64(len(buckets)))), time.Now()
	var (
		mu      sync.Mutex
		running sync.WaitGroup
		tat     time.Duration
	)
	for range 12 {
		time.Sleep([]time.Duration{0, m.interval, time.Second, leaseDuration - time.Second, 3 * leaseDuration}[random.IntN(5)])
		gap, targets := m.interval*time.Duration(random.IntN(6))/4, buckets[random.IntN(len(buckets)):]
		for range random.IntN(200) {
			time.Sleep(max(gap, tat+m.interval-time.Duration(size)*m.interval-time.Since(start)))
			b, now := targets[random.IntN(len(targets))], time.Now()
			tat = max(tat, now.Sub(start)) + m.interval
			running.Go(func() {
				d := b.Allow(client, now, m)
				mu.Lock()
				defer mu.Unlock()
				if d.Allowed() {
					admitted = append(admitted, now.Sub(start))
				} else {
					rejectedCount++
				}
			})
		}
	}
	running.Wait()
	slices.Sort(admitted)
	return admitted, rejectedCount
}

func TestInstancesStayUnderTheUpperBound(t *testing.T) {
	t.Parallel()
	totalRejected := 0
	for seed, l := range limits {
		for instances := 1; instances <= 12; instances++ {
			runSimulation(t, l, instances, time.Millisecond, func(buckets []*Bucket, m *storeModel) {
				admitted, rejectedCount := generateTraffic(buckets, m, 1e6, uint64(seed))
				totalRejected += rejectedCount
				bound := time.Duration(l.Size()) * m.interval
				if instances > 1 {
					bound += leaseDuration
				}
				var tat time.Duration
				for _, at := range admitted {
					if tat = max(tat, at) + m.interval; tat-at > bound {
						t.Errorf("%v on %d instances: %v ahead of the rate at %v, over %v", l, instances, tat-at, at, bound)
						return
					}
				}
			})
		}
	}
	if totalRejected == 0 {
		t.Error("the traffic never reached a limit")
	}
}

func TestClientWithinHalfTheBurstIsNeverRejected(t *testing.T) {
	t.Parallel()
	for seed, l := range limits {
		for instances := 1; instances <= 12; instances++ {
			runSimulation(t, l, instances, time.Millisecond, func(buckets []*Bucket, m *storeModel) {
				if admitted, rejectedCount := generateTraffic(buckets, m, l.Size()/2, uint64(seed)); rejectedCount > 0 || len(admitted) == 0 {
					t.Errorf("%v on %d instances: %d rejected, %d admitted", l, instances, rejectedCount, len(admitted))
				}
			})
		}
	}
}

func TestCallsToRedis(t *testing.T) {
	for name, c := range map[string]struct {
		limit                              Limit
		instances, rate, seconds           int
		hasUniqueKeys                      bool
		minAdmitted, maxAdmitted, maxCalls int
	}{
		"a slow client":           {limits[0], 1, 6, 30, false, 180, 180, 12},
		"a client at its rate":    {limits[0], 3, 100, 30, false, 3000, 3000, 450},
		"a flood":                 {limits[0], 3, 10_000, 5, false, 590, 600, 1800},
		"a flood on a high limit": {Limit{10_000, time.Second, 1000}, 3, 20_000, 3, false, 30_000, 31_000, 3000},
		"unique addresses":        {limits[0], 1, 10_000, 3, true, 30_000, 30_000, 4000},
	} {
		runSimulation(t, c.limit, c.instances, 0, func(buckets []*Bucket, m *storeModel) {
			admitted := 0
			for i := range c.rate * c.seconds {
				key := client
				if c.hasUniqueKeys {
					key = Addr(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}))
				}
				if buckets[i%len(buckets)].Allow(key, time.Now(), m).Allowed() {
					admitted++
				}
				time.Sleep(time.Second / time.Duration(c.rate))
			}
			m.mu.Lock()
			defer m.mu.Unlock()
			t.Logf("%s: %d admitted, %d calls", name, admitted, m.calls)
			if admitted < c.minAdmitted || admitted > c.maxAdmitted || m.calls > c.maxCalls {
				t.Errorf("%s: expected %d to %d admitted and at most %d calls", name, c.minAdmitted, c.maxAdmitted, c.maxCalls)
			}
		})
	}
}

func TestAResetReachesOtherInstances(t *testing.T) {
	runSimulation(t, Limit{3, time.Hour, 0}, 2, time.Millisecond, func(buckets []*Bucket, m *storeModel) {
		countAdmitted := func() (n int) {
			time.Sleep(2 * time.Second)
			for range 10 {
				if buckets[0].Allow(client, time.Now(), m).Allowed() {
					n++
				}
			}
			return n
		}
		first, spent := countAdmitted(), countAdmitted()
		err := buckets[1].Reset(context.Background(), client)
		if again := countAdmitted(); first != 3 || spent != 0 || again != 3 || err != nil {
			t.Errorf("%d, %d and after the reset %d passed (%v); expected 3, 0, 3", first, spent, again, err)
		}
	})
}

func TestNewAddressesDoNotEvictAnActiveClient(t *testing.T) {
	b, _ := New(Config{Limit: Limit{1, time.Hour, 0}, MaxKeys: 1})
	now := time.Now()
	b.Allow(client, now, nil)
	b.Allow(client, now, nil)
	for i := range 1 << 16 {
		b.Allow(Addr(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})), now.Add(time.Minute), nil)
	}
	if b.Allow(client, now.Add(time.Minute), nil).Allowed() {
		t.Error("the client was evicted")
	}
}

package fingerprint

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/entropy"
	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/table"
)

const (
	// Counts outlive their window by this much, for instances whose clock is behind.
	maxClockSkew = 5 * time.Second
	resetTimeout = 2 * time.Second
)

// A client's counts of one window are one hash, so that a reset is one DEL.
var incrementScript = redis.NewScript(`
local total = redis.call("HINCRBY", KEYS[1], ARGV[1], ARGV[2])
redis.call("PEXPIRE", KEYS[1], ARGV[3])
return total`)

// counter counts fingerprints in fixed windows. It may evict one, and never overcounts.
type counter struct {
	max, flushThreshold int32
	window              int64
	exact               bool
	seed                maphash.Seed
	entries             *table.Table[counterEntry]

	redis  *redisclient.Client // nil without Redis
	prefix string
	// additions caps the fingerprints that are new to Redis, and rechecks the calls for
	// rejected ones.
	additions, rechecks *bucket.Budget
	calls               atomic.Uint64
}

// counterEntry is this instance's state for one fingerprint.
type counterEntry struct {
	lastRequestAt  int64  // in Unix nanoseconds
	owner          uint32 // a hash of the client
	count          int32  // known requests, on all instances
	unflushedCount int32  // the part of count not yet sent to Redis
	redisCount     int32  // Redis's latest total
	inflightCalls  int32
	lastCallSecond uint32 // the second of the latest call
}

// request is what is counted. Its input is a separate argument, so that it stays on the stack.
type request struct {
	client    bucket.Key
	hasClient bool
	now       int64
}

// flushCall is a call to Redis, planned under the table's lock and made outside it.
type flushCall struct {
	counts int32
	// expectedTotal is a lower bound of the total, unless it was reset.
	expectedTotal int32
	// isRecheck marks a call whose counts do not include the request that makes it.
	isRecheck bool
}

func newCounter(cfg Config, client *redisclient.Client, prefix string) *counter {
	perWindow := max(min(cfg.MaxKeys, int(cfg.Window/time.Millisecond)), 1) // at most 1,000 a second
	return &counter{
		max: int32(cfg.Max), flushThreshold: int32(max(1, cfg.Max/10)), window: int64(cfg.Window), exact: cfg.Exact,
		seed: maphash.MakeSeed(), entries: table.New(cfg.MaxKeys, computeRank),
		redis: client, prefix: fmt.Sprintf("%s:v1:%v:", prefix, cfg.Window),
		additions: bucket.NewBudget(bucket.Limit{Count: perWindow, Per: cfg.Window, Burst: min(cfg.MaxKeys, 10_000)}),
		rechecks:  bucket.NewBudget(bucket.Limit{Count: 100, Per: time.Second}),
	}
}

// computeRank evicts the lowest counts first, and of those the oldest. Its time is the window's start.
func computeRank(entry *counterEntry, start int64) int64 {
	if entry.lastRequestAt < start {
		return 0
	}
	return int64(entry.count)<<31 + (entry.lastRequestAt-start)>>20 + 1
}

// allow counts a request whose fields are in input. For a rejection it returns the rest of the window.
func (c *counter) allow(input []byte, r request, waits bucket.Waiter) (ok bool, retryAfter time.Duration) {
	windowIndex := r.now / c.window
	start := windowIndex * c.window
	remainingTime := time.Duration(start + c.window - r.now)
	input = binary.AppendVarint(input, windowIndex)
	// The table needs a hash that clients cannot predict, so the MD5 is computed only for Redis.
	hash := entropy.HashBytes(c.seed, input)
	e, found := c.entries.Get(hash, start)
	if !found {
		e.Value.owner = uint32(r.client.Hash())
	}
	ok, f, calls := c.planFlush(e.Value, r.now)
	e.Unlock()
	if !calls {
		return ok, remainingTime
	}

	sum := md5.Sum(input)
	field := hex.EncodeToString(sum[:])
	owner := field
	if r.hasClient {
		owner = r.client.String()
	}
	c.calls.Add(1)
	ctx, done := waits.Redis("fingerprint")
	total, err := incrementScript.Run(ctx, c.redis, []string{c.formatRedisKey(windowIndex, owner)}, field, f.counts, (remainingTime + maxClockSkew).Milliseconds()).Int64()
	done(err)

	entry := new(counterEntry) // if it was evicted or reset meanwhile
	if e, found = c.entries.Find(hash); found {
		defer e.Unlock()
		entry = e.Value
	}
	entry.inflightCalls = max(entry.inflightCalls-1, 0)
	if err != nil {
		// The counts are not sent again: the call may have run.
		return ok, remainingTime
	}
	return c.applyRemoteCount(entry, f, int32(min(total, maxCount+1))), remainingTime
}

// planFlush decides from the local state, and reports whether a call to Redis must confirm that.
func (c *counter) planFlush(entry *counterEntry, now int64) (ok bool, f flushCall, calls bool) {
	entry.lastRequestAt = max(entry.lastRequestAt, now)
	second := uint32(now / int64(time.Second))
	if ok = entry.count < c.max; ok {
		entry.count++
		entry.unflushedCount++
	}
	switch {
	case c.redis == nil || !c.redis.Up():
	case c.exact:
		calls = true
		if !ok {
			entry.unflushedCount++
		}
	case !ok:
		// Another instance may have reset the client.
		f.isRecheck = true
		calls = entry.redisCount > 0 && second != entry.lastCallSecond && c.rechecks.Spend(now)
	case entry.unflushedCount > c.flushThreshold || entry.inflightCalls > 0: // counts in flight are not in any total yet
		calls = entry.redisCount > 0 || entry.inflightCalls > 0 || c.additions.Spend(now)
	}
	if calls {
		f.counts, f.expectedTotal = entry.unflushedCount, min(entry.redisCount+entry.unflushedCount, maxCount+1)
		entry.unflushedCount, entry.lastCallSecond = 0, second
		entry.inflightCalls++
	}
	return ok, f, calls
}

// applyRemoteCount decides on the request that waited for total.
func (c *counter) applyRemoteCount(entry *counterEntry, f flushCall, total int32) bool {
	if total < f.expectedTotal {
		entry.redisCount, entry.count = 0, 0
	}
	entry.redisCount, entry.count = max(entry.redisCount, total), max(entry.count, total+entry.unflushedCount)
	if !f.isRecheck {
		return total <= c.max
	}
	if entry.count >= c.max {
		return false
	}
	entry.count++
	entry.unflushedCount++
	return true
}

func (c *counter) formatRedisKey(window int64, owner string) string {
	return fmt.Sprintf("%s%d:%s", c.prefix, window, owner)
}

func (c *counter) reset(ctx context.Context, client bucket.Key, now int64) error {
	owner := uint32(client.Hash())
	defer c.entries.Sweep(func(entry *counterEntry) bool { return entry.owner != owner })
	if c.redis == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, resetTimeout)
	defer cancel()
	return c.redis.Direct.Del(ctx, c.formatRedisKey(now/c.window, client.String())).Err()
}

func (c *counter) live(now int64) int { return c.entries.Live(now / c.window * c.window) }

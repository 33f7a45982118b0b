package cache

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/logkeys"
	"github.com/sluice/sluice/internal/redisclient"
)

var (
	//go:embed lua/common.lua
	commonLua string
	//go:embed lua/fetch.lua
	fetchLua string
	//go:embed lua/renew.lua
	renewLua string
	//go:embed lua/store.lua
	storeLua string
	//go:embed lua/evict.lua
	evictLua string
	//go:embed lua/list.lua
	listLua string

	fetchScript = redis.NewScript(commonLua + fetchLua)
	renewScript = redis.NewScript(commonLua + renewLua)
	storeScript = redis.NewScript(commonLua + logkeys.UnchangedLua + storeLua)
	evictScript = redis.NewScript(commonLua + evictLua)
	listScript  = redis.NewScript(commonLua + listLua)
)

const (
	// A lock's TTL is twice Core.loadTime, within these bounds.
	minLockTTL, maxLockTTL = 500 * time.Millisecond, 3 * time.Second

	backgroundTimeout = time.Second
	// With maxBackgroundCalls unfinished, Redis is overloaded, and further writes are dropped.
	maxBackgroundCalls = 1024
	// A larger write bypasses the shared pipeline, where it would delay requests.
	maxPipelinedBytes = 32 << 10
)

// redisCache is the second level, and the distributed lock that lets one load serve all instances. An ID's
// records and locks are fields of one hash, which a publish of that ID deletes.
type redisCache struct {
	log       *changelog.Log
	redis     *redisclient.Client
	keys      logkeys.Keys
	namespace []byte
	maxWait   time.Duration
	maxBytes  int64
	maxAbsent int
	// missBudget is charged for calls that found no present entry.
	missBudget *bucket.Budget
	now        func() int64 // the clock of missBudget

	running sync.WaitGroup

	mu              sync.Mutex
	backgroundCount int
	closed          bool
}

func newRedisCache[V any](cfg Config[V], now func() int64) *redisCache {
	res := cfg.Log.Resource()
	return &redisCache{
		now: now, log: cfg.Log, redis: res.Redis(), keys: logkeys.For(res.Prefix(), res.Name()), namespace: AppendString(nil, cfg.Namespace),
		maxWait: cfg.MaxWait, maxBytes: cfg.RedisBytes, maxAbsent: cfg.RedisAbsent, missBudget: bucket.NewBudget(bucket.Limit{Count: cfg.RedisRate, Per: time.Second}),
	}
}

func (c *redisCache) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.running.Wait()
}

// getPosition returns this instance's position in the log. It returns false if Redis must not be used.
func (c *redisCache) getPosition() (changelog.Position, bool) {
	if !c.redis.Up() || !c.log.Sure(c.log.Resource().Now()) {
		return changelog.Position{}, false
	}
	return c.log.Position()
}

// slot is the address of one record: the ID that selects the hash, and the field.
type slot struct{ id, field string }

func (c *redisCache) locateSlot(id, key string) slot {
	sum := sha256.Sum256(append(c.namespace[:len(c.namespace):len(c.namespace)], key...))
	return slot{id, hex.EncodeToString(sum[:16])}
}

type fetchRequest struct {
	slot
	rejectedStamp uint64 // a record with this stamp counts as a miss
}

// The states of a reply. Any other is a miss with no lock.
const (
	stateHit    = "hit"
	stateLocked = "locked" // by this call
	stateBusy   = "busy"
)

type reply struct {
	state        string
	record       []byte
	remainingTTL time.Duration
	sentAt       int64
}

// fetchRecords sets replies, and locks each slot that has no record and no lock.
func (c *redisCache) fetchRecords(ctx context.Context, position changelog.Position, requests []fetchRequest, replies []reply, loadTime time.Duration) (*lock, error) {
	l := &lock{token: rand.Text(), ttl: min(max(2*loadTime, minLockTTL), maxLockTTL)}
	keys, args := []string{c.keys.Meta()}, []any{l.token, position.Epoch, position.Seq, l.ttl.Milliseconds()}
	for _, request := range requests {
		keys, args = append(keys, c.keys.Answers(position.Epoch, request.id)), append(args, request.field, encodeStamp(request.rejectedStamp))
	}
	values, err := fetchScript.Run(ctx, c.redis, keys, args...).StringSlice()
	if err != nil || len(values) != 3*len(requests) {
		return nil, err
	}
	for i, request := range requests {
		remainingTTL, _ := strconv.ParseInt(values[3*i+1], 10, 64) // the script formats it as an integer
		replies[i] = reply{state: values[3*i], remainingTTL: time.Duration(remainingTTL) * time.Millisecond, record: []byte(values[3*i+2])}
		if replies[i].state == stateLocked {
			l.keys, l.fields = append(l.keys, keys[1+i]), append(l.fields, request.field)
		}
	}
	if len(l.keys) == 0 {
		return nil, nil
	}
	c.keepAlive(l)
	return l, nil
}

// lock is this instance's claim to load some keys. It only prevents duplicate work, so it is harmless if
// two instances hold it.
type lock struct {
	token  string
	ttl    time.Duration
	keys   []string // the hash of each locked slot
	fields []any

	mu       sync.Mutex
	renewal  *time.Timer
	released bool
}

// keepAlive renews l until it is released or MaxWait has passed.
func (c *redisCache) keepAlive(l *lock) {
	deadline := time.Now().Add(c.maxWait)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewal = time.AfterFunc(l.ttl/3, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.released || time.Now().After(deadline) {
			return
		}
		args := append([]any{l.token, l.ttl.Milliseconds()}, l.fields...)
		if c.runInBackground(func(ctx context.Context) { renewScript.Run(ctx, c.redis, l.keys, args...) }) {
			l.renewal.Reset(l.ttl / 3)
		}
	})
}

// release reports whether the caller is the first to release l, which may be nil.
func (l *lock) release() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	isFirst := !l.released
	l.released = true
	l.renewal.Stop()
	return isFirst
}

// writeBatch holds the records of one load, as arguments for store.lua.
type writeBatch struct {
	position  changelog.Position
	ids       []string
	args      []any
	bytes     int
	hasAbsent bool
}

// addRecord adds rec, which counts against the budget of budgetKind.
func (b *writeBatch) addRecord(target slot, rec record, budgetKind kind, ttl time.Duration) {
	if ttl < time.Millisecond {
		return
	}
	data := rec.encode()
	// The weight is part of the index member. Rounding lets a replacement reuse the member.
	weight := 1 << bits.Len(uint(len(data)+2*len(target.id)+256))
	if budgetKind == absent {
		weight, b.hasAbsent = (len(data)+1023)/1024, true
	}
	b.args = append(b.args, target.id, target.field, int(budgetKind), weight, ttl.Milliseconds(), data)
	b.ids = append(b.ids, target.id)
	b.bytes += len(data)
}

// storeAndUnlock stores batch and releases heldLock; either may be nil. If hasLoadSucceeded and a slot
// gets no record, the instances that wait for it load in parallel instead of in turn.
func (c *redisCache) storeAndUnlock(heldLock *lock, batch *writeBatch, hasLoadSucceeded bool) {
	if !heldLock.release() {
		heldLock = new(lock)
	}
	if batch == nil {
		batch = new(writeBatch)
	}
	if len(heldLock.keys)+len(batch.args) == 0 {
		return
	}
	args := []any{heldLock.token, hasLoadSucceeded, batch.position.Epoch, batch.position.Seq, c.maxBytes, c.maxAbsent, len(heldLock.keys)}
	executor := c.redis.Executor
	if batch.bytes > maxPipelinedBytes {
		executor = c.redis.Direct
	}
	keys := []string{c.keys.Meta(), c.keys.Stream(), c.keys.Named("cached:v1:present"), c.keys.Named("cached:v1:absent")}
	keys = append(keys, heldLock.keys...)
	for _, id := range batch.ids {
		keys = append(keys, c.keys.Answers(batch.position.Epoch, id))
	}
	args = slices.Concat(args, heldLock.fields, batch.args)
	c.runInBackground(func(ctx context.Context) {
		evicted, _ := storeScript.Run(ctx, executor, keys, args...).StringSlice()
		if len(evicted) > 0 && batch.hasAbsent {
			c.missBudget.Charge(c.now(), 1) // for the call below
		}
		c.deleteRecords(ctx, evicted)
	})
}

// deleteRecords deletes the records that store.lua evicted. If the call fails, they remain until they expire.
func (c *redisCache) deleteRecords(ctx context.Context, evicted []string) {
	var keys []string
	var args []any
	for record := range slices.Chunk(evicted, 3) {
		keys, args = append(keys, c.keys.AnswersPrefix()+record[0]), append(args, record[1], record[2])
	}
	if len(keys) > 0 {
		evictScript.Run(ctx, c.redis, keys, args...)
	}
}

// runInBackground starts runScripts, and reports whether it did. A failure costs at most one load and one
// lock timeout, and is counted in the resource's Redis metrics.
func (c *redisCache) runInBackground(runScripts func(context.Context)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.backgroundCount >= maxBackgroundCalls {
		return false
	}
	c.backgroundCount++
	c.running.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), backgroundTimeout)
		defer cancel()
		runScripts(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.backgroundCount--
	})
	return true
}

// listRecords returns, for each of id's records, its remaining TTL in milliseconds and its first bytes.
func (c *redisCache) listRecords(ctx context.Context, id string) ([]string, error) {
	position, ok := c.getPosition()
	if !ok {
		return nil, nil
	}
	values, err := listScript.Run(ctx, c.redis.Direct, []string{c.keys.Answers(position.Epoch, id)}).StringSlice()
	if err != nil {
		return nil, fmt.Errorf("negcache: reading Redis: %w", err)
	}
	return values, nil
}

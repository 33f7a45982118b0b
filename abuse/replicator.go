package abuse

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/logkeys"
)

const (
	// Pub/sub messages trigger a sync immediately. The poll covers a lost message.
	pollInterval    = 5 * time.Second
	minSyncInterval = 100 * time.Millisecond
	callTimeout     = 2 * time.Second
	// Bounds the sync in New and in Close, in case Redis is unavailable.
	startStopTimeout = time.Second

	maxBatchSize      = 500
	maxStored         = 4 * maxRecords // a client's earlier records stay until they expire
	replyHeaderLength = 4
)

//go:embed sync.lua
var syncSource string

var syncScript = redis.NewScript(syncSource)

type recordKey struct {
	client netip.Addr
	reason Reason
}

// blockReplicator replicates records and models between instances. Each instance holds all of them,
// and the last write wins, so the order of arrival does not matter and any instance can refill Redis.
// The methods that the Guard calls do nothing on a nil receiver.
type blockReplicator struct {
	g       *Guard
	keys    []string
	channel string
	wake    chan struct{}

	mu     sync.Mutex
	outbox map[recordKey]*record

	syncLock      chan struct{} // held during a sync; guards the fields below
	epoch, cursor string
	revision      int64 // of the model history in Redis
	isFailing     bool
}

func newBlockReplicator(g *Guard) *blockReplicator {
	keyPrefix := logkeys.For(g.res.Prefix(), g.res.Name()).Named("abuse:v1:")
	return &blockReplicator{
		g:        g,
		keys:     []string{keyPrefix + "meta", keyPrefix + "records", keyPrefix + "expiry", keyPrefix + "models"},
		channel:  keyPrefix + "news",
		wake:     make(chan struct{}, 1),
		outbox:   make(map[recordKey]*record),
		syncLock: make(chan struct{}, 1),
		cursor:   "0",
	}
}

func (rep *blockReplicator) start(ctx context.Context) (stop func()) {
	rep.flushWithTimeout(ctx)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	rep.g.res.Redis().Listen(ctx, rep.channel, func(string) { rep.requestSync() })
	var running sync.WaitGroup
	running.Go(func() { rep.runSyncLoop(ctx) })
	return func() {
		cancel()
		running.Wait()
		if rep.countQueuedRecords() > 0 {
			rep.flushWithTimeout(context.WithoutCancel(ctx))
		}
	}
}

func (rep *blockReplicator) flushWithTimeout(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, startStopTimeout)
	defer cancel()
	_ = rep.flush(ctx) // flush logs the error
}

func (rep *blockReplicator) runSyncLoop(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-rep.wake:
		case <-time.After(pollInterval):
		}
		delay := minSyncInterval
		if rep.flush(ctx) != nil {
			delay = callTimeout
			rep.requestSync()
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}

func (rep *blockReplicator) requestSync() {
	select {
	case rep.wake <- struct{}{}:
	default:
	}
}

// enqueueRecord queues r for Redis.
func (rep *blockReplicator) enqueueRecord(r *record) {
	if rep == nil {
		return
	}
	rep.mu.Lock()
	key := recordKey{r.Client, r.Reason}
	if old, ok := rep.outbox[key]; ok && old.At <= r.At || !ok && len(rep.outbox) < maxStored {
		rep.outbox[key] = r
	}
	rep.mu.Unlock()
	rep.requestSync()
}

func (rep *blockReplicator) countQueuedRecords() int {
	if rep == nil {
		return 0
	}
	rep.mu.Lock()
	defer rep.mu.Unlock()
	return len(rep.outbox)
}

// flush syncs until there is nothing left to send or receive.
func (rep *blockReplicator) flush(ctx context.Context) error {
	if rep == nil {
		return nil
	}
	select {
	case rep.syncLock <- struct{}{}:
		defer func() { <-rep.syncLock }()
	case <-ctx.Done():
		return fmt.Errorf("abuse: %w: %w", ErrNotShared, ctx.Err())
	}
	// The bound ends the loop even if a flood keeps adding records.
	for range 2 * maxStored / maxBatchSize {
		hasMore, err := rep.syncOnce(ctx)
		if err != nil {
			if !rep.isFailing && !errors.Is(err, context.Canceled) {
				rep.g.res.Logger().Warn("sluice: abuse blocks apply to this instance only until Redis is available", "error", err)
			}
			rep.isFailing = true
			return fmt.Errorf("abuse: %w: %w", ErrNotShared, err)
		}
		if rep.isFailing = false; !hasMore {
			break
		}
	}
	return nil
}

func (rep *blockReplicator) syncOnce(ctx context.Context) (hasMore bool, err error) {
	now := rep.g.res.Now().UnixNano()
	localHistory, batch := rep.g.models.history(), rep.getNextBatch(now)
	args, err := rep.buildArguments(now, localHistory, batch)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := syncScript.Run(ctx, rep.g.res.Redis().Direct, rep.keys, args...).StringSlice()
	if err != nil {
		return false, err
	}
	rep.removeSentRecords(batch)
	epoch, cursor, revision, stored, records := reply[0], reply[1], reply[2], reply[3], reply[replyHeaderLength:]
	if rep.revision, err = strconv.ParseInt(revision, 10, 64); err != nil {
		return false, fmt.Errorf("key %s has an invalid revision: %w", rep.keys[3], err)
	}
	// Before the first sync, every record of this instance is still in its outbox.
	wasDataLost := rep.epoch != "" && epoch != rep.epoch
	if wasDataLost {
		for r := range rep.g.blocks.all {
			rep.enqueueRecord(r)
		}
	}
	rep.epoch, rep.cursor = epoch, cursor
	rep.applyRemoteModels(stored)
	for _, text := range records {
		rep.applyRemoteRecord(text, now)
	}
	return wasDataLost || len(batch) == maxBatchSize || len(records) == maxBatchSize || rep.revision < localHistory.Revision, nil
}

func (rep *blockReplicator) buildArguments(now int64, localHistory history, batch []*record) ([]any, error) {
	var stored []byte
	if localHistory.Revision > rep.revision {
		var err error
		if stored, err = json.Marshal(localHistory); err != nil {
			return nil, err
		}
	}
	args := []any{rep.epoch, rep.cursor, rand.Text(), rep.channel, maxStored, maxBatchSize, localHistory.Revision, string(stored)}
	for _, r := range batch {
		text, err := json.Marshal(r)
		if err != nil {
			return nil, err
		}
		args = append(args, text, time.Duration(r.Forget-now).Milliseconds()+1)
	}
	return args, nil
}

func (rep *blockReplicator) getNextBatch(now int64) (batch []*record) {
	rep.mu.Lock()
	defer rep.mu.Unlock()
	for key, r := range rep.outbox {
		if r.Forget <= now {
			delete(rep.outbox, key)
		} else if batch = append(batch, r); len(batch) == maxBatchSize {
			break
		}
	}
	return batch
}

func (rep *blockReplicator) removeSentRecords(batch []*record) {
	rep.mu.Lock()
	defer rep.mu.Unlock()
	for _, r := range batch {
		if key := (recordKey{r.Client, r.Reason}); rep.outbox[key] == r {
			delete(rep.outbox, key)
		}
	}
}

func (rep *blockReplicator) applyRemoteModels(stored string) {
	if stored == "" {
		return
	}
	var h history
	err := json.Unmarshal([]byte(stored), &h)
	if err == nil {
		err = rep.g.models.applyHistory(h)
	}
	if err != nil {
		rep.g.res.Logger().Error("sluice: cannot parse the abuse model stored in Redis; using an earlier model", "error", err)
	}
}

// applyRemoteRecord ignores a record that it cannot parse, such as a later release's new kind of block.
func (rep *blockReplicator) applyRemoteRecord(text string, now int64) {
	r := new(record)
	if json.Unmarshal([]byte(text), r) != nil || !r.Client.IsValid() || r.Forget <= now {
		return
	}
	applied := rep.g.blocks.put(r.Client, r.Reason, now, func(old *record) *record {
		if !r.isNewerThan(old) {
			return nil
		}
		return r
	})
	if applied != nil {
		rep.g.resetClientState(r)
	}
}

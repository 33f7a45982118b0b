package changelog

import (
	"context"
	"crypto/rand"
	_ "embed"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/logkeys"
	"github.com/sluice/sluice/internal/redisclient"
)

var (
	//go:embed lua/prelude.lua
	preludeLua string
	//go:embed lua/read_page.lua
	readPageLua string
	//go:embed lua/sync.lua
	syncLua string
	//go:embed lua/publish.lua
	publishLua string
	//go:embed lua/replay.lua
	replayLua string

	syncScript    = redis.NewScript(preludeLua + readPageLua + syncLua)
	publishScript = redis.NewScript(preludeLua + publishLua)
	replayScript  = redis.NewScript(readPageLua + replayLua)
)

// redisLog is the Redis side of a Log: a member that reads the stream, and an outbox that appends
// to it.
type redisLog struct {
	log        *Log
	client     *redisclient.Client
	keys       logkeys.Keys
	member     *member // nil in a WriteOnly log
	outbox     *outbox
	connection *connectionState
	// epochLease is the lease duration stored with the current epoch. It overrides Config.Lease,
	// so that all instances use one value.
	epochLease atomic.Int64

	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

// openRedisLog makes the first sync, bounded by ctx, and starts the background loops.
func openRedisLog(ctx context.Context, l *Log) *redisLog {
	r := &redisLog{
		log: l, client: l.res.Redis(), keys: logkeys.For(l.res.Prefix(), l.res.Name()),
		connection: newConnectionState(l.res.Logger()),
	}
	r.epochLease.Store(int64(l.cfg.Lease))
	r.outbox = newOutbox(r)
	var lifecycleCtx context.Context
	lifecycleCtx, r.cancel = context.WithCancel(context.Background())
	if !l.cfg.WriteOnly {
		r.member = newMember(r)
		r.client.Listen(lifecycleCtx, r.getWakeChannel(), r.member.receiveNotification)
		// The first call has a longer timeout, because it also dials.
		if reply, _, ok := r.member.syncOnce(ctx, max(r.getCallTimeout(), time.Second)); ok {
			r.member.skipStartupWait(ctx, reply)
		}
		removeSibling := r.member.getSiblings().Add(r.member)
		r.goroutines.Go(func() {
			defer removeSibling()
			r.member.runSyncLoop(lifecycleCtx)
		})
	}
	r.goroutines.Go(func() { r.outbox.runDeliveryLoop(lifecycleCtx) })
	return r
}

// close flushes the outbox and deregisters the member. Log.Sure must already return false.
func (r *redisLog) close() error {
	err := r.outbox.flush()
	r.cancel()
	r.goroutines.Wait()
	if r.member != nil && !r.connection.isFailing() {
		ctx, cancel := context.WithTimeout(context.Background(), r.getCallTimeout())
		defer cancel()
		// If this fails, writers wait until the lease expires, as they do after a crash.
		r.client.Direct.Do(ctx, "hdel", r.keys.Meta(), "m:"+r.member.id)
	}
	return err
}

func (r *redisLog) isSynchronized(now time.Time) bool {
	return r.member != nil && r.member.lease.Load().isValid(now) && r.outbox.overdueCount.Load() == 0
}

// getWakeChannel returns the pub/sub channel on which each append is signaled.
func (r *redisLog) getWakeChannel() string { return r.keys.Named("wake") }

func (r *redisLog) getLeaseDuration() time.Duration { return time.Duration(r.epochLease.Load()) }

// getCallTimeout is short enough for a failed sync and its retry to fit in one lease.
func (r *redisLog) getCallTimeout() time.Duration { return r.getLeaseDuration() / 4 }

// getRetryDelay returns the delay after a failed call.
func (r *redisLog) getRetryDelay() time.Duration { return r.getLeaseDuration() / 10 }

// runScript runs a script that starts with prelude.lua, and prepends the prelude's arguments.
func (r *redisLog) runScript(ctx context.Context, timeout time.Duration, script *redis.Script, args ...any) ([]string, error) {
	return r.runScriptWithKeys(ctx, timeout, script, nil, args...)
}

// runScriptWithKeys is runScript for a script that accesses extraKeys as well as the log's own.
func (r *redisLog) runScriptWithKeys(ctx context.Context, timeout time.Duration, script *redis.Script, extraKeys []string, args ...any) ([]string, error) {
	callCtx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	args = append([]any{generateNonce(), r.log.cfg.Lease.Milliseconds(), r.getLeaseDuration().Milliseconds()}, args...)
	reply, err := script.Run(callCtx, r.client.Direct, append([]string{r.keys.Meta(), r.keys.Stream()}, extraKeys...), args...).StringSlice()
	if ctx.Err() == nil {
		r.connection.recordResult(err, r.getLeaseDuration())
	}
	return reply, err
}

func generateNonce() string { return rand.Text()[:13] }

// parseInt parses a value that a script formatted with format_int.
func parseInt(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func parseMilliseconds(text string) time.Duration {
	return time.Duration(parseInt(text)) * time.Millisecond
}

// sendSignal sends on wake, unless a signal is already pending.
func sendSignal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// waitForSignal waits for a signal on wake, for at most timeout. It returns false if ctx is done.
func waitForSignal(ctx context.Context, wake <-chan struct{}, timeout time.Duration) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

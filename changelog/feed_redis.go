package changelog

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/feed.lua
	feedLua string

	feedScript = redis.NewScript(preludeLua + feedLua)
)

// redisFeed shares a feed's lease and heartbeat through a Redis hash of their own. The log's
// entries do not change, so instances that do not know about feeds can read the same log.
//
// Hosts' clocks are never compared. The publisher converts a heartbeat's time to Redis's clock,
// and each reader converts it to its own. Both conversions round towards an older heartbeat.
type redisFeed struct {
	feed     *Feed
	key      string
	consumer string // this instance's name in the lease

	mu    sync.Mutex
	clock redisClockSample
	// lastSeen is the latest heartbeat read from Redis. It is applied once this instance has
	// applied the log up to its position.
	lastSeen heartbeat
}

// redisClockSample records that Redis's clock had reached redisMillis by the local time receivedAt.
type redisClockSample struct {
	epoch       string
	redisMillis int64
	receivedAt  time.Time
}

// heartbeat is a stored heartbeat, with the log position that it follows.
type heartbeat struct {
	redisMillis int64
	sentAt      time.Time // on this host's clock; zero if it cannot be determined
	epoch       string
	seq         int64
}

func newRedisFeed(f *Feed, sourceID string) *redisFeed {
	digest := sha256.Sum256([]byte(sourceID))
	return &redisFeed{feed: f, key: f.log.redisLog.keys.Named(fmt.Sprintf("feed:%x", digest[:12])), consumer: generateNonce()}
}

func (r *redisFeed) publishHeartbeat(ctx context.Context, sentAt time.Time) error {
	// Redis ignores a time that was computed in another epoch, as after PublishReset. The reply
	// has a new clock sample for the second attempt.
	for range 2 {
		clock := r.getClockSample()
		redisMillis := clock.redisMillis - computeElapsedTime(sentAt, clock.receivedAt).Milliseconds() - 1
		if _, err := r.runScript(ctx, "heartbeat", redisMillis, clock.epoch); err != nil || r.getClockSample().epoch == clock.epoch {
			return err
		}
	}
	return nil
}

func (r *redisFeed) getClockSample() redisClockSample {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.clock
}

// runScript runs feed.lua with an action, and applies the heartbeat in its reply.
func (r *redisFeed) runScript(ctx context.Context, action string, args ...any) (FeedLease, error) {
	redisLog := r.feed.log.redisLog
	ctx, cancel := context.WithTimeout(ctx, redisLog.getCallTimeout())
	defer cancel()
	keys := []string{redisLog.keys.Meta(), redisLog.keys.Stream(), r.key}
	args = append([]any{generateNonce(), redisLog.log.cfg.Lease.Milliseconds(), redisLog.getLeaseDuration().Milliseconds(), r.consumer, action}, args...)
	requestedAt := time.Now()
	reply, err := feedScript.Run(ctx, redisLog.client.Direct, keys, args...).StringSlice()
	if err != nil {
		return FeedLeaseFree, fmt.Errorf("changelog: feed %s: %w", action, err)
	}
	clock := redisClockSample{redisMillis: parseInt(reply[0]), epoch: reply[1], receivedAt: time.Now()}
	stored := heartbeat{redisMillis: parseInt(reply[3]), epoch: reply[4], seq: parseInt(reply[5])}
	if ageMillis := clock.redisMillis - stored.redisMillis; ageMillis >= 0 && stored.epoch == clock.epoch {
		stored.sentAt = requestedAt.Add(-time.Duration(ageMillis+1) * time.Millisecond)
	}
	r.recordReply(clock, stored)
	switch reply[2] {
	case "":
		return FeedLeaseFree, nil
	case r.consumer:
		return FeedLeaseHeld, nil
	}
	return FeedLeaseHeldByOther, nil
}

func (r *redisFeed) recordReply(clock redisClockSample, stored heartbeat) {
	position, _ := r.feed.log.Position()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clock = clock
	r.applyHeartbeat(r.lastSeen, position) // it may have been ahead of the log when it was read
	// Only the first reading of a heartbeat counts: if Redis's clock steps back, a later reading
	// would make it look newer.
	if stored.redisMillis != r.lastSeen.redisMillis {
		r.lastSeen = stored
		r.applyHeartbeat(stored, position)
	}
}

// applyHeartbeat makes h the feed's latest heartbeat if the log has been applied up to it.
func (r *redisFeed) applyHeartbeat(h heartbeat, applied Position) {
	if h.sentAt.IsZero() || h.epoch != applied.Epoch || h.seq > applied.Seq {
		return
	}
	if latest := r.feed.heartbeatTime.Load(); latest == nil || h.sentAt.After(*latest) {
		r.feed.heartbeatTime.Store(&h.sentAt)
	}
}

// Package fingerprint answers 429 to a client that sends the same request too often. A
// fingerprint is the MD5 of a request's parts and its time window.
package fingerprint

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/telemetry"
	"github.com/sluice/sluice/middleware"
)

// Limiter is the fingerprint layer. One instance is exact, and N instances admit at most
// Max + N × max(1, Max/10), while the fingerprint stays in their tables.
type Limiter struct {
	cfg     Config
	res     *middleware.Resource
	counter *counter
	close   func()
}

// Stats describes a limiter on this instance. Refusals are counted by the resource.
type Stats struct {
	Max    int
	Window time.Duration
	// Keys counts the fingerprints of this window that are in memory.
	Keys       int
	RedisCalls uint64
}

// New checks cfg and returns its limiter. It makes no network call.
func New(cfg Config) (*Limiter, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("fingerprint: %w", err)
	}
	res, release := cfg.Resource, func() {}
	if res == nil {
		res, _ = middleware.New(middleware.Config{}) // the zero Config is valid
		release = res.Close
	}
	l := &Limiter{cfg: cfg, res: res, counter: newCounter(cfg, res.Redis(), res.Prefix()+":fingerprint:"+res.Name())}
	stopMetrics := telemetry.Observe(res.Meter(), res.Name(),
		telemetry.Series{Name: "sluice.fingerprint.keys", Unit: "{key}", Help: "Fingerprints of this window in memory.",
			Read: telemetry.Value(func() int { return l.Stats().Keys })},
		telemetry.Series{Name: "sluice.fingerprint.redis.calls", Unit: "{call}", Help: "Calls to Redis for counts.", Counter: true,
			Read: telemetry.Value(l.counter.calls.Load)})
	l.close = sync.OnceFunc(func() {
		stopMetrics()
		release()
	})
	return l, nil
}

// Serve implements middleware.Layer.
func (l *Limiter) Serve(v *middleware.Visit) { v.Enforce(l.Decide(v)) }

// Decide counts the request, and rejects it if its fingerprint has passed Max times in this window.
func (l *Limiter) Decide(v *middleware.Visit) middleware.Decision {
	if ok, retryAfter := l.allow(v); !ok {
		return middleware.Decision{Outcome: middleware.Repeated, RetryAfter: retryAfter, Shadow: l.cfg.Shadow}
	}
	return middleware.Decision{}
}

func (l *Limiter) allow(v *middleware.Visit) (ok bool, retryAfter time.Duration) {
	// A browser sends the same preflight before requests that differ.
	if v.Exempt || v.Request().Method == http.MethodOptions {
		return true, 0
	}
	var buffer [1024]byte // room for a typical token or cookie
	input, r := buffer[:0], request{hasClient: l.cfg.Parts&Client != 0, now: v.Now().UnixNano()}
	if r.hasClient {
		input, r.client = appendClient(input, v)
	}
	input, isComparable := l.cfg.appendRequest(input, v)
	if !isComparable {
		return true, 0
	}
	return l.counter.allow(input, r, v.Waits())
}

// ResetAddr forgets the anonymous requests of an address. Other instances follow within a second,
// but for the counts that they hold back.
func (l *Limiter) ResetAddr(ctx context.Context, addr netip.Addr) error {
	return l.reset(ctx, bucket.Client(addr))
}

// ResetUser is ResetAddr for a user.
func (l *Limiter) ResetUser(ctx context.Context, user string) error {
	return l.reset(ctx, bucket.Text(user))
}

func (l *Limiter) reset(ctx context.Context, client bucket.Key) error {
	if err := l.counter.reset(ctx, client, l.res.Now().UnixNano()); err != nil {
		return fmt.Errorf("fingerprint: reset on this instance only: %w", err)
	}
	return nil
}

// Stats reads the whole table, so it is not for the request path.
func (l *Limiter) Stats() Stats {
	return Stats{Max: l.cfg.Max, Window: l.cfg.Window, Keys: l.counter.live(l.res.Now().UnixNano()), RedisCalls: l.counter.calls.Load()}
}

// Close stops the limiter's metrics.
func (l *Limiter) Close() { l.close() }

// Package ratelimit answers 429 to clients that send too much: by address, by user, by any key,
// or all together. With Redis the limits hold across a fleet, and most requests are still decided
// in memory.
package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// Limiter is the ratelimit layer. One Limiter in the stacks of several resources gives each client
// one allowance for them all.
type Limiter struct {
	cfg        Config
	res        *middleware.Resource
	limits     []limit
	exempt     []netip.Prefix
	exemptFunc func(*middleware.Visit) bool // nil without a callback
	close      func()
}

// limit is a rule with its buckets.
type limit struct {
	rule
	buckets *bucket.Bucket
	policy  *middleware.LimitPolicy
}

// New checks cfg and returns its limiter. It makes no network call.
func New(cfg Config) (*Limiter, error) {
	l, err := build(cfg)
	if err != nil {
		return nil, fmt.Errorf("ratelimit: %w", err)
	}
	return l, nil
}

func build(cfg Config) (*Limiter, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	l := &Limiter{cfg: cfg, exemptFunc: middleware.BindCallback(cfg.ExemptFunc, cfg.HTTPExemptFunc)}
	for _, text := range cfg.Exempt {
		prefix, err := address.ParseRange(text)
		if err != nil {
			return nil, setting.Errorf("Exempt", "%w", err)
		}
		l.exempt = append(l.exempt, prefix)
	}
	res, release := cfg.Resource, func() {}
	if res == nil {
		res, _ = middleware.New(middleware.Config{}) // the zero Config is valid
		release = res.Close
	}
	l.res = res
	for _, r := range cfg.rules() {
		buckets, err := bucket.New(bucket.Config{
			Limit: r.limit, Redis: res.Redis(), Name: res.Prefix() + ":ratelimit:" + res.Name() + ":" + r.name, Layer: "ratelimit",
			Exact: cfg.Exact, FailClosed: cfg.FailClosed, MaxKeys: cfg.MaxKeys,
		})
		if err != nil {
			release()
			return nil, setting.Errorf(r.field, "%w", err)
		}
		l.limits = append(l.limits, limit{r, buckets, middleware.NewLimitPolicy(r.name, r.limit.Count, r.limit.Per, r.limit.Size())})
	}
	stopMetrics := l.observe()
	l.close = sync.OnceFunc(func() {
		stopMetrics()
		for _, limit := range l.limits {
			limit.buckets.Close()
		}
		release()
	})
	return l, nil
}

// Serve implements middleware.Layer.
func (l *Limiter) Serve(v *middleware.Visit) { v.Enforce(l.Decide(v)) }

// Decide takes a token from each limit that applies to the request. A rejected request takes none
// from the limits after the one that rejects it.
func (l *Limiter) Decide(v *middleware.Visit) middleware.Decision {
	decision := middleware.Decision{Shadow: l.cfg.Shadow}
	if v.Exempt = v.Exempt || l.isExempt(v); v.Exempt {
		return decision
	}
	for i := range l.limits {
		limit := &l.limits[i]
		key, applies := limit.readKey(v)
		if !applies {
			continue
		}
		result := limit.buckets.Allow(key.ForPreflight(v.Request().IsPreflight()), v.Now(), v.Waits())
		if result.Unavailable {
			return middleware.Decision{Outcome: middleware.LimiterUnavailable, RetryAfter: result.RetryAfter, Shadow: l.cfg.Shadow}
		}
		isStrictest := !result.Allowed() || decision.Limit.Policy == nil || result.Remaining < decision.Limit.Remaining
		if isStrictest && !l.cfg.NoHeaders {
			decision.Limit = middleware.LimitStatus{Policy: limit.policy, Remaining: result.Remaining, ResetAfter: result.ResetAfter, RetryAfter: result.RetryAfter}
		}
		if !result.Allowed() {
			decision.Outcome, decision.RetryAfter = limit.outcome, result.RetryAfter
			break
		}
	}
	return decision
}

func (l *Limiter) isExempt(v *middleware.Visit) bool {
	return slices.ContainsFunc(l.exempt, func(p netip.Prefix) bool { return p.Contains(v.Addr()) }) ||
		l.exemptFunc != nil && l.exemptFunc(v)
}

func (r *rule) readKey(v *middleware.Visit) (key bucket.Key, applies bool) {
	var text string
	switch r.outcome {
	case middleware.LimitedIP:
		return bucket.Addr(v.Client()), true
	case middleware.LimitedUser:
		text = v.User()
	case middleware.LimitedKey:
		text = r.key(v)
	default:
		text = "all"
	}
	return bucket.Text(text), text != ""
}

// ResetAddr gives an address its whole burst back. Other instances follow within a second.
// After an error the reset holds on this instance only until it next asks Redis.
func (l *Limiter) ResetAddr(ctx context.Context, addr netip.Addr) error {
	return l.reset(ctx, bucket.Client(addr), func(r rule) bool { return r.outcome == middleware.LimitedIP })
}

// ResetUser is ResetAddr for a user.
func (l *Limiter) ResetUser(ctx context.Context, user string) error {
	return l.reset(ctx, bucket.Text(user), func(r rule) bool { return r.outcome == middleware.LimitedUser })
}

// ResetKey is ResetAddr for a key of the KeyLimit with the given name.
func (l *Limiter) ResetKey(ctx context.Context, name, key string) error {
	named := func(r rule) bool { return r.name == "key."+name && r.key != nil }
	if !slices.ContainsFunc(l.limits, func(l limit) bool { return named(l.rule) }) {
		return fmt.Errorf("ratelimit: no limit with a key of its own is named %q", name)
	}
	return l.reset(ctx, bucket.Text(key), named)
}

func (l *Limiter) reset(ctx context.Context, key bucket.Key, chosen func(rule) bool) (err error) {
	for _, limit := range l.limits {
		if chosen(limit.rule) {
			err = errors.Join(err, limit.buckets.Reset(ctx, key))
		}
	}
	if err != nil {
		return fmt.Errorf("ratelimit: %w", err)
	}
	return nil
}

// Shadow reports whether the limiter only counts what it would stop.
func (l *Limiter) Shadow() bool { return l.cfg.Shadow }

// Close stops the limiter's metrics and its calls in flight.
func (l *Limiter) Close() { l.close() }

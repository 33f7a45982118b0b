package sluice

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/shed"
)

// ErrClosed is returned by Renew, and for a change that is published, after Close.
var ErrClosed = changelog.ErrClosed

var errNoRoute = errors.New("sluice: this stack has no Route, and so no IDs")

// Stack is the layers of one resource.
type Stack struct {
	res      *middleware.Resource
	route    string
	pipeline middleware.Pipeline
	router   *middleware.Router // over pipeline alone
	// decisionPipeline has the layers of pipeline that need no response.
	decisionPipeline middleware.Pipeline

	log         *changelog.Log
	rules       *rules.Engine
	limiter     *ratelimit.Limiter
	fingerprint *fingerprint.Limiter
	abuse       *abuse.Guard
	gate        *bloomgate.Gate
	cache       *negcache.Cache
	shed        *shed.Shedder

	pool                  *pool.Pool // shared with the stack's renewals
	holder                *pool.Holder
	identity, logIdentity *byte // the pool keys of res and log
	logConfig             changelog.Config
	closed                atomic.Bool
	closeErr              error
}

// New checks cfg and builds the stack. With Known set it returns once the filter is loaded, which
// takes about three seconds more for the first instance on a Redis. ctx bounds only that wait.
// An unavailable Redis is not an error.
func New(ctx context.Context, cfg Config) (*Stack, error) {
	return wrapError(newStack(ctx, cfg, new(pool.Pool), nil))
}

// Renew builds a stack for new settings. It shares with s each layer whose settings are equal, so
// that limits, filter and cache carry over; functions never count as equal. Until s is closed, the
// changes published through it also reach the new stack. Close s once its requests have ended.
func (s *Stack) Renew(ctx context.Context, cfg Config) (*Stack, error) {
	if s.closed.Load() {
		return nil, errRenewAfterClose
	}
	return wrapError(newStack(ctx, cfg, s.pool, s))
}

var errRenewAfterClose = fmt.Errorf("sluice: Renew called after Close: %w", ErrClosed)

func wrapError[T any](value T, err error) (T, error) {
	if err != nil {
		err = fmt.Errorf("sluice: %w", err)
	}
	return value, err
}

// WrapHandler returns next behind the stack, as App.WrapHandler does.
func (s *Stack) WrapHandler(next http.Handler) http.Handler { return s.router.WrapHandler(next) }

// Changed publishes that ids were created or updated other than through the stack's routes. Call
// it after the commit; once it returns, no instance says that they are absent.
func (s *Stack) Changed(ctx context.Context, ids ...string) error {
	return s.publish(func() error { return s.log.Changed(ctx, ids...) })
}

// Deleted is Changed for IDs that were deleted.
func (s *Stack) Deleted(ctx context.Context, ids ...string) error {
	return s.publish(func() error { return s.log.Deleted(ctx, ids...) })
}

// ChangedAll publishes writes whose IDs are unknown. Every instance clears its cache and reloads its
// filter.
func (s *Stack) ChangedAll(ctx context.Context) error {
	return s.publish(func() error { return s.log.ChangedAll(ctx) })
}

func (s *Stack) publish(callLog func() error) error {
	if s.log == nil {
		return errNoRoute
	}
	return callLog()
}

// Ready reports whether the filter is loaded and, if Redis responds, has been synchronized.
func (s *Stack) Ready() bool { return s.gate == nil || s.gate.Ready() }

// Close stops the stack's background work and leaves the fleet. The error, if any, says that Redis
// never confirmed some changes. The Redis client and the database stay open.
func (s *Stack) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.holder.Release()
	return s.closeErr
}

// Resource returns what the layers share.
func (s *Stack) Resource() *middleware.Resource { return s.res }

// Log returns the change log, or nil if the stack has no Route.
func (s *Stack) Log() *changelog.Log { return s.log }

// Rules returns the rules layer, or nil if it is off.
func (s *Stack) Rules() *rules.Engine { return s.rules }

// Limiter returns the ratelimit layer, or nil if it is off.
func (s *Stack) Limiter() *ratelimit.Limiter { return s.limiter }

// Fingerprint returns the fingerprint layer, or nil if it is off.
func (s *Stack) Fingerprint() *fingerprint.Limiter { return s.fingerprint }

// Abuse returns the abuse layer, or nil if it is off.
func (s *Stack) Abuse() *abuse.Guard { return s.abuse }

// Gate returns the bloomgate layer, or nil if it is off.
func (s *Stack) Gate() *bloomgate.Gate { return s.gate }

// Cache returns the negcache layer, or nil if it is off.
func (s *Stack) Cache() *negcache.Cache { return s.cache }

// Shed returns the shed layer, or nil if it is off.
func (s *Stack) Shed() *shed.Shedder { return s.shed }

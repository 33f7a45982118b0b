package shed

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/recorder"
	"github.com/sluice/sluice/middleware"
)

// statusNotReached is given to release when a later layer, and not the origin, responded.
const statusNotReached = 0

// permit is one request's admission to the origin.
type permit struct {
	shedder           *Shedder
	visit             *middleware.Visit
	hold              recorder.Hold
	reportResult      func(error) // to the breaker; nil without one
	hasSlot, isUpload bool
	start             time.Time
	released          atomic.Bool
}

// acquirePermit returns a permit, or nil and the rejection. Waits and latencies are real time.
func (s *Shedder) acquirePermit(v *middleware.Visit, isUpload bool) (*permit, middleware.Decision) {
	var reportResult func(error)
	if s.breaker != nil {
		var err error
		if reportResult, err = s.breaker.Allow(); err != nil {
			return nil, middleware.Decision{Outcome: middleware.OriginFailing, RetryAfter: s.breaker.retryAfter(), Shadow: s.cfg.Shadow}
		}
	}
	if s.slots != nil && !s.acquireSlots(v.Request().Context(), isUpload) {
		if reportResult != nil {
			reportResult(errInconclusive)
		}
		return nil, middleware.Decision{Outcome: middleware.Overloaded, RetryAfter: time.Second, Shadow: s.cfg.Shadow}
	}
	p := &permit{shedder: s, visit: v, reportResult: reportResult, hasSlot: s.slots != nil, isUpload: isUpload}
	if s.adapter != nil {
		p.start = time.Now()
	}
	return p, middleware.Decision{}
}

func (s *Shedder) acquireSlots(ctx context.Context, isUpload bool) bool {
	timeout := s.cfg.MaxWait
	if isUpload && !s.uploads.acquire(ctx, &timeout) {
		return false
	}
	acquired := s.slots.acquire(ctx, &timeout)
	if isUpload && !acquired {
		s.uploads.release()
	}
	return acquired
}

// BeforeEarlySend releases the permit of a long response, a stream or an upgrade. Only the origin can
// show that a request is one: trusting the request's headers would let clients bypass the cap.
func (p *permit) BeforeEarlySend(recorder.Cause) (allow bool) {
	p.release(p.visit.Status())
	return true
}

// release frees the slot and reports status to the breaker. Only the first call has an effect.
func (p *permit) release(status int) {
	if p.released.Swap(true) {
		return
	}
	s := p.shedder
	if p.reportResult != nil {
		p.reportResult(classifyResponse(p.visit.Request().Context(), status))
	}
	if p.isUpload {
		s.uploads.release()
	} else if s.adapter != nil {
		s.adapter.observe(p.start, time.Now())
	}
	if p.hasSlot {
		s.slots.release()
	}
}

// classifyResponse returns what status shows of the origin's health.
func classifyResponse(ctx context.Context, status int) error {
	switch {
	case status == statusNotReached || errors.Is(ctx.Err(), context.Canceled):
		return errInconclusive
	case status == http.StatusNotImplemented || status == http.StatusHTTPVersionNotSupported:
		return errInconclusive // any client can provoke these
	case status >= http.StatusInternalServerError:
		return errFailed
	}
	return nil
}

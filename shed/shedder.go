// Package shed is the last layer: it caps the requests that the origin works on at once
// and stops calling an origin that fails. A rejected request gets 503, or a stale response from a
// cache in front of it.
package shed

import (
	"fmt"
	"net/http"
	"sync"

	"github.com/sluice/sluice/middleware"
)

// heldBytes is what net/http buffers of a response. A longer one can block on a client that does
// not read, so its slot is given up first.
const heldBytes = 2 << 10

// Shedder is the shed layer. Its cap and its breaker are this instance's own.
type Shedder struct {
	cfg   Config
	res   *middleware.Resource
	close func()

	slots *slots // nil without a cap
	// A client decides how long its upload takes, so uploads may have only half of the slots.
	uploads *slots
	adapter *adapter // nil unless Adaptive
	breaker *breaker // nil without one
}

// New checks cfg and returns its shedder.
func New(cfg Config) (*Shedder, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("shed: %w", err)
	}
	res, release := cfg.Resource, func() {}
	if res == nil {
		res, _ = middleware.New(middleware.Config{}) // the zero Config is valid
		release = res.Close
	}
	s := &Shedder{cfg: cfg, res: res}
	if cfg.MaxInFlight > 0 {
		s.slots = &slots{limit: cfg.MaxInFlight, queue: cfg.Queue, shadow: cfg.Shadow}
		s.uploads = &slots{limit: uploadShare(cfg.MaxInFlight), queue: cfg.Queue, shadow: cfg.Shadow}
	}
	if cfg.Adaptive {
		s.adapter = &adapter{slots: s.slots, uploads: s.uploads, ceiling: cfg.MaxInFlight}
	}
	if cfg.Breaker != nil {
		s.breaker = newBreaker(*cfg.Breaker, res.Logger())
	}
	stopMetrics := s.observe()
	s.close = sync.OnceFunc(func() {
		stopMetrics()
		release()
	})
	return s, nil
}

func uploadShare(limit int) int { return (limit + 1) / 2 }

// Serve implements middleware.Layer.
func (s *Shedder) Serve(v *middleware.Visit) {
	isUpload := false
	if s.slots != nil {
		// A small body is read before a slot is taken, however slowly it arrives.
		_, isComplete := v.Request().PeekBody()
		isUpload = !isComplete
	}
	p, rejection := s.acquirePermit(v, isUpload)
	if p == nil {
		v.Enforce(rejection)
		return
	}
	p.hold.Start(v.Response(), heldBytes, p)
	defer p.hold.Discard()
	defer p.release(http.StatusInternalServerError) // takes effect only after a panic
	v.Next()
	if v.Outcome().ReachedOrigin() {
		p.release(v.Status())
	} else {
		p.release(statusNotReached)
	}
	p.hold.Finish()
}

// Close stops the shedder's metrics.
func (s *Shedder) Close() { s.close() }

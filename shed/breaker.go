package shed

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// probes is how many requests must succeed to close the breaker.
const probes = 3

var (
	errFailed = errors.New("the origin failed")
	// errInconclusive is for a request that says nothing of the origin.
	errInconclusive = errors.New("the request did not wait for a response from the origin")
)

type breaker struct {
	*gobreaker.TwoStepCircuitBreaker[struct{}]
	openFor time.Duration
	opened  atomic.Pointer[time.Time]
}

func newBreaker(cfg Breaker, logger *slog.Logger) *breaker {
	b := &breaker{openFor: cfg.OpenFor}
	b.opened.Store(new(time.Time))
	b.TwoStepCircuitBreaker = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests:  probes,
		Interval:     cfg.Window,
		BucketPeriod: cfg.Window / 10,
		Timeout:      cfg.OpenFor,
		IsExcluded:   func(err error) bool { return errors.Is(err, errInconclusive) },
		ReadyToTrip: func(c gobreaker.Counts) bool {
			answers := int(c.TotalSuccesses) + int(c.TotalFailures)
			return answers >= cfg.MinRequests && float64(c.TotalFailures) >= cfg.FailureRatio*float64(answers)
		},
		OnStateChange: func(_ string, from, to gobreaker.State) {
			if to == gobreaker.StateOpen {
				b.opened.Store(new(time.Now()))
			}
			if from == gobreaker.StateClosed {
				logger.Warn("sluice: the origin is failing, so the breaker is open")
			} else if to == gobreaker.StateClosed {
				logger.Info("sluice: the origin has recovered, so the breaker is closed")
			}
		},
	})
	return b
}

func (b *breaker) retryAfter() time.Duration {
	return max(b.openFor-time.Since(*b.opened.Load()), time.Second)
}

package changelog

import (
	"log/slog"
	"sync"
	"time"
)

// connectionState tracks how long this instance's Redis calls have been failing. After more than
// a lease of failures it declares an outage: if Redis is unavailable to every instance, all leases
// have expired by then, so writers need not wait any longer.
type connectionState struct {
	logger *slog.Logger

	mu              sync.Mutex
	lastFailureAt   time.Time     // zero while calls succeed
	failureDuration time.Duration // since the first of the consecutive failures
	outageDeclared  bool
	outage          chan struct{} // closed while outageDeclared is true
}

func newConnectionState(logger *slog.Logger) *connectionState {
	return &connectionState{logger: logger, outage: make(chan struct{})}
}

// recordResult records the error, or nil, of one Redis call.
func (c *connectionState) recordResult(err error, leaseDuration time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		if c.outageDeclared {
			c.logger.Info("sluice: change log reconnected to Redis")
			c.outage = make(chan struct{})
		}
		c.lastFailureAt, c.failureDuration, c.outageDeclared = time.Time{}, 0, false
		return
	}
	if !c.lastFailureAt.IsZero() {
		// Retries are less than 2/5 of a lease apart. A longer interval means that this process
		// was suspended, which is no evidence that Redis was unavailable.
		c.failureDuration += min(time.Since(c.lastFailureAt), leaseDuration*2/5)
	}
	c.lastFailureAt = time.Now()
	// The extra quarter allows for instances that reached Redis slightly later than this one.
	if !c.outageDeclared && c.failureDuration > leaseDuration+leaseDuration/4 {
		c.logger.Warn("sluice: change log cannot use Redis; this instance is unsynchronized and queues its changes", "error", err)
		close(c.outage)
		c.outageDeclared = true
	}
}

// isFailing reports whether the latest Redis call failed.
func (c *connectionState) isFailing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.lastFailureAt.IsZero()
}

// getOutageSignal returns a channel that is closed when an outage is declared.
func (c *connectionState) getOutageSignal() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outage
}

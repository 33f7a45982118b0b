package middleware

import (
	"net/http"
	"time"
)

// Decision is the result of a layer that only decides. The zero Decision lets the request pass.
type Decision struct {
	// Outcome is the rejection. Zero means that the request passes.
	Outcome Outcome
	// Shadow says that the layer is in shadow mode: a rejection is counted and the request passes.
	Shadow bool
	// IsOverLimit replaces the outcome's status with 429, for an outcome that may be the client's fault or not.
	IsOverLimit bool
	// RetryAfter is zero when a retry would not help.
	RetryAfter time.Duration
	// Limit is sent in the rate limit headers, unless a stricter one applies. Zero means none.
	Limit LimitStatus
	// Observe is called, if the request passes, once the later layers and the origin have returned.
	// It is also called if they panic. The response may already have been sent. Nil means no call.
	Observe func(*Visit)
}

// Enforce carries out d: it writes the rejection, or runs the rest of the chain. It is the whole
// Serve method of a layer that only decides.
func (v *Visit) Enforce(d Decision) {
	if limit := &v.exchange.limit; d.Limit.Policy != nil && !d.Shadow && (limit.Policy == nil || d.Limit.Remaining <= limit.Remaining) {
		*limit = d.Limit
	}
	if d.Observe != nil && (d.Outcome == undecided || d.Shadow) {
		defer d.Observe(v)
	}
	switch {
	case d.Outcome == undecided:
		v.Next()
	case d.IsOverLimit && !d.Shadow:
		v.writeRejection(d.Outcome, http.StatusTooManyRequests, &overLimitProblem, d.RetryAfter)
	default:
		v.Reject(d.Outcome, d.RetryAfter, d.Shadow)
	}
}

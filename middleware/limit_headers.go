package middleware

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/headerval"
	"github.com/sluice/sluice/internal/recorder"
)

// LimitStatus describes the rate limit that has the fewest requests left.
type LimitStatus struct {
	Policy    *LimitPolicy
	Remaining int
	// ResetAfter is the time until the whole burst is available again.
	ResetAfter time.Duration
	// RetryAfter is the time until the next request is allowed, if this one was not.
	RetryAfter time.Duration
}

// LimitPolicy is the constant part of a limit's headers.
type LimitPolicy struct {
	quotedName   string
	size, policy []string
	// recent memoizes values of the RateLimit header, so that setting one seldom allocates.
	recent [1024]atomic.Pointer[limitValue]
}

type limitValue struct {
	remaining, resetSeconds int
	text                    [1]string
}

// NewLimitPolicy describes a limit of count requests in every period, of which burst may come at once.
// name must be printable ASCII.
func NewLimitPolicy(name string, count int, period time.Duration, burst int) *LimitPolicy {
	windowSeconds := roundUpToSeconds(period) // the header has no fractions
	quota := math.Round(float64(count) * float64(windowSeconds) / period.Seconds())
	p := &LimitPolicy{quotedName: strconv.Quote(name), size: headerval.Number(burst)}
	p.policy = []string{fmt.Sprintf("%s;q=%.0f;w=%d", p.quotedName, quota, windowSeconds)}
	return p
}

func roundUpToSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// setHeaders sets the customary X-RateLimit headers and those of the IETF draft. The names are in
// net/http's canonical form, so that they can index header.
func (s *LimitStatus) setHeaders(header http.Header) {
	p := s.Policy
	if p == nil {
		return
	}
	resetSeconds := roundUpToSeconds(cmp.Or(s.RetryAfter, s.ResetAfter)) // the draft's t must not exceed Retry-After
	slot := &p.recent[uint(s.Remaining+31*resetSeconds)%uint(len(p.recent))]
	value := slot.Load()
	if value == nil || value.remaining != s.Remaining || value.resetSeconds != resetSeconds {
		value = &limitValue{s.Remaining, resetSeconds, [1]string{p.quotedName + ";r=" + strconv.Itoa(s.Remaining) + ";t=" + strconv.Itoa(resetSeconds)}}
		slot.Store(value)
	}
	header["X-Ratelimit-Limit"], header["X-Ratelimit-Remaining"], header["X-Ratelimit-Reset"] = p.size, headerval.Number(s.Remaining), headerval.Wait(s.ResetAfter)
	header["Ratelimit-Policy"], header["Ratelimit"] = p.policy, value.text[:]
}

// limitWriter sets the limit headers of a response from the origin, just before it is sent. The origin
// may have set its own, and a mix of the two sets would describe neither limit.
type limitWriter struct {
	exchange *Exchange
	hold     recorder.Hold
}

func (w *limitWriter) callOrigin(v *Visit) {
	x := v.exchange
	w.exchange = x
	w.hold.Start(&x.Response, 0, w)
	defer w.hold.Discard()
	x.reportedError = x.Adapter.CallOrigin(v)
	if w.hold.IsHeld() {
		w.BeforeEarlySend(recorder.Flush)
	}
	w.hold.Finish()
}

func (w *limitWriter) BeforeEarlySend(recorder.Cause) (allow bool) {
	limit, header := &w.exchange.limit, w.exchange.Response.Header()
	if remaining, found := readRemaining(header); found && remaining <= limit.Remaining {
		return true
	} else if found {
		maps.DeleteFunc(header, func(name string, _ []string) bool {
			return strings.HasPrefix(strings.TrimPrefix(name, "X-"), "Ratelimit")
		})
	}
	limit.setHeaders(header)
	return true
}

var remainingParameter = regexp.MustCompile(`(?:^|[;, ])(?:r|remaining)=(\d+)`)

// readRemaining returns the fewest requests that the origin's headers say are left.
func readRemaining(header http.Header) (remaining int, found bool) {
	texts := slices.Concat(header["X-Ratelimit-Remaining"], header["Ratelimit-Remaining"])
	for _, line := range header["Ratelimit"] {
		for _, groups := range remainingParameter.FindAllStringSubmatch(line, -1) {
			texts = append(texts, groups[1])
		}
	}
	remaining = math.MaxInt
	for _, text := range texts {
		if n, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && n < float64(remaining) {
			remaining = int(max(n, 0))
		}
	}
	return remaining, len(texts) > 0
}

package middleware

import "net/http"

// Outcome is where a request ended and why. The set is fixed, which bounds the labels of every
// metric.
type Outcome uint8

// The outcomes, in the order of their layers.
const (
	undecided Outcome = iota

	IDEmpty
	IDMalformed
	IDOutOfRange
	IDTooLong
	IDBreaksRule
	IDRepeated

	RuleDenied
	RuleLimited

	LimitedIP
	LimitedUser
	LimitedGlobal
	LimitedKey
	LimiterUnavailable

	Repeated

	MissBudgetSpent
	Scanning

	GateAbsent
	GateUnverified

	CacheAbsent
	CacheHit
	CacheCoalesced
	CacheStale
	CacheUnsure
	CacheNotStored

	Overloaded
	OriginFailing

	OriginFound
	OriginAbsent
	OriginError
	// OriginUnobserved is a request that passed under an adapter that sees no response.
	OriginUnobserved

	numOutcomes
)

const (
	tooMany = "too many requests; try again later"
	notNow  = "the request cannot be served right now; try again shortly"
)

// Only outcomes with a status are rejections. Their details do not give away the layer.
var outcomes = [numOutcomes]struct {
	layer, reason string
	status        int
	detail        string
}{
	IDEmpty:      {"validate", "empty", http.StatusBadRequest, ""},
	IDMalformed:  {"validate", "malformed", http.StatusBadRequest, ""},
	IDOutOfRange: {"validate", "out_of_range", http.StatusBadRequest, ""},
	IDTooLong:    {"validate", "too_long", http.StatusBadRequest, ""},
	IDBreaksRule: {"validate", "rule", http.StatusBadRequest, ""},
	IDRepeated:   {"validate", "repeated", http.StatusBadRequest, ""},

	RuleDenied:  {"rules", "denied", http.StatusForbidden, "the request is not allowed"},
	RuleLimited: {"rules", "limited", http.StatusTooManyRequests, tooMany},

	LimitedIP:          {"ratelimit", "ip", http.StatusTooManyRequests, "too many requests from this address; try again later"},
	LimitedUser:        {"ratelimit", "user", http.StatusTooManyRequests, "too many requests from this user; try again later"},
	LimitedGlobal:      {"ratelimit", "global", http.StatusTooManyRequests, tooMany},
	LimitedKey:         {"ratelimit", "key", http.StatusTooManyRequests, tooMany},
	LimiterUnavailable: {"ratelimit", "unavailable", http.StatusServiceUnavailable, notNow},

	Repeated: {"fingerprint", "repeated", http.StatusTooManyRequests, "the same request was sent too often; try again later"},

	MissBudgetSpent: {"abuse", "miss_budget", http.StatusTooManyRequests, tooMany},
	Scanning:        {"abuse", "model", http.StatusTooManyRequests, tooMany},

	GateAbsent:     {"bloomgate", "absent", http.StatusNotFound, "nothing has this ID"},
	GateUnverified: {"bloomgate", "unverified", http.StatusServiceUnavailable, notNow},

	CacheAbsent:    {layer: "negcache", reason: "absent"},
	CacheHit:       {layer: "negcache", reason: "hit"},
	CacheCoalesced: {layer: "negcache", reason: "coalesced"},
	CacheStale:     {layer: "negcache", reason: "stale"},
	CacheUnsure:    {"negcache", "unsure", http.StatusServiceUnavailable, notNow},
	CacheNotStored: {"negcache", "not_stored", http.StatusGatewayTimeout, "the request says only-if-cached, and no stored response satisfies it"},

	Overloaded:    {"shed", "overloaded", http.StatusServiceUnavailable, notNow},
	OriginFailing: {"shed", "breaker", http.StatusServiceUnavailable, notNow},

	OriginFound:  {layer: "origin", reason: "found"},
	OriginAbsent: {layer: "origin", reason: "absent"},
	OriginError:  {layer: "origin", reason: "error"},

	OriginUnobserved: {layer: "origin", reason: "unobserved"},
}

// Outcomes lists every outcome, in the order of the layers.
func Outcomes() []Outcome {
	all := make([]Outcome, 0, numOutcomes)
	for o := undecided + 1; o < numOutcomes; o++ {
		all = append(all, o)
	}
	return all
}

// Layer returns the name of the layer, or "origin" for a request that got through.
func (o Outcome) Layer() string { return outcomes[o].layer }

// Reason returns why the request ended at its layer.
func (o Outcome) Reason() string { return outcomes[o].reason }

// String returns "layer/reason".
func (o Outcome) String() string { return o.Layer() + "/" + o.Reason() }

// Rejects reports whether the response is Sluice's own refusal, not the origin's or a copy of it.
func (o Outcome) Rejects() bool { return outcomes[o].status != 0 }

// Invalid reports whether the ID broke the resource's rule.
func (o Outcome) Invalid() bool { return o >= IDEmpty && o <= IDRepeated }

// Absent reports whether the answer was that the thing does not exist.
func (o Outcome) Absent() bool { return o == GateAbsent || o == CacheAbsent || o == OriginAbsent }

// ReachedOrigin reports whether the request got through every layer.
func (o Outcome) ReachedOrigin() bool { return o >= OriginFound }

package rules

import (
	"bytes"
	"fmt"
	"strconv"
	"time"
)

// Action is what a rule does to the requests that it matches.
type Action string

// The actions.
const (
	Allow     Action = "allow"      // skip every limit
	Deny      Action = "deny"       // answer 403, even if another rule allows
	Limit     Action = "limit"      // answer 429 past Rule.Limit
	CacheNull Action = "cache_null" // if the origin says absent, remember that for Rule.TTL
	Count     Action = "count"      // only count the match
)

// Key is what a frequency or a limit is counted by.
type Key string

// The keys. A request that has no ID, or no user, does not match a rule that counts by it.
const (
	PerClient Key = "client"
	PerID     Key = "id"
	PerUser   Key = "user"
	PerRule   Key = "rule" // one count for all that the rule matches
)

// Rule acts on the requests that meet all of its conditions. An empty condition is always met.
type Rule struct {
	// ID names the rule. Empty means a name made from its conditions and action.
	ID string `json:"id,omitempty"`
	// Note is for people. Empty means none.
	Note string `json:"note,omitempty"`
	// Type is "frequency" for a rule with a Threshold and "match" for any other. Empty means
	// whichever fits.
	Type string `json:"rule_type,omitempty"`

	// Resource is a resource's name.
	Resource string `json:"resource,omitempty"`
	// Pattern must match the whole canonical ID. In it, * stands for any text.
	Pattern string `json:"pattern,omitempty"`
	// Address is a client address or a CIDR range. One IPv6 address stands for its /64, except in
	// an Allow rule.
	Address string `json:"address,omitempty"`
	// User is compared exactly.
	User string `json:"user,omitempty"`
	// Header names a header that the request must have.
	Header string `json:"header,omitempty"`
	// HeaderValue is a pattern that one of Header's values must match.
	HeaderValue string `json:"header_value,omitempty"`

	// Threshold makes the rule match only past this many requests in TimeWindow, on one instance.
	// Zero means from the first request.
	Threshold  int     `json:"threshold,omitempty"`
	TimeWindow Seconds `json:"time_window,omitempty"`
	// Per is what Threshold and Limit count by. Empty means PerID for CacheNull, else PerClient.
	Per Key `json:"per,omitempty"`

	// Action is required.
	Action Action `json:"action"`
	// Limit is the Limit action's rate over the whole fleet, such as "10/s".
	Limit string `json:"limit,omitempty"`
	// Burst is how many requests Limit lets through at once. Zero means its count.
	Burst int `json:"burst,omitempty"`
	// TTL is how long CacheNull remembers an absent answer.
	TTL Seconds `json:"ttl,omitempty"`

	// ExpiresAt ends the rule. Zero means never.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// ExpiresIn sets ExpiresAt when the rule is Put. It is not for the rules in a Config.
	ExpiresIn Seconds `json:"expires_in,omitempty"`
}

func (r *Rule) expired(now time.Time) bool { return !r.ExpiresAt.IsZero() && !now.Before(r.ExpiresAt) }

// Seconds is a length of time. It is written as a number, or as a duration such as "5m".
type Seconds int64

// UnmarshalText reads "60", "1m" or "7d".
func (s *Seconds) UnmarshalText(text []byte) error {
	if count, ok := bytes.CutSuffix(text, []byte("d")); ok {
		if days, err := strconv.ParseInt(string(count), 10, 32); err == nil {
			*s = Seconds(days) * day
			return nil
		}
	}
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		*s = Seconds(n)
		return nil
	}
	d, err := time.ParseDuration(string(text))
	if err != nil || d%time.Second != 0 {
		return fmt.Errorf("%.40q is not a time in whole seconds, such as 60, 5m or 7d", text)
	}
	*s = Seconds(d / time.Second)
	return nil
}

// UnmarshalJSON reads 60 or "1m".
func (s *Seconds) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	return s.UnmarshalText(bytes.Trim(data, `"`))
}

func (s Seconds) duration() time.Duration { return time.Duration(s) * time.Second }

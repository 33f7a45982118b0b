package ratelimit

import (
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/gin-gonic/gin"
	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// Limit allows Count requests in every Per, of which Burst may come at once:
//
//	Limit{Count: 17, Per: 30 * time.Second, Burst: 5}
//	PerSecond(100).WithBurst(20)
//
// A zero Burst means Count, and the zero Limit means no limit. In a time T a rested client can
// send Burst + Count × T / Per requests.
type Limit = bucket.Limit

// PerSecond allows count requests a second, with a burst of as many.
func PerSecond(count int) Limit { return Limit{Count: count, Per: time.Second} }

// PerMinute allows count requests a minute, with a burst of as many.
func PerMinute(count int) Limit { return Limit{Count: count, Per: time.Minute} }

// PerHour allows count requests an hour, with a burst of as many.
func PerHour(count int) Limit { return Limit{Count: count, Per: time.Hour} }

// ParseLimit reads a limit such as "100/s", "600/m", "17/30s" or "100/s burst 20".
func ParseLimit(text string) (Limit, error) { return bucket.ParseLimit(text) }

// Config says whom to limit. At least one limit must be set, and a request must pass them all.
type Config struct {
	// Resource says which requests Handler limits and who the client is, and brings Redis.
	// Nil means every request, counted in memory by the socket's peer.
	Resource *middleware.Resource

	// PerIP limits each address; IPv6 counts by /64. Zero means no such limit.
	PerIP Limit `key:"per_ip"`
	// PerUser limits each user, and does not apply to anonymous requests. Zero means no such limit.
	PerUser Limit `key:"per_user"`
	// Keys are further limits, checked in order after PerIP and PerUser.
	Keys []KeyLimit `key:"keys"`
	// Global limits all requests together. Only those that passed every other limit count.
	// Zero means no such limit.
	Global Limit `key:"global"`

	// Exempt lists addresses and ranges, such as "10.0.0.0/8", that skip this layer and the
	// limiting layers after it.
	Exempt []string `key:"exempt"`
	// ExemptFunc exempts the requests for which it returns true. HTTPExemptFunc does the same under
	// net/http, and under gin if ExemptFunc is nil. Nil exempts none.
	ExemptFunc     func(*gin.Context) bool
	HTTPExemptFunc func(*http.Request) bool

	// NoHeaders leaves out the X-RateLimit and RateLimit headers. A refusal still has Retry-After.
	NoHeaders bool `key:"no_headers"`
	// FailClosed answers 503 to a request that needs Redis while Redis fails. False means that
	// each instance then keeps the limits by itself.
	FailClosed bool `key:"fail_closed"`
	// Exact asks Redis about every request, once for each limit. False means that tokens are taken
	// in batches and refusals are remembered.
	Exact bool `key:"exact"`
	// MaxKeys bounds the clients that each limit keeps in memory. Zero means 131,072.
	MaxKeys int `key:"max_keys"`
	// Shadow counts what would be stopped, stops nothing and sends no headers.
	Shadow bool `key:"shadow"`
}

// KeyLimit limits requests by anything that can be read from them. It does not apply to a request
// whose key is empty. With no source of a key it counts by address, as a second limit beside PerIP.
type KeyLimit struct {
	// Name tells the limit from the others in Redis and in metrics, such as "api_key".
	Name string `key:"name" required:"yes"`
	// Limit applies to each value of the key; with no key, to each address.
	Limit Limit `key:"rate" required:"yes"`
	// Header names the request header whose value is the key, such as X-API-Key.
	Header string `key:"header"`
	// Query names the query parameter whose value is the key.
	Query string `key:"query"`
	// Key returns the key instead. HTTPKey does the same under net/http, and under gin if Key is nil.
	Key     func(*gin.Context) string
	HTTPKey func(*http.Request) string
}

// bindKey returns the function that reads k's key, or nil if k counts by address.
func (k KeyLimit) bindKey() func(*middleware.Visit) string {
	switch header := http.CanonicalHeaderKey(k.Header); {
	case header == "Host":
		return func(v *middleware.Visit) string { return v.Request().Host }
	case header != "":
		return func(v *middleware.Visit) string {
			if values := v.Request().Header.Values(header); len(values) > 0 {
				return values[0]
			}
			return ""
		}
	case k.Query != "":
		return func(v *middleware.Visit) string { return v.Request().URL.Query().Get(k.Query) }
	}
	return middleware.BindCallback(k.Key, k.HTTPKey)
}

// IsZero reports whether c sets no limit.
func (c Config) IsZero() bool { return len(c.rules()) == 0 }

// rule is one limit of a Config.
type rule struct {
	field   string // in errors
	name    string // in Redis and in metrics
	limit   Limit
	outcome middleware.Outcome
	key     func(*middleware.Visit) string // for LimitedKey
}

// rules lists the limits in the order in which they are checked.
func (c Config) rules() []rule {
	var rules []rule
	add := func(r rule) {
		if r.limit != (Limit{}) {
			rules = append(rules, r)
		}
	}
	add(rule{field: "PerIP", name: "ip", limit: c.PerIP, outcome: middleware.LimitedIP})
	add(rule{field: "PerUser", name: "user", limit: c.PerUser, outcome: middleware.LimitedUser})
	for i, k := range c.Keys {
		r := rule{fmt.Sprintf("Keys[%d].Limit", i), "key." + k.Name, k.Limit, middleware.LimitedKey, k.bindKey()}
		if r.key == nil {
			r.outcome = middleware.LimitedIP
		}
		rules = append(rules, r)
	}
	add(rule{field: "Global", name: "global", limit: c.Global, outcome: middleware.LimitedGlobal})
	return rules
}

const maxKeys = 1 << 26

var validName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

func (c Config) check() error {
	switch {
	case c.IsZero():
		return setting.Errorf("PerIP", "no limit is set; set PerIP, PerUser, Keys or Global, as in PerIP: ratelimit.PerSecond(100)")
	case c.MaxKeys < 0 || c.MaxKeys > maxKeys:
		return setting.CheckRange("MaxKeys", c.MaxKeys, 1, maxKeys)
	}
	names := make(map[string]bool)
	for i, k := range c.Keys {
		if err := k.check(names[k.Name]); err != nil {
			return setting.Nest(fmt.Sprintf("Keys[%d]", i), err)
		}
		names[k.Name] = true
	}
	return nil
}

func (k KeyLimit) check(isNameTaken bool) error {
	switch {
	case !validName.MatchString(k.Name) || isNameTaken:
		return setting.Errorf("Name", "%q is invalid; give each limit a unique name of 1 to 64 letters, digits, dots, dashes and underscores", k.Name)
	case k.Limit == Limit{}:
		return setting.Errorf("Limit", "it is missing; give a count and a period")
	case k.Header != "" && k.Query != "":
		return setting.Errorf("Header", "%s is set too; keep one", setting.Field("Query"))
	case (k.Key != nil || k.HTTPKey != nil) && k.Header+k.Query != "":
		return setting.Errorf("Key", "Header or Query is set too; keep one")
	case k.Header != "" && !httpguts.ValidHeaderFieldName(k.Header):
		return setting.Errorf("Header", "%q is not a header name; use one such as X-API-Key", k.Header)
	}
	return nil
}

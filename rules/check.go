package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/internal/bucket"
)

// ErrInvalid is wrapped by every error that refuses a rule.
var ErrInvalid = errors.New("invalid rule")

// The limits hold for the config's rules and for the shared ones separately.
const (
	maxRules      = 10_000
	maxLimitRules = 256 // each has a table of buckets
	maxText       = 512
	maxThreshold  = 1_000_000_000
	day           = Seconds(24 * 60 * 60)
)

// A rule's ID goes into URLs as it is, so it cannot be "." or "..".
var (
	validID       = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$`)
	validResource = regexp.MustCompile(`^[A-Za-z0-9_.-]{0,128}$`)
)

var curlyQuoted = regexp.MustCompile(`^[“”„‘’«].*[“”‘’»]$`)

// Check returns the reason why r would be refused in a Config, or nil.
func (r Rule) Check() error {
	_, err := compileAll([]Rule{r}, time.Time{})
	return err
}

// compileAll checks a list. now is zero for a config's rules, which have no moment of making.
func compileAll(list []Rule, now time.Time) ([]*compiled, error) {
	if len(list) > maxRules {
		return nil, fmt.Errorf("%w: %d rules are too many: keep at most %d", ErrInvalid, len(list), maxRules)
	}
	all := make([]*compiled, 0, len(list))
	byID := make(map[string]*compiled, len(list))
	for i, r := range list {
		err := cmp.Or(r.checkTypography(), r.resolveExpiry(now))
		var c *compiled
		if err == nil {
			c, err = compile(r)
		}
		switch {
		case err != nil:
		case byID[c.ID] == nil:
			all, byID[c.ID] = append(all, c), c
		case r.ID != "":
			err = fmt.Errorf("id %q is used twice", c.ID)
		case !c.ExpiresAt.Equal(byID[c.ID].ExpiresAt):
			err = errors.New("it repeats an earlier rule with another expiry: keep one")
		}
		if err != nil && len(list) > 1 {
			return nil, fmt.Errorf("%w, number %d: %w", ErrInvalid, i+1, err)
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return all, checkCounts(all)
}

func checkCounts(all []*compiled) error {
	limits := 0
	for _, c := range all {
		if c.Action == Limit {
			limits++
		}
	}
	if len(all) > maxRules || limits > maxLimitRules {
		return fmt.Errorf("%w: that makes %d rules, %d of them limits: keep at most %d and %d", ErrInvalid, len(all), limits, maxRules, maxLimitRules)
	}
	return nil
}

// checkTypography refuses conditions that copying from a document has altered, since they would
// never match. It is not part of compile, so that rules which an earlier version stored still load.
func (r *Rule) checkTypography() error {
	for _, field := range [][2]string{{"pattern", r.Pattern}, {"user", r.User}, {"header_value", r.HeaderValue}} {
		name, value := field[0], field[1]
		switch {
		case curlyQuoted.MatchString(value):
			return fmt.Errorf(`%s is enclosed in curly quotes: use plain double quotes (")`, name)
		case strings.TrimSpace(value) != value:
			return fmt.Errorf("%s starts or ends with white space: remove it", name)
		}
	}
	return nil
}

// resolveExpiry turns ExpiresIn into ExpiresAt.
func (r *Rule) resolveExpiry(now time.Time) error {
	switch {
	case r.ExpiresIn == 0 && !now.IsZero() && r.expired(now):
		return fmt.Errorf("expires_at %s has passed", r.ExpiresAt.Format(time.RFC3339))
	case r.ExpiresIn == 0:
		return nil
	case now.IsZero():
		return errors.New("expires_in would start again each time the config is read: use expires_at")
	case !r.ExpiresAt.IsZero():
		return errors.New("expires_in and expires_at are both set: keep one")
	case r.ExpiresIn < 0 || r.ExpiresIn > 3650*day:
		return fmt.Errorf("expires_in %d: use 1 second to 10 years", r.ExpiresIn)
	}
	r.ExpiresAt, r.ExpiresIn = now.Add(r.ExpiresIn.duration()).Truncate(time.Millisecond), 0
	return nil
}

// compile checks r, fills in its defaults and prepares it for matching.
func compile(r Rule) (*compiled, error) {
	c := &compiled{Rule: r}
	for _, step := range []func() error{c.checkTexts, c.readAction, c.readFrequency, c.readConditions, c.assignID} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *compiled) checkTexts() error {
	for _, field := range [][2]string{
		{"id", c.ID}, {"note", c.Note}, {"rule_type", c.Type}, {"resource", c.Resource}, {"pattern", c.Pattern},
		{"address", c.Address}, {"user", c.User}, {"header", c.Header}, {"header_value", c.HeaderValue},
		{"per", string(c.Per)}, {"action", string(c.Action)}, {"limit", c.Limit},
	} {
		if len(field[1]) > maxText || !utf8.ValidString(field[1]) {
			return fmt.Errorf("%s: use at most %d bytes of UTF-8", field[0], maxText)
		}
	}
	return nil
}

func (c *compiled) readAction() (err error) {
	switch {
	case !slices.Contains([]Action{Allow, Deny, Limit, CacheNull, Count}, c.Action):
		return fmt.Errorf("action %q: use allow, deny, limit, cache_null or count", c.Action)
	case c.Action != CacheNull && c.TTL != 0:
		return errors.New("ttl is for cache_null: to make a rule end, use expires_in or expires_at")
	case c.Action == CacheNull && (c.TTL < 1 || c.TTL > 30*day):
		return fmt.Errorf("ttl %d: cache_null needs 1 second to 30 days", c.TTL)
	case c.Action != Limit && (c.Limit != "" || c.Burst != 0):
		return fmt.Errorf("limit and burst are for the action limit, not %s", c.Action)
	case c.Action != Limit:
		return nil
	}
	if c.rate, err = bucket.ParseLimit(c.Limit); err == nil {
		c.rate.Burst = cmp.Or(c.Burst, c.rate.Burst)
		err = c.rate.Check()
	}
	if err != nil {
		return fmt.Errorf("limit: %w", err)
	}
	return nil
}

func (c *compiled) readFrequency() error {
	frequency := c.Type == "frequency" || c.Threshold != 0 || c.TimeWindow != 0
	switch {
	case c.Type != "" && c.Type != "frequency" && c.Type != "match":
		return fmt.Errorf("rule_type %q: use frequency or match, or leave it out", c.Type)
	case frequency && c.Type == "match":
		return errors.New("threshold and time_window are for rule_type frequency")
	case frequency && (c.Threshold < 1 || c.Threshold > maxThreshold):
		return fmt.Errorf("threshold %d: a frequency needs 1 to %d requests", c.Threshold, maxThreshold)
	case frequency && (c.TimeWindow < 1 || c.TimeWindow > day):
		return fmt.Errorf("time_window %d: a frequency needs 1 second to 1 day", c.TimeWindow)
	case !slices.Contains([]Key{"", PerClient, PerID, PerUser, PerRule}, c.Per):
		return fmt.Errorf("per %q: use client, id, user or rule", c.Per)
	case !frequency && c.Action != Limit && c.Per != "":
		return errors.New("per needs a threshold or a limit to count for")
	case frequency && c.Action == CacheNull:
		c.Per = cmp.Or(c.Per, PerID)
	case frequency || c.Action == Limit:
		c.Per = cmp.Or(c.Per, PerClient)
	}
	if c.Type = "match"; frequency {
		c.Type = "frequency"
	}
	return nil
}

func (c *compiled) readConditions() (err error) {
	switch {
	case !validResource.MatchString(c.Resource):
		return fmt.Errorf("resource %q: give a resource's name, such as shops", c.Resource)
	case c.Header == "" && c.HeaderValue != "":
		return errors.New("header_value needs header, the header's name")
	case c.HeaderValue == hiddenValue: // a listed rule, put back
		return errors.New("header_value " + hiddenValue + " is a placeholder, and no shared rule with this id and header has a value to keep: give the value itself")
	case c.Header != "" && !httpguts.ValidHeaderFieldName(c.Header):
		return errors.New("header: give the name alone, such as User-Agent, and the value in header_value")
	case (c.Action == Allow || c.Action == Deny) && c.Threshold == 0 && c.Resource+c.Pattern+c.Address+c.User+c.Header == "":
		return fmt.Errorf("this would %s every request: give a resource, pattern, address, user or header", c.Action)
	}
	c.Header = http.CanonicalHeaderKey(c.Header)
	if c.ids, err = parsePattern(c.Pattern); err != nil {
		return fmt.Errorf("pattern %q: %w", c.Pattern, err)
	}
	if c.values, err = parsePattern(c.HeaderValue); err != nil {
		return fmt.Errorf("header_value: %w", err)
	}
	c.canonicalIDs = c.ids.canonicalize()
	c.ofResource = c.Resource != "" || c.Pattern != "" || c.Per == PerID
	if c.Address == "" {
		return nil
	}
	if c.clients, err = address.ParseRange(c.Address); err != nil {
		return fmt.Errorf("address: %w", err)
	}
	if addr := c.clients.Addr(); addr.Is6() && !strings.Contains(c.Address, "/") && c.Action != Allow {
		c.clients, _ = addr.Prefix(64) // valid for any IPv6 address
	}
	if c.Address = c.clients.String(); c.clients.IsSingleIP() && c.clients.Addr().Is4() {
		c.Address = c.clients.Addr().String()
	}
	return nil
}

// assignID gives equal rules equal IDs, so that blocking a client twice only moves the expiry.
func (c *compiled) assignID() error {
	if c.ID == "" {
		c.ID = string(c.Action) + "-" + computeDigest(c.Rule)
	}
	c.digest, c.ExpiresAt = computeDigest(c.Rule), c.ExpiresAt.UTC()
	switch {
	case !validID.MatchString(c.ID):
		return fmt.Errorf("id %q: use 1 to 128 letters, digits, dots, colons, dashes and underscores, and start with a letter or digit", c.ID)
	case c.ExpiresAt.Year() < 1 || c.ExpiresAt.Year() > 9999:
		return errors.New("expires_at: use a year up to 9999")
	}
	return nil
}

// computeDigest hashes what a rule matches and does.
func computeDigest(r Rule) string {
	r.Note, r.ExpiresAt = "", time.Time{}
	text, _ := json.Marshal(r) // strings and numbers always encode
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

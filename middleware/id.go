package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/setting"
)

// IDKind is the form of a resource's IDs.
type IDKind uint8

// The forms of ID.
const (
	Int    IDKind = iota // decimal, within int64; "007" is "7"
	UUID                 // 36 characters with dashes, in either letter case
	String               // UTF-8 with no control characters
)

// String returns "int", "uuid" or "string".
func (k IDKind) String() string {
	if k > String {
		return "unknown"
	}
	return [...]string{"int", "uuid", "string"}[k]
}

const (
	maxIDLen  = 2048
	maxIntLen = 64
)

// IDRule says what a valid ID is.
type IDRule struct {
	// Kind is the form of the IDs: int, uuid or string. Zero means int.
	Kind IDKind `key:"type" enum:"int uuid string"`
	// Min is the lowest integer ID. Zero means 1.
	Min int64 `key:"min" signed:"yes" zero:"allowed"`
	// AllowZero makes a Min of zero mean zero.
	AllowZero bool
	// Max is the highest integer ID. Zero means the highest int64.
	Max int64 `key:"max" signed:"yes"`
	// MaxLen is the longest string ID, in bytes, up to 2048. Zero means 256.
	MaxLen int `key:"max_len"`
	// Pattern is a regular expression that a whole string ID must match. Empty means any.
	Pattern string `key:"pattern"`
	// IgnoreCase makes strings that differ only in letter case one ID, as a database column with
	// a case-insensitive collation does.
	IgnoreCase bool `key:"ignore_case"`
	// NoSuffix makes a format suffix, such as .json, part of the ID. False means that /shops/7.json
	// is shop 7.
	NoSuffix bool `key:"no_suffix"`
	// Tag is a further validator/v10 rule, such as "uuid4". It is given an integer as a number, and
	// other IDs in canonical form. Empty means none.
	Tag string `key:"tag"`
}

type idParser struct {
	IDRule
	pattern *regexp.Regexp
	tag     *tagRule
	// prefixCount is the number of parts that a composite key has before the ID.
	prefixCount int
}

// parsedID has text whenever the ID is well formed, even if it breaks a further rule.
type parsedID struct {
	text   string
	number int64
	fault  Outcome
}

func newIDParser(rule IDRule, isComposite bool) (idParser, error) {
	p := idParser{IDRule: rule}
	switch {
	case rule.Kind > String:
		return p, setting.Errorf("Kind", "%d is unknown; use middleware.Int, UUID or String", rule.Kind)
	case rule.Kind != Int && (rule.Min != 0 || rule.Max != 0 || rule.AllowZero):
		return p, setting.Errorf("Kind", "%s and %s are for int IDs, not %v; remove them", setting.Field("Min"), setting.Field("Max"), rule.Kind)
	case rule.Kind != String && (rule.MaxLen != 0 || rule.Pattern != "" || rule.IgnoreCase && !isComposite):
		return p, setting.Errorf("Kind", "%s, %s and %s are for string IDs, not %v; remove them, or change this",
			setting.Field("MaxLen"), setting.Field("Pattern"), setting.Field("IgnoreCase"), rule.Kind)
	case rule.MaxLen < 0 || rule.MaxLen > maxIDLen:
		return p, setting.CheckRange("MaxLen", rule.MaxLen, 1, maxIDLen)
	}
	if rule.Min == 0 && !rule.AllowZero {
		p.Min = 1
	}
	p.Max = cmp.Or(rule.Max, math.MaxInt64)
	p.MaxLen = cmp.Or(rule.MaxLen, [...]int{Int: maxIntLen, UUID: 36, String: 256}[rule.Kind])
	if p.Min > p.Max {
		return p, setting.Errorf("Min", "%d is above %s (%d), so no ID would be valid", p.Min, setting.Field("Max"), p.Max)
	}
	if rule.Pattern != "" {
		if _, err := regexp.Compile(rule.Pattern); err != nil {
			return p, setting.Errorf("Pattern", "%w", err)
		}
		var err error
		if p.pattern, err = regexp.Compile(`^(?:` + rule.Pattern + `)$`); err != nil {
			return p, setting.Errorf("Pattern", "%w", err)
		}
	}
	var err error
	p.tag, err = newTagRule(rule)
	return p, err
}

// parse applies the whole rule.
func (p *idParser) parse(raw string) parsedID {
	id := p.canonical(raw)
	switch {
	case id.fault != undecided:
	case p.Kind == Int && (id.number < p.Min || id.number > p.Max):
		id.fault = IDOutOfRange
	case len(raw) > p.MaxLen:
		id.fault = IDTooLong
	case p.pattern != nil && !p.pattern.MatchString(id.text), p.tag != nil && !p.tag.allows(id):
		id.fault = IDBreaksRule
	}
	return id
}

// canonical checks the form only. It allocates only to respell an ID.
func (p *idParser) canonical(raw string) parsedID {
	switch {
	case raw == "":
		return parsedID{fault: IDEmpty}
	case len(raw) > maxIDLen, p.Kind == Int && len(raw) > maxIntLen:
		return parsedID{fault: IDTooLong}
	case p.Kind == Int:
		return canonicalInt(raw)
	case p.Kind == UUID && !isUUID(raw),
		p.Kind == String && !isPrintable(raw):
		return parsedID{fault: IDMalformed}
	case p.Kind == UUID || p.IgnoreCase:
		return parsedID{text: strings.ToLower(raw)}
	}
	return parsedID{text: raw}
}

// canonicalInt does not use strconv.ParseInt, which allocates an error for each bad ID.
func canonicalInt(raw string) parsedID {
	digits, negative := strings.CutPrefix(raw, "-")
	if digits == "" {
		return parsedID{fault: IDMalformed}
	}
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	var n uint64
	for i := range len(digits) {
		d := digits[i] - '0'
		if d > 9 {
			return parsedID{fault: IDMalformed}
		}
		n = n*10 + uint64(d)
	}
	switch {
	case len(digits) > 19 || n > math.MaxInt64 && (!negative || n > -math.MinInt64):
		return parsedID{fault: IDOutOfRange}
	case !negative || n == 0:
		return parsedID{text: digits, number: int64(n)}
	case len(raw) > len(digits)+1:
		raw = strconv.FormatInt(int64(-n), 10)
	}
	return parsedID{text: raw, number: int64(-n)}
}

func isPrintable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

func isUUID(s string) bool {
	if len(s) != 36 {
		return false
	}
	for i := range len(s) {
		if c := s[i]; i == 8 || i == 13 || i == 18 || i == 23 {
			if c != '-' {
				return false
			}
		} else if c-'0' > 9 && (c|0x20)-'a' > 5 {
			return false
		}
	}
	return true
}

// explain words a fault for a client or a log. It never repeats the ID.
func (p *idParser) explain(fault Outcome) string {
	switch fault {
	case IDEmpty:
		return "the ID is empty"
	case IDTooLong:
		return fmt.Sprintf("the ID is longer than %d bytes", p.MaxLen)
	case IDOutOfRange:
		return fmt.Sprintf("the ID must be from %d to %d", p.Min, p.Max)
	case IDMalformed:
		subject := "the ID must be "
		if p.prefixCount > 0 {
			subject = fmt.Sprintf("the key must have %d parts separated by slashes, and its last must be ", p.prefixCount+1)
		}
		return subject + [...]string{
			Int:    "a whole number",
			UUID:   "a UUID, such as 123e4567-e89b-42d3-a456-426614174000",
			String: "UTF-8 text with no control characters",
		}[p.Kind]
	case IDRepeated:
		return "the ID is given more than once"
	}
	return "the ID does not have the required format"
}

func (p *idParser) result(id parsedID) (string, error) {
	if id.fault != undecided {
		return "", errors.New(p.explain(id.fault))
	}
	return id.text, nil
}

// Canonical returns the one form of raw that requests, sources and published changes share. It
// checks the syntax only: a row may exist outside the range or pattern that requests must obey.
func (r *Resource) Canonical(raw string) (string, error) {
	return r.ids.result(r.ids.parseKey(raw, false))
}

// Parse is Canonical for an ID that must also pass the whole IDRule.
func (r *Resource) Parse(raw string) (string, error) { return r.ids.result(r.ids.parseKey(raw, true)) }

// IDRule returns the rule for the resource's IDs, with its defaults filled in.
func (r *Resource) IDRule() IDRule { return r.ids.IDRule }

package rules

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// pattern is the literal texts around the stars of a pattern. Nil matches everything.
type pattern []string

// parsePattern refuses the marks of regular expressions and shell patterns. Taken literally they
// would make a rule that silently never matches.
func parsePattern(text string) (pattern, error) {
	if text == "" {
		return nil, nil
	}
	const reserved = `?[^$|`
	var p pattern
	var part []byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '*':
			p, part = append(p, string(part)), nil
		case strings.IndexByte(reserved, c) >= 0:
			return nil, fmt.Errorf(`this is not a regular expression: use * for any text, and \%c for the character itself`, c)
		case c != '\\':
			part = append(part, c)
		case i+1 < len(text) && strings.IndexByte(reserved+`*\`, text[i+1]) >= 0:
			i++
			part = append(part, text[i])
		default:
			return nil, errors.New(`this is not a regular expression: use * for any text, and \\ for a backslash`)
		}
	}
	return append(p, string(part)), nil
}

// match takes the first occurrence of each part, which never needs a second try.
func (p pattern) match(s string) bool {
	if len(p) <= 1 {
		return p == nil || s == p[0]
	}
	s, ok := strings.CutPrefix(s, p[0])
	for _, part := range p[1 : len(p)-1] {
		if !ok {
			break
		}
		_, s, ok = strings.Cut(s, part)
	}
	return ok && strings.HasSuffix(s, p[len(p)-1])
}

// canonicalize returns p as some resources would canonicalize it ("007" as "7", upper case as lower), or nil
// if none would change it.
func (p pattern) canonicalize() pattern {
	other := slices.Clone(p)
	for i, part := range p {
		other[i] = strings.ToLower(part)
	}
	if len(p) == 1 {
		if n, err := strconv.ParseInt(p[0], 10, 64); err == nil {
			other[0] = strconv.FormatInt(n, 10)
		}
	}
	if slices.Equal(p, other) {
		return nil
	}
	return other
}

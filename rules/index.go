package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gaissmai/bart"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules/internal/multimatch"
)

// index finds the few rules that may match a request. Each rule is indexed by one of its
// conditions. It is never changed once built.
type index struct {
	shadow  bool
	ranges  *bart.Table[*addressRange]
	users   map[string][]*compiled
	ids     *multimatch.Matcher[*compiled]
	headers []headerRules
	rest    []*compiled
}

type addressRange struct {
	rules []*compiled
	wider *addressRange
}

type headerRules struct {
	name   string
	values *multimatch.Matcher[*compiled]
}

// newIndex returns nil for no rules.
func newIndex(all []*compiled, shadow bool) *index {
	if len(all) == 0 {
		return nil
	}
	x := &index{shadow: shadow, users: make(map[string][]*compiled)}
	var idPatterns []indexedPattern
	headerPatterns := make(map[string][]indexedPattern)
	// Wide ranges go in first, so that each can point to the one around it.
	slices.SortFunc(all, func(a, b *compiled) int {
		return cmp.Or(a.clients.Bits()-b.clients.Bits(), strings.Compare(a.ID, b.ID))
	})
	for _, c := range all {
		switch {
		case c.Address != "":
			x.addRange(c)
		case c.User != "":
			x.users[c.User] = append(x.users[c.User], c)
		case c.Pattern != "":
			idPatterns = append(idPatterns, indexedPattern{c.ids, c})
			if c.canonicalIDs != nil {
				idPatterns = append(idPatterns, indexedPattern{c.canonicalIDs, c})
			}
		case c.Header != "":
			headerPatterns[c.Header] = append(headerPatterns[c.Header], indexedPattern{c.values, c})
		default:
			x.rest = append(x.rest, c)
		}
	}
	if len(idPatterns) > 0 {
		x.ids = newPatternMatcher(idPatterns)
	}
	for _, name := range slices.Sorted(maps.Keys(headerPatterns)) {
		x.headers = append(x.headers, headerRules{name, newPatternMatcher(headerPatterns[name])})
	}
	return x
}

func (x *index) addRange(c *compiled) {
	if x.ranges == nil {
		x.ranges = new(bart.Table[*addressRange])
	}
	r, ok := x.ranges.Get(c.clients)
	if !ok {
		r = new(addressRange)
		r.wider, _ = x.ranges.LookupPrefix(c.clients)
		x.ranges.Insert(c.clients, r)
	}
	r.rules = append(r.rules, c)
}

// candidates appends to found, once each, the rules that may match v.
func (x *index) candidates(v *middleware.Visit, found []*compiled) []*compiled {
	if x.ranges != nil {
		for r, _ := x.ranges.Lookup(v.Addr()); r != nil; r = r.wider {
			found = append(found, r.rules...)
		}
	}
	if len(x.users) > 0 {
		found = append(found, x.users[v.User()]...)
	}
	if id := v.ID(); id != "" && x.ids != nil {
		start := len(found)
		found = x.ids.AppendMatches(found, id, v.AlternateID())
		// A rule with two forms of its pattern is indexed by both, and the ID may contain both.
		for i := len(found) - 1; i > start; i-- {
			if found[i].canonicalIDs != nil && slices.Contains(found[start:i], found[i]) {
				found = slices.Delete(found, i, i+1)
			}
		}
	}
	for _, h := range x.headers {
		var host [1]string
		found = h.values.AppendMatches(found, getHeaderValues(v.Request(), h.name, &host)...)
	}
	return append(found, x.rest...)
}

// getHeaderValues includes Host, which is not part of the header.
func getHeaderValues(r *middleware.Request, name string, host *[1]string) []string {
	if name == "Host" {
		host[0] = r.Host
		return host[:]
	}
	return r.Header.Values(name)
}

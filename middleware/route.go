package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/setting"
)

// Scope is the part of a resource that a request addresses.
type Scope uint8

// The scopes, with examples for the route /shops/:id.
const (
	outside    Scope = iota
	Collection       // /shops
	Sibling          // /shops/search; also every request of a resource with no route
	Item             // /shops/7
	Below            // /shops/7/reviews
)

// anyParameter stands for a parameter in route.segments.
const anyParameter = ":"

// route is a parsed Config.Route, or one of Config.Aliases.
type route struct {
	pattern   string   // empty for every request
	segments  []string // of the collection
	parameter string   // the name of the last segment, if that is a parameter
	query     string
	// keyParams are Config.KeyParams in the order of Config.Route, and keyIndexes their positions in segments.
	keyParams                    []string
	keyIndexes                   []int
	allowsSuffix, ignoresKeyCase bool
}

var parameterSyntax = regexp.MustCompile(`^:\w+$`)

// parseRoutes returns the Route of cfg and then its Aliases.
func parseRoutes(cfg Config) ([]route, error) {
	switch {
	case cfg.Route == "" && (cfg.Query != "" || len(cfg.Except)+len(cfg.Aliases)+len(cfg.KeyParams) > 0):
		return nil, setting.Errorf("Route", `it is empty, but Query, Except, Aliases or KeyParams is set; give a route, such as "/shops"`)
	case cfg.Route == "":
		return []route{{}}, nil
	case cfg.Fallback:
		return nil, setting.Errorf("Fallback", "it is for a resource with no Route, and this one has %q", cfg.Route)
	}
	for _, word := range cfg.Except {
		if word == "" || strings.Contains(word, "/") {
			return nil, setting.Errorf("Except", `%q is invalid; give one path segment that is not an ID, such as "search"`, word)
		}
	}
	keyParams := slices.Clone(cfg.KeyParams)
	slices.SortFunc(keyParams, func(a, b string) int {
		return strings.Index(cfg.Route+"/", ":"+a+"/") - strings.Index(cfg.Route+"/", ":"+b+"/")
	})
	routes := make([]route, 1+len(cfg.Aliases))
	for i, pattern := range append([]string{cfg.Route}, cfg.Aliases...) {
		routes[i] = route{pattern: pattern, query: cfg.Query, keyParams: slices.Compact(keyParams), allowsSuffix: !cfg.ID.NoSuffix, ignoresKeyCase: cfg.ID.IgnoreCase}
		err := routes[i].parse()
		if j := slices.IndexFunc(routes[:i], func(earlier route) bool { return earlier.hasShapeOf(&routes[i]) }); j >= 0 && err == nil {
			err = fmt.Errorf("it matches the same requests as %q; remove it", routes[j].pattern)
		}
		if err != nil && i == 0 {
			return nil, setting.Errorf("Route", "%q: %w", pattern, err)
		} else if err != nil {
			return nil, setting.Errorf(fmt.Sprintf("Aliases[%d]", i-1), "%q: %w", pattern, err)
		}
	}
	return routes, nil
}

// parse fills in the fields that derive from pattern.
func (r *route) parse() error {
	if !strings.HasPrefix(r.pattern, "/") || cleanPath(r.pattern) != r.pattern {
		return errors.New(`write a path that starts with a slash and has no empty or dot segments, such as "/shops/:id"`)
	}
	written := strings.FieldsFunc(r.pattern, func(c rune) bool { return c == '/' })
	for _, segment := range written {
		r.parameter = ""
		if parameterSyntax.MatchString(segment) {
			r.parameter, segment = segment[1:], anyParameter
		} else if strings.ContainsAny(segment, ":*{}?#<> ") {
			return fmt.Errorf(`%q is neither a fixed segment nor a parameter; write parameters as in "/shops/:id"`, segment)
		}
		r.segments = append(r.segments, segment)
	}
	if r.query == "" {
		if r.parameter == "" {
			return errors.New(`it does not end in the ID; write it as in "/shops/:id" (the routes below it are covered), or name the ID's query parameter`)
		}
		r.segments = r.segments[:len(r.segments)-1]
	}
	for _, name := range r.keyParams {
		index := slices.Index(written[:len(r.segments)], ":"+name)
		if index < 0 {
			return fmt.Errorf("it has no parameter :%s before the ID, and the key needs one", name)
		}
		r.keyIndexes = append(r.keyIndexes, index)
	}
	return nil
}

var invalidNameCharacters = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// deriveName keeps every fixed segment, so that /shops/:s/items/:id and /orders/:o/items/:id do not
// share a filter.
func (r *route) deriveName(host string) string {
	fixed := slices.DeleteFunc(slices.Clone(r.segments), func(s string) bool { return s == anyParameter })
	switch {
	case host != anyHost:
		fixed = slices.Insert(fixed, 0, strings.Replace(host, "*", "_", 1))
	case r.pattern == "":
		return "all"
	case len(fixed) == 0:
		return "root"
	}
	return invalidNameCharacters.ReplaceAllStringFunc(strings.Join(fixed, "."), func(s string) string { return fmt.Sprintf("%x", s) })
}

// compare orders routes from the most general to the most specific. At equal depth, a parameter is
// more general than a fixed segment.
func (r *route) compare(other *route) int {
	return cmp.Or(
		cmp.Compare(min(len(r.pattern), 1), min(len(other.pattern), 1)),
		cmp.Compare(len(r.segments), len(other.segments)),
		slices.CompareFunc(r.segments, other.segments, func(a, b string) int {
			return strings.Count(b, anyParameter) - strings.Count(a, anyParameter)
		}),
		cmp.Compare(r.query, other.query))
}

// findSibling returns the fixed segment that other has at the index of r's ID, if one path could
// belong to both.
func (r *route) findSibling(other *route) (word string, ok bool) {
	index := len(r.segments)
	if r.pattern == "" || r.query != "" || len(other.segments) <= index || other.segments[index] == anyParameter {
		return "", false
	}
	return other.segments[index], slices.EqualFunc(r.segments, other.segments[:index], func(a, b string) bool {
		return a == anyParameter || b == anyParameter || strings.EqualFold(a, b)
	})
}

// hasShapeOf reports whether r and other have a pattern, and it matches the same paths.
func (r *route) hasShapeOf(other *route) bool {
	return r.pattern != "" && other.pattern != "" && r.query == other.query && slices.EqualFunc(r.segments, other.segments, strings.EqualFold)
}

// HasRouteOf reports whether r and other have a route or alias in common, for one of their hosts.
func (r *Resource) HasRouteOf(other *Resource) bool {
	return slices.ContainsFunc(r.hosts, func(host string) bool { return slices.Contains(other.hosts, host) }) &&
		slices.ContainsFunc(r.routes, func(a route) bool {
			return slices.ContainsFunc(other.routes, func(b route) bool { return a.hasShapeOf(&b) })
		})
}

// Encloses reports whether the route of other lies below an item of r.
func (r *Resource) Encloses(other *Resource) bool {
	a, b, index := &r.routes[0], &other.routes[0], len(r.routes[0].segments)
	coversHosts := r.hosts[0] == anyHost || slices.Equal(r.hosts, other.hosts)
	return coversHosts && a.pattern != "" && a.query == "" && len(b.segments) > index && b.segments[index] == anyParameter &&
		slices.EqualFunc(a.segments, b.segments[:index], strings.EqualFold)
}

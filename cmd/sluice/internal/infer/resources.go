package infer

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/middleware"
)

const maxResources = 1000

// resource is one item of the config's resources.
type resource struct {
	// segments lead to the ID, and do not include it.
	segments            []string
	route, name         string
	aliases, except     []string
	id                  idType
	schema              string
	disablesAbsentCache bool
}

var (
	// plainWord admits only text that is safe in a route, in YAML and on a terminal.
	plainWord      = regexp.MustCompile(`^[\pL\pN_.~@+-]{1,64}$`)
	versionSegment = regexp.MustCompile(`^v\d[\w.]*$`)
	nonWordRun     = regexp.MustCompile(`\W+`)
)

// addResources adds a resource for each ID position in the tree.
func (d *Draft) addResources(root *node) {
	seenRoutes := make(map[string]bool)
	omittedCount := 0
	root.walk(nil, func(n *node, segments []string) {
		route := formatRoute(segments)
		if !n.isIDPosition || seenRoutes[strings.ToLower(route)] {
			return
		}
		seenRoutes[strings.ToLower(route)] = true
		switch {
		case len(d.resources) == maxResources || slices.ContainsFunc(segments, func(s string) bool { return s != anySegment && !plainWord.MatchString(s) }):
			omittedCount++
		case !slices.ContainsFunc(segments, func(s string) bool { return s != anySegment }):
			d.addDoubt("%s is left out: with no fixed segment, it would claim every path.", route)
		default:
			r := &resource{segments: segments, route: route, schema: n.parameter.schema}
			if r.readMatches(root) {
				d.resources = append(d.resources, r)
			} else {
				d.addDoubt("%s is left out: some of its IDs are too long or hold control characters.", route)
			}
		}
	})
	if omittedCount > 0 {
		d.addDoubt("Routes left out because they have unusual characters, or are past the first %d: %d.", maxResources, omittedCount)
	}
	d.mergeAliases()
	d.assignNames()
}

// readMatches sets the ID type and the exceptions so that r accepts every path in the tree that
// its route matches. It reports false if no ID type would.
func (r *resource) readMatches(root *node) bool {
	matches, isComplete := root.findMatches(r.segments)
	for _, match := range matches {
		if match.hasInvalidIDs {
			return false
		}
		r.id = r.id.union(match.id)
		isComplete = isComplete && !match.hasUnknownWords
		r.disablesAbsentCache = r.disablesAbsentCache || match.parameter != nil && match.parameter.wasServedAfterAbsent
		for word, child := range match.words {
			if plainWord.MatchString(word) {
				r.except = append(r.except, word)
			} else {
				r.id = r.id.union(newStringType(len(word)))
				r.disablesAbsentCache = r.disablesAbsentCache || child.wasServedAfterAbsent
			}
		}
	}
	if !isComplete {
		r.id = r.id.union(newStringType(highestMaxLength))
	}
	slices.Sort(r.except)
	r.except = slices.Compact(r.except)
	return true
}

// formatRoute names each parameter after the segment before it, and the last one "id".
func formatRoute(segments []string) string {
	var route strings.Builder
	for i, segment := range segments {
		if segment == anySegment {
			segment = fmt.Sprint(":param", i+1)
			if i > 0 && segments[i-1] != anySegment && !slices.Contains(segments[:i-1], segments[i-1]) {
				segment = ":" + nonWordRun.ReplaceAllString(segments[i-1], "_") + "_id"
			}
		}
		route.WriteString("/" + segment)
	}
	return route.String() + "/:id"
}

// mergeAliases joins resources that serve the same items into the one with the shortest route.
func (d *Draft) mergeAliases() {
	byLength := slices.Clone(d.resources)
	slices.SortStableFunc(byLength, func(a, b *resource) int { return cmp.Compare(len(a.segments), len(b.segments)) })
	var kept []*resource
	for _, r := range byLength {
		index := slices.IndexFunc(kept, r.isAliasOf)
		if index < 0 {
			kept = append(kept, r)
			continue
		}
		primary := kept[index]
		primary.aliases, primary.id = append(primary.aliases, r.route), primary.id.union(r.id)
		primary.except = slices.Compact(slices.Sorted(slices.Values(append(primary.except, r.except...))))
		primary.disablesAbsentCache = primary.disablesAbsentCache || r.disablesAbsentCache
	}
	d.resources = slices.DeleteFunc(d.resources, func(r *resource) bool { return !slices.Contains(kept, r) })
	if len(kept) < len(byLength) {
		d.addDoubt("Aliases share one set of IDs. If the same ID means another item on an alias, make that route a resource of its own.")
	}
}

// isAliasOf holds for routes that differ only in a version, and for a nested route that returns the
// same schema as a top-level one. Two nested routes are not merged, since their IDs may be numbered
// within each parent.
func (r *resource) isAliasOf(primary *resource) bool {
	own, other := removeVersions(r.segments), removeVersions(primary.segments)
	switch {
	case r.id.kind != primary.id.kind || len(own) == 0 || len(other) == 0 || own[len(own)-1] == anySegment:
		return false
	case slices.Equal(own, other):
		return true
	}
	return r.schema != "" && r.schema == primary.schema && own[len(own)-1] == other[len(other)-1] &&
		slices.Contains(own, anySegment) && !slices.Contains(other, anySegment)
}

func removeVersions(segments []string) []string {
	return slices.DeleteFunc(slices.Clone(segments), versionSegment.MatchString)
}

// assignNames names the resources whose default name, made of the route's fixed segments, is
// already used or would be changed by the gateway.
func (d *Draft) assignNames() {
	isUsed := map[string]bool{"other": true} // the gateway's name for all other paths
	for _, r := range d.resources {
		defaultName := strings.Join(slices.DeleteFunc(slices.Clone(r.segments), func(s string) bool { return s == anySegment }), ".")
		base := fmt.Sprintf("%.100s", invalidNameRun.ReplaceAllString(defaultName, "_"))
		name := base
		for number := 2; isUsed[name]; number++ {
			name = fmt.Sprint(base, "-", number)
		}
		if isUsed[name] = true; name != defaultName {
			r.name = name
		}
	}
}

var invalidNameRun = regexp.MustCompile(`[^\w.-]+`)

// listRoutes returns the routes of the resources that satisfy isIncluded, abbreviated.
func (d *Draft) listRoutes(isIncluded func(*resource) bool) string {
	var routes []string
	for _, r := range d.resources {
		if isIncluded(r) {
			routes = append(routes, r.route)
		}
	}
	return abbreviateList(routes)
}

func abbreviateList(items []string) string {
	const maxShown = 5
	if len(items) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxShown], ", "), len(items)-maxShown)
	}
	return strings.Join(items, ", ")
}

func hasStringIDs(r *resource) bool { return r.id.kind == middleware.String }

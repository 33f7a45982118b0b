package middleware

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

// routeInput is what routing reads of a request.
type routeInput struct {
	host string
	url  *url.URL
	// ginRoute is the route that gin chose, or "" if none. ginParams is nil outside gin.
	ginRoute  string
	ginParams interface{ Param(name string) string }
	// appRoutes is nil unless the request is on its way to a net/http handler.
	appRoutes interface{ classifySegment(index int) segmentKind }
}

// segmentKind is what the app's own router makes of one segment of a request's path.
type segmentKind uint8

const (
	unknownSegment segmentKind = iota
	fixedSegment
	parameterSegment
)

// target is the part of a resource that a request addresses.
type target struct {
	scope    Scope
	repeated bool // the query names the ID twice
	unclean  bool // the path had to be cleaned to match
	rawID    string
	// keyPrefix holds the leading parts of a composite key, in canonical form and each with its slash.
	keyPrefix string
}

// match is a resource to which a request belongs.
type match struct {
	target
	id          parsedID
	alternateID string
	entry       *routeEntry
	mayBeStatic bool
}

// appendMatch appends the request's match with e, if there is one.
func (e *routeEntry) appendMatch(matches []match, input *routeInput) []match {
	res := e.pipeline.Resource
	m := match{target: e.route.match(input, res.cfg.MatchPath), entry: e}
	switch {
	case m.scope == outside:
		return matches
	case m.repeated:
		m.id.fault = IDRepeated
	case m.scope < Item:
	case e.isSibling(m.rawID):
		m.scope, m.rawID = Sibling, ""
	default:
		m.readID(&res.ids, e.route, (*idParser).parse)
		// A fixed segment such as "search" can only look like a string ID or an invalid one.
		if input.appRoutes != nil && !res.cfg.MatchPath && e.route.query == "" && (res.ids.Kind == String || m.id.fault != undecided) {
			switch input.appRoutes.classifySegment(len(e.route.segments)) {
			case fixedSegment:
				m = match{scope: Sibling, unclean: m.unclean, keyPrefix: m.keyPrefix, entry: e}
			case unknownSegment:
				m.mayBeStatic = res.cfg.Except == nil && res.ids.Kind == String
			}
		}
	}
	return append(matches, m)
}

func (e *routeEntry) isSibling(segment string) bool {
	if len(e.siblings) == 0 {
		return false
	}
	stem, _ := trimFormatSuffix(segment)
	return slices.Contains(e.siblings, segment) || e.route.allowsSuffix && slices.Contains(e.siblings, stem)
}

// readID fills in m's IDs from its target.
func (m *match) readID(ids *idParser, r *route, parse func(*idParser, string) parsedID) {
	if m.scope == Item && r.query == "" {
		var idLength int
		m.id, m.alternateID, idLength = ids.parseSegment(m.rawID, parse)
		m.rawID = m.rawID[:idLength]
	} else {
		m.id = parse(ids, m.rawID)
	}
	switch {
	case len(r.keyIndexes) == 0:
	case m.keyPrefix == "":
		m.id, m.alternateID = parsedID{fault: IDMalformed}, ""
	default:
		m.id, m.alternateID = m.id.withPrefix(m.keyPrefix), parsedID{text: m.alternateID}.withPrefix(m.keyPrefix).text
	}
}

// readKeyPrefix returns target.keyPrefix for a path or pattern that matches r, or "" if a part is
// invalid. decode turns a segment into its value.
func (r *route) readKeyPrefix(path string, decode func(segment string) string) (prefix string) {
	if len(r.keyIndexes) == 0 {
		return ""
	}
	segments := strings.SplitN(strings.TrimPrefix(path, "/"), "/", len(r.segments)+1)
	for _, index := range r.keyIndexes {
		part, ok := canonicalizeKeyPart(decode(segments[index]), r.ignoresKeyCase)
		if !ok {
			return ""
		}
		prefix += part + "/"
	}
	return prefix
}

// MayBeStaticRoute reports whether the string ID could be a fixed segment of one of the app's routes,
// such as "search": the app's router cannot be asked, and the config has no Except. No layer may then
// say that the ID is absent. The first true result logs the fix.
func (v *Visit) MayBeStaticRoute() bool {
	if v.match.mayBeStatic {
		v.res.staticRouteWarning.Do(func() {
			v.res.logger.Warn("sluice: the gate is off, because this router's fixed routes cannot be told from string IDs; " +
				`list them in Except, such as []string{"search"}, or set Except to an empty slice if there are none`)
		})
	}
	return v.match.mayBeStatic
}

func (r *route) match(input *routeInput, byPath bool) target {
	switch {
	case r.pattern == "":
		return target{scope: Sibling}
	case byPath:
		return r.matchURL(input.url)
	case input.ginParams == nil:
		// Routers such as chi and echo take ".." for an ordinary segment.
		t := r.matchURL(input.url)
		if t.scope == outside && cleanPath(input.url.Path) != input.url.Path {
			t = r.matchVerbatim(input.url.EscapedPath(), input.url, true)
			t.unclean = true
		}
		return t
	case input.ginRoute == r.pattern && r.query == "" && len(r.keyIndexes) == 0:
		return target{scope: Item, rawID: input.ginParams.Param(r.parameter)}
	}
	t := r.matchGinRoute(input.ginRoute, input.url)
	if t.scope >= Item && r.query == "" {
		t.rawID = input.ginParams.Param(t.rawID)
	}
	if t.scope != outside {
		t.keyPrefix = r.readKeyPrefix(input.ginRoute, func(segment string) string { return input.ginParams.Param(segment[1:]) })
	}
	return t
}

// matchGinRoute compares r with one of gin's route patterns. For an ID in the path, the result's
// rawID is the name of its parameter.
func (r *route) matchGinRoute(pattern string, u *url.URL) target {
	rest, ok := r.trimCollection(pattern, func(expected, actual string) bool {
		return expected == actual || expected == anyParameter && strings.HasPrefix(actual, ":")
	})
	if !ok || pattern == "" {
		return target{}
	}
	t := r.classifyRest(rest, u)
	if t.scope >= Item && r.query == "" {
		if t.rawID, ok = strings.CutPrefix(t.rawID, ":"); !ok {
			return target{scope: Sibling}
		}
	}
	return t
}

// matchURL reads the path as the servers behind a proxy may: some keep %2F inside a segment and
// others split on it, and many ignore letter case.
func (r *route) matchURL(u *url.URL) target {
	if u.RawPath != "" {
		if t := r.matchPath(u.RawPath, u, true); t.scope != outside {
			return t
		}
	}
	t := r.matchPath(u.Path, u, false)
	t.unclean = t.unclean || u.RawPath != ""
	return t
}

func (r *route) matchPath(original string, u *url.URL, isEscaped bool) target {
	cleaned := cleanPath(original)
	t := r.matchVerbatim(cleaned, u, isEscaped)
	t.unclean = cleaned != original
	return t
}

func (r *route) matchVerbatim(path string, u *url.URL, isEscaped bool) target {
	rest, ok := r.trimCollection(path, func(expected, actual string) bool {
		return expected == anyParameter || strings.EqualFold(expected, decodeSegment(actual, isEscaped))
	})
	if !ok {
		return target{}
	}
	t := r.classifyRest(rest, u)
	t.rawID = decodeSegment(t.rawID, isEscaped && r.query == "")
	if t.scope != outside {
		t.keyPrefix = r.readKeyPrefix(path, func(segment string) string { return decodeSegment(segment, isEscaped) })
	}
	return t
}

func decodeSegment(segment string, isEscaped bool) string {
	if isEscaped {
		if decoded, err := url.PathUnescape(segment); err == nil {
			return decoded
		}
	}
	return segment
}

// cleanPath removes empty and dot segments. It keeps a clean path's trailing slash, which is the
// usual form in some frameworks.
func cleanPath(p string) string {
	if !strings.Contains(p, "//") && !strings.Contains(p, "/.") {
		return p
	}
	if cleaned := path.Clean("/" + p); cleaned == "/" || p != cleaned+"/" {
		return cleaned
	}
	return p
}

// trimCollection returns what follows the collection's segments in p, with no leading slash.
func (r *route) trimCollection(p string, segmentsMatch func(expected, actual string) bool) (string, bool) {
	rest := strings.TrimPrefix(p, "/")
	for i, expected := range r.segments {
		var actual string
		if actual, rest, _ = strings.Cut(rest, "/"); actual != "" && segmentsMatch(expected, actual) {
			continue
		}
		// The collection itself may have a format suffix, as in /shops.json.
		stem, found := trimFormatSuffix(actual)
		return "", found && r.allowsSuffix && rest == "" && i == len(r.segments)-1 && segmentsMatch(expected, stem)
	}
	return rest, true
}

// classifyRest classifies the part of a path that follows the collection.
func (r *route) classifyRest(rest string, u *url.URL) target {
	switch segment, below, _ := strings.Cut(rest, "/"); {
	case r.query != "" && rest == "":
		return r.matchQuery(u.RawQuery)
	case r.query != "":
		return target{}
	case rest == "":
		return target{scope: Collection}
	case below != "":
		return target{scope: Below, rawID: segment}
	default:
		return target{scope: Item, rawID: segment}
	}
}

// matchQuery reads pairs as url.ParseQuery does, without building its map. A pair that Go would
// drop keeps its raw text: another server might read it.
func (r *route) matchQuery(query string) target {
	t := target{scope: Collection}
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		if key, err := url.QueryUnescape(key); err != nil || key != r.query {
			continue
		}
		if t.scope != Collection {
			return target{scope: Item, repeated: true}
		}
		if decoded, err := url.QueryUnescape(value); err == nil {
			value = decoded
		}
		t = target{scope: Item, rawID: value}
	}
	return t
}

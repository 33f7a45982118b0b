package middleware

import (
	"net/url"
	"strings"
)

// getItemID returns the canonical ID without the leading parts of a composite key.
func (v *Visit) getItemID() string { return strings.TrimPrefix(v.ID(), v.match.keyPrefix) }

// CanonicalPath returns the request's decoded path with the ID, if it is there, in canonical form:
// /shops/7/reviews/007 for /shops/007/reviews/007. It allocates only if the ID has another form.
func (v *Visit) CanonicalPath() string {
	id := v.getItemID()
	path, route := v.Request().URL.Path, v.match.entry.route
	if id == "" || id == v.RawID() || route.query != "" {
		return path
	}
	segments, index := strings.Split(cleanPath(path), "/"), len(route.segments)+1
	if index >= len(segments) || !strings.HasPrefix(segments[index], v.RawID()) { // an escaped slash moved the segments
		return path
	}
	segments[index] = id + segments[index][len(v.RawID()):]
	return strings.Join(segments, "/")
}

// CanonicalQuery is CanonicalPath for the raw query.
func (v *Visit) CanonicalQuery() string {
	id := v.getItemID()
	query, name := v.Request().URL.RawQuery, v.match.entry.route.query
	if id == "" || id == v.RawID() || name == "" {
		return query
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		if v.match.entry.route.matchQuery(pair).scope == Item {
			pairs[i] = url.QueryEscape(name) + "=" + url.QueryEscape(id)
		}
	}
	return strings.Join(pairs, "&")
}

package middleware

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// Pipeline is a resource with its layers, in the order in which they run.
type Pipeline struct {
	Resource *Resource
	Layers   []Layer
}

// pipeline is a Pipeline with the layer, if any, that is a LocationObserver.
type pipeline struct {
	Pipeline
	observer LocationObserver
}

// routeEntry is one route of a resource, for one of its hosts.
type routeEntry struct {
	pipeline *pipeline
	route    *route
	host     string
	// siblings are the segments at the index of the ID that are not IDs: Config.Except, and the fixed
	// segments that other routes have there, such as "featured" in /shops/featured/:id.
	siblings []string
}

// Router finds the resources of a request, in time that depends on the path's length and not on the
// number of resources, and runs their layers from the most general resource to the most specific.
type Router struct {
	entries []*routeEntry // from the most general to the most specific, and then the fallbacks
	anyHost routeNode
	byHost  map[string]*routeNode // a wildcard's key starts with its dot

	observesLocations bool
	hasPathRoutes     bool        // some resource ignores the route that gin chose
	checkedGinRoutes  atomic.Bool // CheckGinRoutes has run, or cannot
	httpErr           error       // why the router cannot serve net/http
}

// NewRouter returns a router over pipelines. sluice.NewApp builds one; call it only to assemble
// layers by hand.
func NewRouter(pipelines ...Pipeline) *Router {
	r := &Router{byHost: make(map[string]*routeNode)}
	for _, given := range pipelines {
		p, res := &pipeline{Pipeline: Pipeline{given.Resource, slices.Clone(given.Layers)}}, given.Resource
		for _, layer := range p.Layers {
			if observer, ok := layer.(LocationObserver); ok {
				p.observer, r.observesLocations = observer, true
			}
		}
		r.httpErr, r.hasPathRoutes = cmp.Or(r.httpErr, checkHTTPCallbacks(given)), r.hasPathRoutes || res.cfg.MatchPath
		for i := range res.routes {
			for _, host := range res.hosts {
				r.entries = append(r.entries, &routeEntry{p, &res.routes[i], host, slices.Clone(res.cfg.Except)})
			}
		}
	}
	slices.SortStableFunc(r.entries, (*routeEntry).compare)
	for i, e := range r.entries {
		for _, other := range r.entries {
			if word, ok := e.route.findSibling(other.route); ok && (e.host == other.host || e.host == anyHost || other.host == anyHost) {
				e.siblings = append(e.siblings, word)
			}
		}
		root := &r.anyHost
		if key := strings.TrimPrefix(e.host, "*"); key != anyHost {
			root = cmp.Or(r.byHost[key], new(routeNode))
			r.byHost[key] = root
		}
		root.insert(e.route.segments, i)
	}
	return r
}

func (e *routeEntry) compare(other *routeEntry) int {
	if e.isFallback() != other.isFallback() {
		if e.isFallback() {
			return 1
		}
		return -1
	}
	return cmp.Or(e.route.compare(other.route), cmp.Compare(rankHost(e.host), rankHost(other.host)))
}

func (e *routeEntry) isFallback() bool { return e.pipeline.Resource.cfg.Fallback }

// Serve runs x through the resources that its URL's path belongs to, and then calls the origin. It
// returns false, and does nothing, if no layer needs to see the request. It panics as WrapHandler does.
func (r *Router) Serve(x *Exchange) (served bool) {
	if r.httpErr != nil {
		panic(r.httpErr)
	}
	var buffer [4]match
	matches := r.findMatches(&routeInput{host: x.Request.Host, url: x.Request.URL}, buffer[:0])
	if served = r.isNeeded(matches, x.Request.Method); served {
		x.run(r, matches)
	}
	return served
}

// isNeeded also holds for a write outside every resource, whose Location may name an item of one.
func (r *Router) isNeeded(matches []match, method string) bool {
	return len(matches) > 0 || r.observesLocations && isWriteMethod(method)
}

// findMatches appends the resources of a request to matches.
func (r *Router) findMatches(input *routeInput, matches []match) []match {
	if len(r.entries) == 1 && len(r.byHost) == 0 {
		return r.entries[0].appendMatch(matches, input)
	}
	var buffer [8]int
	indexes := buffer[:0]
	r.visitRoots(input.host, func(root *routeNode) {
		if input.ginParams != nil {
			indexes = root.collect(input.ginRoute, false, indexes)
		}
		if input.ginParams == nil || r.hasPathRoutes {
			cleaned := cleanPath(input.url.Path)
			if indexes = root.collect(cleaned, false, indexes); cleaned != input.url.Path {
				indexes = root.collect(input.url.EscapedPath(), true, indexes)
			}
			if input.url.RawPath != "" {
				indexes = root.collect(cleanPath(input.url.RawPath), true, indexes)
			}
		}
	})
	slices.Sort(indexes)
	for _, i := range slices.Compact(indexes) {
		e, earlierCount := r.entries[i], len(matches)
		if e.isFallback() && earlierCount > 0 {
			break
		}
		if matches = e.appendMatch(matches, input); earlierCount > 0 && len(matches) > earlierCount {
			// e replaces a more general alias of its resource, and the same route for a more general host.
			matches = slices.DeleteFunc(matches, func(m match) bool {
				return m.entry != e && (m.entry.pipeline == e.pipeline || m.entry.route.hasShapeOf(e.route))
			})
		}
	}
	return matches
}

// visitRoots calls visit for the trie of each host pattern that matches host.
func (r *Router) visitRoots(host string, visit func(*routeNode)) {
	visit(&r.anyHost)
	if len(r.byHost) == 0 {
		return
	}
	host = normalizeHost(host)
	for i := max(len(host)-maxHostLen, 0); i < len(host); i++ {
		if i == 0 || host[i] == '.' {
			if root := r.byHost[host[i:]]; root != nil {
				visit(root)
			}
		}
	}
}

// findByLocation returns the resources that u may name. An origin behind a proxy may put its own
// host in u, so the request's host counts too.
func (r *Router) findByLocation(u *url.URL, requestHost string) (pipelines []*pipeline) {
	for _, host := range [...]string{requestHost, u.Host} {
		r.visitRoots(host, func(root *routeNode) {
			for suffix := range listPathSuffixes(u) {
				for _, i := range root.collect(cleanPath(suffix), true, nil) {
					if p := r.entries[i].pipeline; !slices.Contains(pipelines, p) {
						pipelines = append(pipelines, p)
					}
				}
			}
		})
	}
	return pipelines
}

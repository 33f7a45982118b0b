package middleware

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/recorder"
)

// LocationObserver is a layer that must know when a write to some other path names one of its
// resource's items, as POST /signup may name /users/7 in its Location.
type LocationObserver interface {
	// ObserveLocation receives the readings of the canonical ID. The response waits until it returns.
	ObserveLocation(ctx context.Context, ids []string)
}

// ResponseLocations yields the URLs in the response's Location and Content-Location, if its status
// says that the request was carried out. A 301, 307 or 308 only asks for it to be sent elsewhere.
func (v *Visit) ResponseLocations() iter.Seq[*url.URL] { return v.exchange.parseLocations() }

func (x *Exchange) parseLocations() iter.Seq[*url.URL] {
	return func(yield func(*url.URL) bool) {
		if status := x.Response.Status(); status/100 != 2 && status != http.StatusFound && status != http.StatusSeeOther {
			return
		}
		for _, name := range [...]string{"Location", "Content-Location"} {
			if text := x.Response.Header().Get(name); text != "" {
				if u, err := x.Request.URL.Parse(text); err == nil && !yield(u) {
					return
				}
			}
		}
	}
}

// Locate returns the part of the resource that u names, or zero if u is outside it. For an Item it
// also returns the canonical ID, in each of its readings. The collection may sit under a further
// prefix, as it does behind a proxy.
func (r *Resource) Locate(u *url.URL) (scope Scope, ids []string) {
	for suffix := range listPathSuffixes(u) {
		for i := range r.routes {
			m := match{target: r.routes[i].matchPath(suffix, u, true)}
			if m.scope != Item {
				scope = max(scope, m.scope)
				continue
			}
			if m.readID(&r.ids, &r.routes[i], (*idParser).canonical); m.id.fault == undecided && !slices.Contains(r.cfg.Except, m.rawID) {
				return Item, slices.DeleteFunc([]string{m.id.text, m.alternateID}, func(id string) bool { return id == "" })
			}
			scope = max(scope, Sibling)
		}
	}
	return scope, nil
}

// maxPrefixSegments bounds the prefix that a proxy may have added to a Location.
const maxPrefixSegments = 16

// listPathSuffixes yields u's escaped path, and then that path without each leading segment in turn.
func listPathSuffixes(u *url.URL) iter.Seq[string] {
	return func(yield func(string) bool) {
		path := "/" + strings.TrimPrefix(u.EscapedPath(), "/")
		for range maxPrefixSegments + 1 {
			next := strings.IndexByte(path[1:], '/')
			if !yield(path) || next < 0 {
				return
			}
			path = path[1+next:]
		}
	}
}

// locationWatcher holds the response to a write until the resources that it names have been told.
// It skips the resources to which the request belongs: their own layers read the response.
type locationWatcher struct {
	exchange *Exchange
	hold     recorder.Hold
	done     bool
}

func (w *locationWatcher) BeforeEarlySend(recorder.Cause) (allow bool) {
	if x := w.exchange; !w.done {
		w.done = true
		for u := range x.parseLocations() {
			for _, p := range x.router.findByLocation(u, x.Request.Host) {
				isMatched := slices.ContainsFunc(x.matches, func(m match) bool { return m.entry.pipeline == p })
				if _, ids := p.Resource.Locate(u); ids != nil && !isMatched && p.observer != nil {
					p.observer.ObserveLocation(x.Request.Context(), ids)
				}
			}
		}
	}
	return true
}

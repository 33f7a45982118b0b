package negcache

import (
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/missbudget"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
	"github.com/sluice/sluice/negcache/internal/httpcache"
)

// lookup is one request's search of the first level. A hit needs nothing else, and does not allocate.
type lookup struct {
	*Cache
	visit      *middleware.Visit
	verifier   Verifier
	class      class
	directives httpcache.Directives
	identity   clientIdentity
}

func (c *Cache) serveRequest(v *middleware.Visit, verifier Verifier) {
	l := lookup{Cache: c, visit: v, verifier: verifier, class: classifyRequest(v.Request())}
	if c.cfg.HonorNoCache {
		l.directives = httpcache.ParseDirectives(v.Request().Header)
	}
	if l.class == bypass || l.directives.NoStore || v.ID() == "" || !v.PathIsClean() {
		v.Next()
		return
	}
	var buffer [256]byte
	if l.class == ranged {
		e, age := l.findUsableEntry(c.keys.appendSharedKey(buffer[:0], v, get))
		if e != nil && !e.Absent() && e.Value.Status == http.StatusOK && !c.cfg.Shadow {
			l.serveHit(e, age)
			return
		}
		l.class = special
	}
	key := c.keys.appendSharedKey(buffer[:0], v, l.class)
	switch e, age := l.findUsableEntry(key); {
	case c.cfg.Shadow:
		l.runLoad(key, e != nil && e.Absent())
	case e != nil:
		l.serveHit(e, age)
	case l.directives.OnlyIfCached:
		v.Reject(middleware.CacheNotStored, 0, false)
	default:
		l.runLoad(key, false)
	}
}

// findUsableEntry returns the entry that satisfies the request with no load, and its age.
func (l *lookup) findUsableEntry(key []byte) (*entry, time.Duration) {
	e, age := l.findEntry(key)
	if e == nil && l.class == head {
		e, age = l.findGetEntry(key)
	}
	if e == nil || l.directives.OverridesFreshness() && !l.directives.AcceptsEntry(e, age) {
		return nil, 0
	}
	if v := l.visit; e.Absent() && !l.directives.OnlyIfCached && l.core.IsRevalidationDue(e, age, l.verifier, v.Scope() != middleware.Item, v.Now()) {
		if caller := l.newCaller(); caller.CanPay(v.Now()) {
			return nil, 0
		}
	}
	return e, age
}

// findGetEntry is findEntry for the GET request that corresponds to a HEAD request's key.
func (l *lookup) findGetEntry(key []byte) (*entry, time.Duration) {
	key[0] = byte(get)
	e, age := l.findEntry(key)
	key[0] = byte(head)
	return e, age
}

// findEntry searches the entries shared by anonymous requests, then those shared by requests with
// credentials, and then the client's private ones.
func (l *lookup) findEntry(key []byte) (e *entry, age time.Duration) {
	v := l.visit
	if l.hasShared[anonymous].Load() {
		// An anonymous 404, 401 or redirect says nothing about what a signed-in user may see.
		if e, age = l.readKey(key); e != nil && (!e.Absent() && e.Value.Status < 300 || l.identity.getAudience(v) == anonymous) {
			return e, age
		}
	}
	if l.hasShared[authenticated].Load() {
		if e, age = l.readKey(appendAudience(key, authenticated)); e != nil {
			return e, age
		}
	}
	if audience := l.identity.getAudience(v); !l.isSharedByDefault(audience) {
		return l.readKey(l.keys.appendOwner(appendAudience(key, audience), v, &l.identity))
	}
	return nil, 0
}

func (l *lookup) readKey(key []byte) (*entry, time.Duration) {
	if l.directives.OverridesFreshness() {
		return l.core.FindRetained(key, l.visit.Request().Header, l.visit.Now())
	}
	return l.core.FindServable(key, l.visit.Request().Header, l.visit.Now())
}

func (l *lookup) newCaller() cache.Caller {
	v := l.visit
	caller := cache.Caller{Verifier: l.verifier, Client: missbudget.NoClient, IsPrepaid: v.HasMissPermit}
	if !v.Exempt {
		caller.Client = missbudget.IdentifyClient(v.User(), v.Client())
	}
	return caller
}

func (l *lookup) serveHit(e *entry, age time.Duration) {
	v := l.visit
	// A private 404 may be an authorization failure, and a path below the item may name another row.
	if l.core.RecordHit(e, age) && e.IsShared() && (e.Absent() || e.Value.Status < 300) && v.Scope() == middleware.Item && v.AlternateID() == "" {
		l.core.StartAudit(e, v.ID(), l.verifier)
	}
	if age < e.GetLifetime() {
		l.serveEntry(e, age, middleware.CacheHit, httpcache.StatusHit)
	} else {
		l.serveEntry(e, age, middleware.CacheStale, httpcache.StatusStaleHit)
	}
}

// serveEntry ends the request with a stored response.
func (l *lookup) serveEntry(e *entry, age time.Duration, outcome middleware.Outcome, status httpcache.CacheStatus) {
	e.Value.CopyHeader(l.visit.Response().Header(), age, status)
	if e.Absent() {
		outcome = middleware.CacheAbsent
	}
	l.visit.Answer(outcome)
	l.writeEntry(e)
}

// writeEntry sends e's status and body, or the 304 or the range that the request calls for. The
// response must already have its header.
func (l *lookup) writeEntry(e *entry) {
	w, request, r := l.visit.Response(), l.visit.Request(), e.Value
	e.Pin()
	defer e.Unpin()
	switch {
	case !e.Absent() && r.IsNotModified(request.Header):
		httpcache.WriteNotModified(w)
	case l.class == ranged && r.ServeRange(w, request.Header):
	case l.class == head || len(r.Body) == 0:
		r.DescribeBody(w.Header())
		w.WriteHeader(r.Status)
	default:
		w.WriteHeader(r.Status)
		_, _ = w.Write(r.Body) // the client may have disconnected
		return
	}
	w.WriteHeaderNow()
}

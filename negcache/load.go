package negcache

import (
	"context"
	"errors"
	"maps"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/recorder"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
	"github.com/sluice/sluice/negcache/internal/httpcache"
)

// A response that has not ended streamTimeout after its first flush counts as a stream, and its waiters
// are detached. A flush alone does not mean a stream, because proxies flush every chunked body.
const streamTimeout = 250 * time.Millisecond

// A load whose header maps have more than maxPooledNames names is not returned to the pool.
const maxPooledNames = 64

type query = cache.Query[*httpcache.Response]

// load is the state of a request that the first level could not serve.
type load struct {
	lookup
	query      query
	batch      [1]*query
	caller     cache.Caller
	audience   audience
	isShadowed bool   // shadow mode passes it, but a cached 404 would have stopped it
	getEntry   *entry // for a HEAD request, the GET entry that its response may show to be outdated

	requestHeader http.Header // as it arrived, because later handlers may change the request's own
	headerBefore  http.Header // the response's, as earlier middleware left it
	requestTime   time.Time
	hold          recorder.Hold
	streamTimer   *time.Timer
	hasExecuted   bool   // the rest of the chain has run
	validating    *entry // the entry whose validators the origin received, or nil
	isValidated   bool   // the origin confirmed that entry with a 304

	response *httpcache.Response // nil until the header is final, and if policy forbids storing it
	policy   httpcache.Policy
}

// loadPool saves the two maps of a load. Most requests that reach an app take this path.
var loadPool = sync.Pool{New: func() any { return &load{requestHeader: make(http.Header), headerBefore: make(http.Header)} }}

// runLoad serves the request from Redis, from another request's load or from the origin.
func (l *lookup) runLoad(key []byte, isShadowed bool) {
	load, _ := loadPool.Get().(*load)
	load.lookup, load.isShadowed = *l, isShadowed
	load.prepareQuery(key)
	load.resolveQuery()
	load.releaseToPool()
}

func (l *load) prepareQuery(key []byte) {
	v := l.visit
	l.audience, l.caller = l.identity.getAudience(v), l.newCaller()
	if l.class == head && l.directives.IsStricter() {
		l.getEntry, _ = l.findGetEntry(key)
	}
	maps.Copy(l.requestHeader, v.Request().Header.Map())
	l.query = query{
		ID: v.CacheTag(), IsNested: v.Scope() != middleware.Item, Header: l.requestHeader, Caller: &l.caller, IsPrivateOnly: !l.hasShared[l.audience].Load(),
		SkipsRedis: v.AlternateID() != "", IsExclusive: l.class == special, IgnoresStored: l.directives.IsStricter() || l.cfg.Shadow, StaleIfError: l.directives.StaleIfError,
	}
	if l.cfg.Shadow {
		l.query.StaleIfError = 0
	}
	key = appendAudience(key, l.audience)
	if l.isSharedByDefault(l.audience) {
		l.query.SharedKey = string(key)
	} else {
		l.query.PrivateKey = string(l.keys.appendOwner(key, v, &l.identity))
		l.query.SharedKey = l.query.PrivateKey[:len(key)]
	}
}

// releaseToPool does nothing if a stream's timer may still call l.
func (l *load) releaseToPool() {
	if l.streamTimer != nil || max(len(l.requestHeader), len(l.headerBefore)) > maxPooledNames {
		return
	}
	clear(l.requestHeader)
	clear(l.headerBefore)
	*l = load{requestHeader: l.requestHeader, headerBefore: l.headerBefore}
	loadPool.Put(l)
}

func (l *load) resolveQuery() {
	v, q := l.visit, &l.query
	defer l.hold.Discard()
	l.batch[0] = q
	l.core.Resolve(v.Request().Context(), v.Waits(), l.batch[:], func([]*query) { l.executeChain() })

	switch {
	case l.hasExecuted && (q.Source == cache.Loaded || !l.hold.IsHeld()):
		l.sendResponse()
	case errors.Is(q.Err, context.Canceled): // the client disconnected while it waited
		v.Answer(middleware.CacheCoalesced)
		v.Response().WriteHeader(http.StatusServiceUnavailable)
	case q.Entry == nil:
		v.Reject(middleware.CacheUnsure, time.Second, false)
	default:
		l.sendResolvedEntry()
	}
}

// sendResolvedEntry serves the query's entry, in place of any failed response of its own load.
func (l *load) sendResolvedEntry() {
	q, outcome, status := &l.query, middleware.CacheHit, httpcache.StatusHit
	switch q.Source {
	case cache.Coalesced:
		outcome, status = middleware.CacheCoalesced, httpcache.StatusCollapsed
	case cache.Stale:
		outcome, status = middleware.CacheStale, httpcache.StatusStaleHit
		if q.HasAwaitedFailure() {
			status = httpcache.StatusStale
		}
	}
	if l.hasExecuted {
		status = l.selectForwardStatus().WithOriginStatus(l.visit.Status())
		l.hold.Discard()
		header := l.visit.Response().Header()
		clear(header)
		maps.Copy(header, l.headerBefore)
	}
	l.serveEntry(q.Entry, l.core.GetAge(q.Entry), outcome, status)
}

// executeChain runs the rest of the chain and sets the query's Result.
func (l *load) executeChain() {
	v := l.visit
	if preconditions := l.buildPreconditions(); preconditions != nil {
		defer v.Request().OverrideHeaders(preconditions)()
	}
	ctx := v.Request().Context()
	maps.Copy(l.headerBefore, v.Response().Header())
	l.hasExecuted, l.requestTime, l.hold.Budget = true, l.cfg.Resource.Now(), l.bufferBudget
	l.hold.Start(v.Response(), l.cfg.MaxBody, l)
	defer func() {
		if l.streamTimer != nil {
			l.streamTimer.Stop()
		}
	}()
	if l.isShadowed {
		v.Reject(middleware.CacheAbsent, 0, true)
	} else {
		v.Next()
	}
	if l.isValidated = l.isValidationResponse() && l.hold.IsHeld(); l.isValidated {
		l.policy.Forbidden = !l.validating.Value.MergeNotModified(l.headerBefore, v.Response().Header())
	}
	l.snapshotHeader()
	result := &l.query.Result
	switch err := ctx.Err(); {
	case errors.Is(err, context.Canceled): // the handler may have stopped anywhere
		result.Verdict = cache.Interrupted
	case err != nil || v.Status() >= http.StatusInternalServerError && !l.isCacheableError():
		result.Verdict = cache.Failed
	default:
		result.Exists = v.Outcome() == middleware.OriginFound && v.Status() < http.StatusBadRequest
		result.IsThrottled = v.Status() == http.StatusTooManyRequests
		result.Verdict = l.classifyResponse()
		l.compareWithStored(ctx)
	}
}

// buildPreconditions returns the headers that replace the client's preconditions, or nil to keep those.
func (l *load) buildPreconditions() http.Header {
	if l.ttls.present == 0 || l.class == special || l.cfg.Shadow {
		return nil
	}
	if previous := l.query.GetPrevious(); previous != nil && !previous.Absent() && previous.Value.HasValidator() {
		l.validating = previous
		return httpcache.BuildPreconditions(previous.Value)
	}
	// A 304 would fill nothing, so the cache requests the body and sends the 304 itself.
	if h := l.requestHeader; l.query.IsLikelyCacheable() && (h["If-None-Match"] != nil || h["If-Modified-Since"] != nil) {
		return httpcache.BuildPreconditions(nil)
	}
	return nil
}

// isValidationResponse reports whether the origin sent a 304 that is meant for the cache, not the client.
func (l *load) isValidationResponse() bool {
	return l.validating != nil && l.visit.Status() == http.StatusNotModified
}

// compareWithStored handles a response that contradicts an entry other than the one that it replaces.
func (l *load) compareWithStored(ctx context.Context) {
	result := &l.query.Result
	if l.isShadowed && result.Exists {
		l.core.RecordMismatch()
	}
	if e := l.getEntry; e != nil && result.Verdict == cache.Found && l.response.Status == http.StatusOK && e.Value.IsOutdatedBy(l.response) {
		_ = l.log.Changed(ctx, l.query.ID) // the ID is canonical, and a closed log leaves nothing to invalidate
	}
}

// BeforeEarlySend implements recorder.Listener.
func (l *load) BeforeEarlySend(cause recorder.Cause) (allow bool) {
	isError := l.visit.Status() >= http.StatusInternalServerError
	if cause == recorder.Flush && (l.isValidationResponse() || isError && l.core.FindFallback(&l.query) != nil) {
		return false
	}
	l.snapshotHeader()
	l.appendCacheStatus(l.selectForwardStatus())
	mediaType, _, _ := mime.ParseMediaType(l.visit.Response().Header().Get("Content-Type"))
	switch {
	case isError && !l.isCacheableError():
	case cause != recorder.Flush || strings.HasSuffix(mediaType, "-stream") && mediaType != "application/octet-stream":
		l.policy.Forbidden = true
		l.core.Detach(&l.query)
	default:
		l.hold.KeepRecording(true)
		l.streamTimer = time.AfterFunc(streamTimeout, func() {
			l.hold.KeepRecording(false)
			l.core.Detach(&l.query)
		})
	}
	return true
}

// selectForwardStatus returns why the request went to the origin.
func (l *load) selectForwardStatus() httpcache.CacheStatus {
	switch previous := l.query.GetPrevious(); {
	case previous == nil:
		return httpcache.StatusMiss
	case l.directives.IsStricter() && l.core.GetAge(previous) < previous.GetLifetime():
		return httpcache.StatusRequest
	}
	return httpcache.StatusStale
}

func (l *load) appendCacheStatus(status httpcache.CacheStatus) {
	if l.ttls.present > 0 && !l.cfg.Shadow && !l.visit.Outcome().Rejects() {
		status.AppendTo(l.visit.Response().Header())
	}
}

// sendResponse gives the client the response of its own load.
func (l *load) sendResponse() {
	w, status := l.visit.Response(), l.selectForwardStatus()
	switch {
	case !l.hold.IsHeld():
	case l.isValidated:
		l.hold.Discard()
		l.appendCacheStatus(status.WithOriginStatus(http.StatusNotModified))
		l.writeEntry(l.validating)
	case l.query.Result.Verdict == cache.Found && l.class != special && !l.cfg.Shadow && l.response.IsNotModified(l.requestHeader):
		l.hold.Discard()
		l.appendCacheStatus(status.WithOriginStatus(l.response.Status))
		httpcache.WriteNotModified(w)
		w.WriteHeaderNow()
	default:
		l.appendCacheStatus(status)
	}
	l.hold.Finish()
}

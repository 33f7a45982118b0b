package negcache

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
	"github.com/sluice/sluice/negcache/internal/httpcache"
)

// validatorRetention is how long memory keeps an expired response that a 304 could renew.
const validatorRetention = time.Hour

// snapshotHeader sets l.policy and l.response before middleware further out, such as gzip, can change
// the header.
func (l *load) snapshotHeader() {
	if l.response != nil || l.policy.Forbidden {
		return
	}
	v, header, status := l.visit, l.visit.Response().Header(), l.visit.Status()
	if l.isValidated {
		status = l.validating.Value.Status
	}
	// Most responses are one client's success, and not worth parsing or copying.
	isPrivate := !l.isSharedByDefault(l.audience) && v.Outcome() == middleware.OriginFound && status == http.StatusOK
	if !isPrivate || httpcache.MayBePublic(header) {
		l.policy = httpcache.ParsePolicy(l.requestHeader, header, status, l.requestTime, l.cfg.Resource.Now())
	}
	if isPrivate && !l.policy.Public && !l.policy.Forbidden && l.cfg.Public && l.ttls.present > 0 {
		l.sharingWarning.Do(func() {
			l.cfg.Resource.Logger().Warn("sluice: responses to requests with credentials are not cached; if they are the same for every caller, " +
				"send Cache-Control: public, or set Cache.ShareAuthenticated (cache.share_authenticated in the gateway)")
		})
	}
	l.policy.Forbidden = l.policy.Forbidden || isPrivate && !l.policy.Public || slices.ContainsFunc(l.policy.Vary, l.isRewritten)
	if l.policy.Forbidden {
		return
	}
	if _, hasDate := header["Date"]; !hasDate { // or the server would give each hit a new one
		header.Set("Date", l.cfg.Resource.Now().UTC().Format(http.TimeFormat))
	}
	l.response = httpcache.NewResponse(status, l.headerBefore, header)
}

// isRewritten reports whether a later handler set a request header, for example to the user that it
// found in a cookie. A lookup runs too early to know that value.
func (l *load) isRewritten(name string) bool {
	current := l.visit.Request().Header.Values(name)
	return len(current) > 0 && !slices.Equal(current, l.requestHeader[name])
}

// isCacheableError reports whether a 5xx response is to be cached instead of counting as a failed load.
func (l *load) isCacheableError() bool {
	return l.cfg.TTL == OriginTTL && l.policy.HasLifetime && l.policy.Lifetime > 0 && !l.policy.NoCache && l.core.FindFallback(&l.query) == nil
}

// isStorableResponse reports whether the origin sent a response, other than an absent one, whose status
// the cache stores.
func (l *load) isStorableResponse() bool {
	v, status := l.visit, l.response.Status
	// A handler that wrote nothing may have left the response to middleware further out.
	isUnwritten := !v.Response().Written() && v.Status() == http.StatusOK && l.class != head
	if !v.Outcome().ReachedOrigin() || v.Outcome() == middleware.OriginAbsent || v.ReportedError() || isUnwritten {
		return false
	}
	return status == http.StatusOK || status == http.StatusNonAuthoritativeInfo || status == http.StatusNoContent ||
		l.cfg.TTL == OriginTTL && l.policy.HasLifetime && httpcache.IsStorableStatus(status)
}

// classifyResponse returns the load's verdict. For Found and Absent, it sets the rest of the query's Result.
func (l *load) classifyResponse() cache.Verdict {
	v, result := l.visit, &l.query.Result
	if l.policy.Forbidden || v.Delegated() {
		return cache.Unshareable
	}
	body, isComplete := l.readBody()
	isShared, verdict := l.isSharedByDefault(l.audience) || l.policy.Public, cache.Found
	switch {
	case !isComplete:
		return cache.Unshareable
	case v.Outcome() == middleware.OriginAbsent && httpcache.IsStorableStatus(v.Status()) && (!v.ReportedError() || len(body) > 0):
		verdict = cache.Absent
		l.setAbsentTTL()
	case !l.isStorableResponse():
		return cache.Inconclusive
	case !isShared || l.class == special:
		return cache.Unshareable
	default:
		l.setPresentTTL()
	}
	l.applyFreshness()
	if verdict == cache.Absent && isShared && result.TTL > 0 && l.hasRow() {
		return cache.Unshareable // the 404 may come from a router during a deployment
	}
	if l.response.Body = body; !l.isValidated {
		l.response.Body = bytes.Clone(body) // the recorder reuses its buffer
	}
	result.Value, result.Size, result.Shared, result.Vary = l.response, l.response.EstimateSize(), isShared, l.policy.Vary
	if isShared && !l.hasShared[l.audience].Load() {
		l.hasShared[l.audience].Store(true)
	}
	return verdict
}

func (l *load) readBody() (body []byte, isComplete bool) {
	if l.isValidated {
		return l.validating.Value.Body, true
	}
	body, isComplete = l.hold.Body()
	isStream := l.streamTimer != nil && !l.streamTimer.Stop()
	return body, isComplete && !isStream && (l.class == head || l.response.HasDeclaredLength(body))
}

// hasRow reports whether the request names an item that a lookup finds, under either reading of its ID.
func (l *load) hasRow() bool {
	v := l.visit
	return v.Scope() == middleware.Item &&
		(l.core.HasRow(v.Waits(), &l.query, v.ID()) || v.AlternateID() != "" && l.core.HasRow(v.Waits(), &l.query, v.AlternateID()))
}

func (l *load) setAbsentTTL() {
	result := &l.query.Result
	switch {
	case l.visit.AbsentTTL > 0:
		result.TTL, result.HasFixedTTL = l.visit.AbsentTTL, true
	case l.cfg.AbsentTTL == 0 && l.cfg.TTL == OriginTTL && l.policy.HasLifetime:
		result.TTL, result.HasFixedTTL = OriginTTL, true
	default:
		result.TTL, result.HasFixedTTL = l.ttls.absent, l.cfg.AbsentTTL != 0
	}
}

func (l *load) setPresentTTL() {
	result, policy := &l.query.Result, &l.policy
	if l.ttls.present == 0 {
		return
	}
	if l.ttls.present != OriginTTL || policy.HasLifetime {
		result.TTL = l.ttls.present
	}
	if l.response.HasValidator() {
		result.Retention = validatorRetention
	}
	if policy.ForbidsStale {
		return
	}
	result.StaleWhileRevalidate, result.StaleIfError = policy.StaleWhileRevalidate, l.ttls.staleOnError
	if policy.HasStaleIfError {
		result.StaleIfError = policy.StaleIfError
	}
}

// applyFreshness limits the result's TTL to what the response itself allows.
func (l *load) applyFreshness() {
	result, policy := &l.query.Result, &l.policy
	result.Age, result.ForbidsStale = l.cfg.Resource.Now().Sub(policy.GeneratedAt), policy.ForbidsStale
	if policy.HasLifetime {
		result.TTL = min(result.TTL, policy.Lifetime-result.Age)
		// Waiters arrived during the load, so they may share a response that only the load's duration made stale.
		result.RequiresValidation = l.requestTime.Sub(policy.GeneratedAt) >= policy.Lifetime+result.StaleWhileRevalidate
	}
	if policy.NoCache {
		result.TTL, result.RequiresValidation = min(result.TTL, 0), true
	}
}

package httpcache

import (
	"net/http"
	"slices"
	"strconv"
)

const cacheStatusHeader = "Cache-Status"

// CacheStatus holds Sluice's one member of the Cache-Status header (RFC 9211). Responses share it.
type CacheStatus []string

// The members.
var (
	StatusHit       = CacheStatus{"sluice; hit"}
	StatusStaleHit  = CacheStatus{"sluice; hit; detail=stale"}
	StatusMiss      = CacheStatus{"sluice; fwd=miss"}
	StatusCollapsed = CacheStatus{"sluice; fwd=miss; collapsed"}
	StatusStale     = CacheStatus{"sluice; fwd=stale"}
	StatusRequest   = CacheStatus{"sluice; fwd=request"}
)

// WithOriginStatus returns s for a response whose status differs from the one that the origin sent.
func (s CacheStatus) WithOriginStatus(status int) CacheStatus {
	return CacheStatus{s[0] + "; fwd-status=" + strconv.Itoa(status)}
}

// AppendTo adds s to header, after the members of caches that are closer to the origin.
func (s CacheStatus) AppendTo(header http.Header) {
	header[cacheStatusHeader] = appendMember(header[cacheStatusHeader], s)
}

func appendMember(members []string, s CacheStatus) []string {
	if len(members) == 0 {
		return s
	}
	return slices.Clip(slices.Concat(members, s))
}

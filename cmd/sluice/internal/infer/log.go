package infer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/accesslog"
)

// FromLog infers a config under which the requests that the origin served, those with a status below
// 400, would all have been served. It reads log once, in bounded memory.
func FromLog(ctx context.Context, log *accesslog.Reader) (*Draft, error) {
	var (
		paths                                     pathCollector
		requestCount, servedCount, forwardedCount int64
	)
	rates, absences := new(rateTracker), new(absenceTracker)
	for e := log.Next(); e != nil && ctx.Err() == nil; e = log.Next() {
		target, ok := e.ParseTarget()
		if !ok {
			continue // the gateway answers 400 before any layer
		}
		requestCount++
		if e.Forwarded != "" {
			forwardedCount++
		}
		isServed := e.Status < http.StatusBadRequest
		rates.addRequest(e, isServed)
		wasAbsent := absences.addRequest(e, target.Path)
		if isServed {
			servedCount++
			paths.addURL(&target, wasAbsent)
		}
	}
	stats := log.Stats()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case log.Err() != nil:
		return nil, log.Err()
	case requestCount == 0 && stats.FirstUnreadable != nil:
		return nil, fmt.Errorf("no line is a readable request; the first is %s", stats.FirstUnreadable)
	case servedCount == 0:
		return nil, errors.New("the log has no request with a status below 400")
	}

	d := &Draft{source: fmt.Sprintf("a log of %s requests, %s of them served", humanize.Comma(requestCount), humanize.Comma(servedCount))}
	d.addDoubt("Set upstream to your API. The config knows only the paths in this log: keep shadow mode on until the dashboard agrees.")
	if stats.FirstUnreadable != nil {
		d.addDoubt("Unreadable lines: %s. The first is %s", humanize.Comma(stats.Unreadable), stats.FirstUnreadable)
	}
	if forwardedCount > 0 {
		d.addDoubt("%s requests have X-Forwarded-For. If your own proxy sent them, list it in trusted_proxies; sluice replay then suggests a lower limit.", humanize.Comma(forwardedCount))
	}
	rates.setLimit(d)
	paths.markIDPositions(d)
	d.addResources(&paths.root)
	if routes := d.listRoutes(hasStringIDs); routes != "" {
		d.addDoubt("A log cannot tell string IDs from fixed segments such as search. List those under except for %s.", routes)
	}
	if routes := d.listRoutes(func(r *resource) bool { return r.disablesAbsentCache }); routes != "" {
		d.addDoubt("Some IDs were served within %v of a 404, with no write to them in the log, so absent_ttl is 0 for %s.", absentTTL, routes)
	}
	return d, nil
}

// absentTTL is the default for how long the gateway caches a 404.
const absentTTL = 2 * time.Minute

// absenceTracker finds the requests that a cached 404 could have answered wrongly. It holds the
// latest 404 in each slot, so under more than about 100,000 distinct ones in absentTTL it misses some.
type absenceTracker [1 << 20]struct {
	key uint64
	at  int64
}

// addRequest reports whether the same client got a 404 for the same path within absentTTL.
func (t *absenceTracker) addRequest(e *accesslog.Entry, path string) (wasAbsent bool) {
	key := xxhash.Sum64String(path) ^ hashClient(e)
	slot, now := &t[key%uint64(len(t))], e.Time.UnixNano()
	isRead := e.Method == http.MethodGet || e.Method == http.MethodHead
	switch {
	case isRead && (e.Status == http.StatusNotFound || e.Status == http.StatusGone):
		slot.key, slot.at = key, now
	case slot.key != key:
	case isRead:
		return time.Duration(now-slot.at) <= absentTTL
	case e.Status < http.StatusMultipleChoices && e.Method != http.MethodOptions: // a write drops the cached 404
		slot.key = 0
	}
	return false
}

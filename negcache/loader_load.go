package negcache

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
)

// resolveQueries completes queries from the cache, from other callers' loads or from the app's function.
func (l *Loader[T]) resolveQueries(ctx context.Context, waits *middleware.Waits, queries []*cache.Query[boxed[T]]) {
	var batchCaller *cache.Caller
	for _, q := range queries {
		if l.cfg.LoadMany != nil && !q.Caller.IsPrepaid { // one call revalidates them all, and costs one miss
			batchCaller = cmp.Or(batchCaller, q.Caller)
			q.Caller = batchCaller
		}
	}
	l.core.Resolve(ctx, waits, queries, func(toLoad []*cache.Query[boxed[T]]) {
		l.callLoad(waits, toLoad)
		l.verifyAbsence(waits, toLoad)
	})
}

// callLoad calls Load or LoadMany, and sets the Result of each query.
func (l *Loader[T]) callLoad(waits *middleware.Waits, queries []*cache.Query[boxed[T]]) {
	ctx, endSpan := waits.Span("origin")
	defer endSpan(nil)
	if l.cfg.LoadMany == nil || len(queries) == 1 && l.cfg.Load != nil {
		for _, q := range queries {
			if value, err := l.cfg.Load(ctx, q.ID); l.isNotFound(err) {
				l.setResult(ctx, q, boxed[T]{}, nil)
			} else {
				l.setResult(ctx, q, boxed[T]{value, true}, err)
			}
		}
		return
	}
	ids := make([]string, len(queries))
	for i, q := range queries {
		ids[i] = q.ID
	}
	values, err := l.cfg.LoadMany(ctx, ids)
	if l.isNotFound(err) {
		if err = nil; len(ids) > 1 { // the error does not say which ID is absent
			err = errors.New("negcache: LoadMany returned the not-found error: leave absent IDs out of its result instead")
		}
	}
	values, keyErr := l.canonicalizeKeys(values)
	for _, q := range queries {
		value, found := values[q.ID]
		l.setResult(ctx, q, boxed[T]{value, found}, cmp.Or(err, keyErr))
	}
}

// verifyAbsence looks up the first ID that the load called absent. If its row exists, the load may have
// read a lagging replica, so none of its absent results is cached.
func (l *Loader[T]) verifyAbsence(waits *middleware.Waits, queries []*cache.Query[boxed[T]]) {
	isContradicted := false
	for _, q := range queries {
		if q.Result.Verdict != cache.Absent || q.Result.TTL == 0 {
			continue
		}
		if isContradicted = isContradicted || l.core.HasRow(waits, q, q.ID); !isContradicted {
			return
		}
		q.Result.Verdict = cache.Unshareable
	}
}

func (l *Loader[T]) isNotFound(err error) bool {
	return errors.Is(err, cmp.Or(l.cfg.NotFound, ErrNotFound)) || l.cfg.NotFound == nil && errors.Is(err, sql.ErrNoRows)
}

// canonicalizeKeys lets LoadMany key its result by IDs as the database encodes them. Otherwise a row
// with an upper-case UUID would be cached as absent.
func (l *Loader[T]) canonicalizeKeys(values map[string]T) (map[string]T, error) {
	canonical := make(map[string]T, len(values))
	for raw, value := range values {
		id, err := l.cfg.Resource.Canonical(raw)
		if err != nil {
			return nil, fmt.Errorf("negcache: LoadMany returned the key %.80q, which is not an ID: %w", raw, err)
		}
		canonical[id] = value
	}
	return canonical, nil
}

func (l *Loader[T]) setResult(ctx context.Context, q *cache.Query[boxed[T]], loaded boxed[T], err error) {
	if err == nil && !loaded.found {
		err = ctx.Err() // a cancelled query can look like one that found nothing
	}
	switch result := &q.Result; {
	case err != nil:
		// An error from this caller's own deadline or cancellation is not passed to the waiters.
		if q.Err = err; ctx.Err() == nil {
			result.Err = err
		} else if errors.Is(ctx.Err(), context.Canceled) {
			result.Verdict = cache.Interrupted
		}
	case !loaded.found:
		*result = cache.Result[boxed[T]]{Verdict: cache.Absent, Shared: true, TTL: l.ttls.absent, HasFixedTTL: l.cfg.AbsentTTL != 0}
	default:
		*result = cache.Result[boxed[T]]{Verdict: cache.Found, Exists: true, Shared: true, Value: loaded, TTL: l.ttls.present, StaleIfError: l.ttls.staleOnError}
		if result.TTL > 0 {
			result.Size = estimateSize(loaded.value)
		}
	}
}

func getResult[T any](q *cache.Query[boxed[T]]) (boxed[T], error) {
	switch {
	case q.Entry != nil:
		return q.Entry.Value, nil
	case q.Source == cache.Unsure:
		return boxed[T]{}, ErrUnsure
	}
	return q.Result.Value, q.Err
}

package negcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
)

var (
	// ErrNotFound is the default LoaderConfig.NotFound.
	ErrNotFound = errors.New("negcache: not found")
	// ErrUnsure means that the ID may exist, but cannot be looked up now. Respond with 503.
	ErrUnsure = errors.New("negcache: cannot tell just now whether the ID exists")
)

// Gate is what a Loader needs of a *bloomgate.Gate, which documents the methods.
type Gate interface {
	CheckID(id string, now time.Time) middleware.Outcome
	VerifyIDs(waits *middleware.Waits, ids []string, isBatchLoad bool) (rejected map[string]middleware.Outcome, finish func(existing map[string]bool))
	Verifier
}

// LoaderConfig describes a loader of values of type T.
type LoaderConfig[T any] struct {
	// Resource is required.
	Resource *middleware.Resource
	// Log delivers invalidations. Nil means that the loader creates and closes its own.
	Log *changelog.Log
	// Gate rejects IDs that do not exist. Nil means none.
	Gate Gate
	// Name tells apart loaders of one resource, in Redis and in metrics. Empty means T's name,
	// and in Redis also that of the load function. Set it when one function or method serves two
	// loaders, as with a database for each.
	Name string

	// Load returns the value for a canonical ID. Nil means LoadMany is used.
	Load func(ctx context.Context, id string) (T, error)
	// LoadMany returns the values by canonical ID, leaving out those that do not exist.
	// Nil means Load is called for each.
	LoadMany func(ctx context.Context, ids []string) (map[string]T, error)
	// NotFound is the error that Load and Get return for an ID that does not exist. Nil means ErrNotFound,
	// and that Load may also return sql.ErrNoRows.
	NotFound error

	// AbsentTTL, TTL, StaleOnError and Limits are as in Config.
	AbsentTTL, TTL, StaleOnError time.Duration
	Limits                       Limits
}

// Loader puts the gate, both cache levels and the coalescing of loads in front of an app's own function.
// Every caller gets the same value, and must not change it.
type Loader[T any] struct {
	cfg      LoaderConfig[T]
	ttls     lifetimes
	log      *changelog.Log
	core     *cache.Core[boxed[T]]
	close    func()
	verifier Verifier
}

// NewLoader checks cfg and returns its loader.
func NewLoader[T any](ctx context.Context, cfg LoaderConfig[T]) (*Loader[T], error) {
	if cfg.Load == nil && cfg.LoadMany == nil {
		return nil, errors.New("negcache: Load and LoadMany are both nil: set one")
	}
	if cfg.TTL == OriginTTL {
		return nil, errors.New("negcache: TTL is OriginTTL, but a loader's values have no Cache-Control: set a duration")
	}
	l := &Loader[T]{cfg: cfg, verifier: cfg.Gate}
	if cfg.Gate == nil {
		l.verifier = cache.NewDefaultVerifier()
	}
	name := cmp.Or(cfg.Name, reflect.TypeFor[T]().String())
	identity := cfg.Name
	if identity == "" {
		identity = name + " " + getFuncName(cfg.Load) + " " + getFuncName(cfg.LoadMany)
	}
	var err error
	if l.ttls, err = newLifetimes(cfg.AbsentTTL, cfg.TTL, cfg.StaleOnError); err == nil {
		l.core, l.log, l.close, err = openCore(ctx, cfg.Resource, cfg.Log, l.ttls, cfg.Limits, cache.Config[boxed[T]]{
			Name: name, Namespace: fmt.Sprintf("loader %t %q %s", cfg.TTL > 0, identity, hashTypeShape(reflect.TypeFor[T]())), Encode: boxed[T].encode, Decode: decodeBoxed[T],
		})
	}
	if err != nil {
		return nil, fmt.Errorf("negcache: %w", err)
	}
	return l, nil
}

// getFuncName is the same in every instance of one program, and empty for a nil f.
func getFuncName[F any](f F) string { return runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name() }

// Close empties the loader and stops its work.
func (l *Loader[T]) Close() { l.close() }

// Log returns the log in which to publish writes.
func (l *Loader[T]) Log() *changelog.Log { return l.log }

// Stats returns the totals since NewLoader.
func (l *Loader[T]) Stats() Stats { return l.core.Stats() }

// Get returns id's value. The error is NotFound, ErrUnsure, the load's or the context's. An ID
// that is not well formed is NotFound.
func (l *Loader[T]) Get(ctx context.Context, id string) (value T, err error) {
	got, q, isUnverified := l.readMemory(id, l.cfg.Resource.Now())
	if q != nil {
		var unverifiedIDs []string
		if isUnverified {
			unverifiedIDs = []string{q.ID}
		}
		l.verifyAndLoad(ctx, []*cache.Query[boxed[T]]{q}, unverifiedIDs)
		got, err = getResult(q)
	}
	if err == nil && !got.found {
		err = cmp.Or(l.cfg.NotFound, ErrNotFound)
	}
	return got.value, err
}

// GetMany returns the values that exist, by their IDs as given. It makes one lookup for all that the
// gate must verify, and one load for all that are not cached. With an error it also returns the values
// that it has.
func (l *Loader[T]) GetMany(ctx context.Context, ids []string) (_ map[string]T, firstErr error) {
	now, values := l.cfg.Resource.Now(), make(map[string]T, len(ids))
	var queries []*cache.Query[boxed[T]]
	var unverifiedIDs []string
	rawIDs := make(map[string][]string) // by canonical ID
	for _, id := range ids {
		got, q, isUnverified := l.readMemory(id, now)
		if q == nil {
			if got.found {
				values[id] = got.value
			}
			continue
		}
		if rawIDs[q.ID] == nil {
			if queries = append(queries, q); isUnverified {
				unverifiedIDs = append(unverifiedIDs, q.ID)
			}
		}
		rawIDs[q.ID] = append(rawIDs[q.ID], id)
	}
	l.verifyAndLoad(ctx, queries, unverifiedIDs)
	for _, q := range queries {
		got, err := getResult(q)
		if firstErr = cmp.Or(firstErr, err); got.found {
			for _, id := range rawIDs[q.ID] {
				values[id] = got.value
			}
		}
	}
	return values, firstErr
}

// readMemory returns a result, or else the query that will load it.
func (l *Loader[T]) readMemory(raw string, now time.Time) (none boxed[T], _ *cache.Query[boxed[T]], isUnverified bool) {
	id, err := l.cfg.Resource.Canonical(raw)
	if err != nil {
		return none, nil, false
	}
	if l.cfg.Gate != nil {
		outcome := l.cfg.Gate.CheckID(id, now)
		if isUnverified = outcome == middleware.GateUnverified; outcome.Absent() {
			return none, nil, false
		}
	}
	var buf [64]byte
	key := cache.AppendString(buf[:0], id)
	e, age := l.core.FindServable(key, nil, now)
	caller := cache.Caller{Verifier: l.verifier, IsPrepaid: isUnverified} // the gate charges what it verifies
	if e == nil || l.core.IsRevalidationDue(e, age, l.verifier, false, now) && caller.CanPay(now) {
		return none, &cache.Query[boxed[T]]{ID: id, SharedKey: string(key), Caller: new(caller)}, isUnverified
	}
	if l.core.RecordHit(e, age) {
		l.core.StartAudit(e, id, l.verifier)
	}
	return e.Value, nil, false
}

// verifyAndLoad completes queries. Those for unverifiedIDs are loaded only if the gate admits them.
func (l *Loader[T]) verifyAndLoad(ctx context.Context, queries []*cache.Query[boxed[T]], unverifiedIDs []string) {
	waits := l.cfg.Resource.Waits(ctx)
	if len(unverifiedIDs) == 0 {
		l.resolveQueries(ctx, &waits, queries)
		return
	}
	rejected, finish := l.cfg.Gate.VerifyIDs(&waits, unverifiedIDs, l.cfg.LoadMany != nil)
	existing := make(map[string]bool)
	defer finish(existing)
	var admitted []*cache.Query[boxed[T]]
	for _, q := range queries {
		if outcome, isRejected := rejected[q.ID]; !isRejected {
			admitted = append(admitted, q)
		} else if !outcome.Absent() {
			q.Err = cmp.Or(ctx.Err(), ErrUnsure)
		}
	}
	l.resolveQueries(ctx, &waits, admitted)
	for _, q := range admitted {
		got, err := getResult(q)
		existing[q.ID] = got.found && err == nil
	}
}

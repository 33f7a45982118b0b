package negcache

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
)

// OriginTTL is the Config.TTL that keeps a shared response of any cacheable status for as long as its
// own Cache-Control or Expires says.
const OriginTTL = time.Duration(math.MaxInt64)

const defaultPresentBytes = 64 << 20

// Config describes a cache of responses.
type Config struct {
	// Resource is required.
	Resource *middleware.Resource
	// Log delivers invalidations. Nil means that the cache creates and closes its own.
	Log *changelog.Log
	// Public says that every anonymous caller gets the same response. False means that a response is
	// kept only for the client that got it, unless it is marked public or s-maxage.
	Public bool `from:"public"`
	// ShareAuthenticated extends the sharing of a public resource to requests with credentials: Authorization, Cookie,
	// X-API-Key, a client certificate or a user. False means that their responses are shared only if
	// marked public or s-maxage.
	ShareAuthenticated bool `key:"share_authenticated"`
	// Shadow passes every request on, and counts those that a cached 404 would have stopped.
	Shadow bool `key:"shadow"`

	// AbsentTTL is how long a 404 or 410 is cached. Zero means 2 minutes, with revalidation after a second
	// whenever the miss budget allows and no change feed is current; negative means not at all.
	AbsentTTL time.Duration `key:"absent_ttl" zero:"none"`
	// TTL is how long a shared successful response is fresh. OriginTTL, written origin in YAML, means as
	// long as the response itself says. Zero means not at all.
	TTL time.Duration `key:"ttl" zero:"allowed" unlimited:"origin"`
	// StaleOnError is how long after it expires a response may replace a 5xx. Zero means only as its own
	// stale-if-error says.
	StaleOnError time.Duration `key:"stale_on_error" zero:"allowed"`

	// QueryParams lists the only query parameters that change the response. Empty means all do.
	QueryParams []string `key:"query_params"`
	// IgnoreParams lists query parameters that do not change the response; "*" stands for all.
	IgnoreParams []string `key:"ignore_params"`
	// IgnoreHeaders lists further request headers that do not tell one client from another.
	IgnoreHeaders []string `key:"ignore_headers"`
	// HonorNoCache obeys a request's Cache-Control, such as no-cache, no-store and max-age.
	HonorNoCache bool `key:"honor_no_cache"`
	// MaxBody is the largest body that is stored, in bytes. Zero means 1 MiB.
	MaxBody int `key:"max_body" unit:"bytes"`

	// Limits bounds memory, Redis and waiting.
	Limits Limits `key:",inline"`
}

// Limits bounds one cache or loader.
type Limits struct {
	// PresentBytes is the memory budget for successful responses. Zero means 64 MiB.
	PresentBytes int64 `key:"present_bytes" unit:"bytes"`
	// AbsentBytes is the memory budget for absent responses. Zero means 16 MiB.
	AbsentBytes int64 `key:"absent_bytes" unit:"bytes"`
	// MemoryTTL is how long memory serves a successful response before it reads Redis again. Zero means a
	// minute with Redis, and the whole TTL without.
	MemoryTTL time.Duration `key:"memory_ttl"`
	// MaxWait is how long a request waits for another's load before it loads for itself.
	// Zero means 10 s.
	MaxWait time.Duration `key:"max_wait"`
	// UnsureBudget is how many IDs cached as absent go to the origin each second while the change log is
	// not synchronized. The rest get 503. Zero means 50.
	UnsureBudget int `key:"unsure_budget"`

	// NoRedis keeps responses out of Redis. The change log still uses it.
	NoRedis bool `key:"no_redis"`
	// RedisBytes bounds the resource's successful responses in Redis. Zero means 256 MiB.
	RedisBytes int64 `key:"redis_bytes" unit:"bytes"`
	// RedisAbsent bounds the resource's absent responses in Redis, each counting once for each KiB. Zero
	// means 10,000.
	RedisAbsent int `key:"redis_absent"`
	// RedisRate caps the Redis calls a second that find nothing present. Zero means 200.
	RedisRate int `key:"redis_rate"`
}

// lifetimes holds the configured TTLs, with their defaults applied.
type lifetimes struct{ absent, present, staleOnError time.Duration }

func newLifetimes(absent, present, stale time.Duration) (lifetimes, error) {
	const year = 365 * 24 * time.Hour
	l := lifetimes{absent: max(cmp.Or(absent, 2*time.Minute), 0), present: present, staleOnError: stale}
	for path, ttl := range map[string]time.Duration{"AbsentTTL": l.absent, "TTL": present, "StaleOnError": stale} {
		if err := setting.CheckRange(path, ttl, time.Millisecond, year); err != nil && ttl != 0 && (path != "TTL" || ttl != OriginTTL) {
			return l, err
		}
	}
	if stale > 0 && present == 0 {
		return l, setting.Errorf("StaleOnError", "it needs responses to be cached; set %s", setting.Field("TTL"))
	}
	return l, nil
}

// openCore checks the limits and starts a core on log, or on a log of its own. It also returns the
// function that closes them.
func openCore[V any](ctx context.Context, res *middleware.Resource, log *changelog.Log, ttls lifetimes, l Limits, cfg cache.Config[V]) (*cache.Core[V], *changelog.Log, func(), error) {
	switch {
	case res == nil || !res.HasIDs():
		return nil, nil, nil, setting.Errorf("Resource", "it is nil or has no Route; create one with middleware.New")
	case log != nil && !log.Resource().Same(res):
		return nil, nil, nil, setting.Errorf("Log", "it belongs to another Resource; create it with this one")
	case min(l.PresentBytes, l.AbsentBytes, l.RedisBytes, int64(l.MemoryTTL), int64(l.MaxWait), int64(l.UnsureBudget), int64(l.RedisAbsent), int64(l.RedisRate)) < 0:
		return nil, nil, nil, setting.Errorf("Limits", "%+v has a negative field; use zero for the default", l)
	}
	cfg.AbsentBytes, cfg.MemoryTTL, cfg.MaxWait = cmp.Or(l.AbsentBytes, 16<<20), l.MemoryTTL, cmp.Or(l.MaxWait, 10*time.Second)
	cfg.UnsureRate, cfg.RedisRate = cmp.Or(l.UnsureBudget, 50), cmp.Or(l.RedisRate, 200)
	cfg.RedisBytes, cfg.RedisAbsent = cmp.Or(l.RedisBytes, 256<<20), cmp.Or(l.RedisAbsent, 10_000)
	if ttls.present > 0 {
		cfg.PresentBytes = cmp.Or(l.PresentBytes, defaultPresentBytes)
	}
	if l.NoRedis {
		cfg.Encode = nil
	} else if res.Redis() != nil {
		cfg.MemoryTTL = cmp.Or(l.MemoryTTL, time.Minute)
	}
	if cfg.Log = log; log != nil {
		core := cache.New(cfg)
		return core, log, core.Close, nil
	}
	log, err := changelog.New(ctx, changelog.Config{Resource: res})
	if err != nil {
		return nil, nil, nil, err
	}
	cfg.Log = log
	core := cache.New(cfg)
	return core, log, func() {
		core.Close()
		if err := log.Close(); err != nil {
			res.Logger().Warn("sluice: closing the cache", "error", err)
		}
	}, nil
}

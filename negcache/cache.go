// Package negcache caches an origin's 404s and, with a TTL, its successful responses. Concurrent misses
// make one load across all instances, and once a write is published no older response is served.
//
// Cache wraps HTTP handlers. Loader does the same for code below HTTP.
package negcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/recorder"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache/internal/cache"
	"github.com/sluice/sluice/negcache/internal/httpcache"
)

type entry = cache.Entry[*httpcache.Response]

// Cache is the negcache layer. Its entries take at most its two memory budgets. Large responses on their
// way to clients have a third budget, of half PresentBytes.
type Cache struct {
	cfg             Config
	ttls            lifetimes
	keys            keyBuilder
	log             *changelog.Log
	core            *cache.Core[*httpcache.Response]
	close           func()
	defaultVerifier Verifier
	bufferBudget    *recorder.Budget
	// hasShared is set, for each audience, once one of its responses may be shared. Until then no request
	// looks up that audience's shared key.
	hasShared      [2]atomic.Bool
	sharingWarning sync.Once
}

// New checks cfg and returns its cache.
func New(ctx context.Context, cfg Config) (*Cache, error) {
	cfg.MaxBody = cmp.Or(cfg.MaxBody, 1<<20)
	c := &Cache{cfg: cfg, defaultVerifier: cache.NewDefaultVerifier()}
	c.bufferBudget = recorder.NewBudget(max(cmp.Or(cfg.Limits.PresentBytes, defaultPresentBytes)/2, 2*int64(cfg.MaxBody)))
	var err, keyErr error
	c.ttls, err = newLifetimes(cfg.AbsentTTL, cfg.TTL, cfg.StaleOnError)
	c.keys, keyErr = newKeyBuilder(cfg)
	if err = errors.Join(err, keyErr); err == nil {
		err = setting.CheckRange("MaxBody", cfg.MaxBody, 1, 64<<20)
	}
	if err == nil && cfg.ShareAuthenticated && !cfg.Public {
		err = setting.Errorf("ShareAuthenticated", "it needs %s; set both, or neither", setting.Field("Public"))
	}
	if err == nil {
		// Instances that disagree on what may be shared, or on keys, must not read each other's entries.
		namespace := fmt.Sprintf("http %t %t %q %q", cfg.Public, cfg.TTL > 0, cfg.QueryParams, cfg.IgnoreParams)
		if cfg.Public && !cfg.ShareAuthenticated {
			namespace += " anonymous"
		}
		if cfg.TTL == OriginTTL {
			namespace += " origin"
		}
		c.core, c.log, c.close, err = openCore(ctx, cfg.Resource, cfg.Log, c.ttls, cfg.Limits,
			cache.Config[*httpcache.Response]{
				Name: "http", Namespace: namespace, Encode: httpcache.EncodeResponse, Decode: httpcache.DecodeResponse, BufferBudget: c.bufferBudget,
			})
	}
	if err != nil {
		return nil, fmt.Errorf("negcache: %w", err)
	}
	c.hasShared[anonymous].Store(c.isSharedByDefault(anonymous))
	c.hasShared[authenticated].Store(c.isSharedByDefault(authenticated))
	return c, nil
}

// Close empties the cache and stops its work.
func (c *Cache) Close() { c.close() }

// Log returns the log in which to publish writes that bypass the cache's routes.
func (c *Cache) Log() *changelog.Log { return c.log }

// MarkAbsentHTTP is MarkAbsent for a handler behind WrapHandler.
func MarkAbsentHTTP(request *http.Request) {
	if v := middleware.VisitOfRequest(request); v != nil {
		v.MarkAbsent()
	}
}

// Serve implements middleware.Layer, for a cache that has no gate in front of it.
func (c *Cache) Serve(v *middleware.Visit) { c.serveRequest(v, c.defaultVerifier) }

// Verifier is what a cache needs of a *bloomgate.Gate: its miss budget, its maximum staleness and its lookup.
type Verifier = cache.Verifier

// NewLayer returns c as a layer that follows gate. It revalidates 404s within the gate's budget, and does
// not share a 404 for a row that the gate's source has.
func (c *Cache) NewLayer(gate Verifier) middleware.Layer { return &gatedLayer{c, gate} }

// gatedLayer is separate from Cache so that a reload can replace the gate and keep the entries.
type gatedLayer struct {
	cache *Cache
	gate  Verifier
}

func (l *gatedLayer) Serve(v *middleware.Visit) { l.cache.serveRequest(v, l.gate) }

// isSharedByDefault reports whether a response is shared even without public or s-maxage.
func (c *Cache) isSharedByDefault(a audience) bool {
	return c.cfg.Public && (a == anonymous || c.cfg.ShareAuthenticated)
}

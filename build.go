package sluice

import (
	"context"
	"errors"

	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/shed"
	"github.com/sluice/sluice/writes"
)

// newStack builds the layers of cfg. It takes from values those that previous, which may be nil,
// built from the same settings.
func newStack(ctx context.Context, cfg Config, values *pool.Pool, previous *Stack) (*Stack, error) {
	if err := cfg.normalize(); err != nil {
		return nil, err
	}
	s := &Stack{route: cfg.Route, pool: values, holder: values.NewHolder(), rules: cfg.Rules, limiter: cfg.Limiter}
	err := s.openResource(cfg.Config, previous)
	if err == nil {
		err = errors.Join(s.openLimiter(cfg), s.openFingerprint(cfg), s.openAbuse(ctx, cfg), s.openShed(cfg))
	}
	if err == nil && s.res.HasIDs() {
		err = s.openLog(ctx, cfg.Log, previous)
	}
	if err == nil && s.log != nil {
		err = s.openCache(ctx, cfg)
	}
	if err == nil { // last, so that a mistake elsewhere in cfg is reported before a long scan
		err = s.openGate(ctx, cfg)
	}
	if err != nil {
		_ = s.Close() // nothing has been published through it
		return nil, err
	}
	s.pipeline = middleware.Pipeline{Resource: s.res, Layers: append(s.listDecidingLayers(cfg), s.listResponseLayers()...)}
	s.decisionPipeline = middleware.Pipeline{Resource: s.res, Layers: s.listDecidingLayers(cfg)}
	s.router = middleware.NewRouter(s.pipeline)
	return s, nil
}

// listDecidingLayers returns the layers that need no response, in the order in which a request meets them.
func (s *Stack) listDecidingLayers(cfg Config) (layers []middleware.Layer) {
	add := func(enabled bool, layer middleware.Layer) {
		if enabled {
			layers = append(layers, layer)
		}
	}
	add(s.res.HasIDs(), middleware.Validator{Shadow: cfg.Shadow || cfg.ShadowValidate})
	add(s.rules != nil && !cfg.Shadow, s.rules)
	add(s.rules != nil && cfg.Shadow, s.rules.Shadowed())
	add(s.limiter != nil, s.limiter)
	add(s.fingerprint != nil, s.fingerprint)
	add(s.abuse != nil, s.abuse)
	add(s.gate != nil, s.gate)
	return layers
}

// listResponseLayers returns the layers that follow those, and need the origin's response.
func (s *Stack) listResponseLayers() (layers []middleware.Layer) {
	if s.cache != nil && s.gate != nil {
		layers = append(layers, s.cache.NewLayer(s.gate))
	} else if s.cache != nil {
		layers = append(layers, s.cache)
	}
	if s.log != nil { // before shed, so that a write waiting on Redis holds no slot
		layers = append(layers, writes.NewDetector(s.log))
	}
	if s.shed != nil {
		layers = append(layers, s.shed)
	}
	return layers
}

// openResource keeps the counters of previous if cfg describes the same resource. s.identity then stays
// the same too. It is part of every layer's key, so nothing carries over to another resource.
func (s *Stack) openResource(cfg middleware.Config, previous *Stack) error {
	s.identity = new(byte)
	if previous != nil {
		if s.res = previous.res.Reconfigure(cfg); s.res != nil {
			s.identity = previous.identity
		}
	}
	pooled, err := s.holder.Acquire(pool.NewKey(s.identity), func() (*middleware.Resource, error) { return middleware.New(cfg) }, (*middleware.Resource).Close)
	if err == nil && (s.res == nil || !s.res.Same(pooled)) {
		s.res = pooled
	}
	return err
}

// acquireLayer returns the layer with the given key, built by open unless an open stack has it.
func (s *Stack) acquireLayer[L interface{ Close() }](key pool.Key, open func() (L, error)) (L, error) {
	return s.holder.Acquire(pool.NewKey[any](s.identity, s.log, key), open, L.Close)
}

func (s *Stack) openLimiter(cfg Config) (err error) {
	if c := cfg.Limits; !c.IsZero() {
		c.Resource, c.Shadow = s.res, c.Shadow || cfg.Shadow
		s.limiter, err = s.acquireLayer(newLimiterKey(c), func() (*ratelimit.Limiter, error) { return ratelimit.New(c) })
	}
	return setting.Nest("Limits", err)
}

func (s *Stack) openFingerprint(cfg Config) (err error) {
	if cfg.Fingerprint != nil {
		c := *cfg.Fingerprint
		c.Resource, c.Shadow = s.res, c.Shadow || cfg.Shadow
		s.fingerprint, err = s.acquireLayer(newFingerprintKey(c), func() (*fingerprint.Limiter, error) { return fingerprint.New(c) })
	}
	return setting.Nest("Fingerprint", err)
}

func (s *Stack) openAbuse(ctx context.Context, cfg Config) (err error) {
	if cfg.Abuse != nil {
		c := *cfg.Abuse
		c.Resource, c.Shadow = s.res, c.Shadow || cfg.Shadow
		s.abuse, err = s.acquireLayer(newAbuseKey(c), func() (*abuse.Guard, error) { return abuse.New(ctx, c) })
	}
	return setting.Nest("Abuse", err)
}

func (s *Stack) openShed(cfg Config) (err error) {
	if cfg.Shed != nil {
		c := *cfg.Shed
		c.Resource, c.Shadow = s.res, c.Shadow || cfg.Shadow
		s.shed, err = s.acquireLayer(newShedKey(c), func() (*shed.Shedder, error) { return shed.New(c) })
	}
	return setting.Nest("Shed", err)
}

// openLog reuses only the log of previous, never that of a still older stack: a log forwards to its
// successors, which must not form a cycle.
func (s *Stack) openLog(ctx context.Context, cfg changelog.Config, previous *Stack) (err error) {
	hasPrevious := previous != nil && previous.log != nil
	if s.logConfig, s.logIdentity = cfg, new(byte); hasPrevious && previous.identity == s.identity && previous.logConfig == cfg {
		s.logIdentity = previous.logIdentity
	}
	cfg.Resource = s.res
	s.log, err = s.holder.Acquire(pool.NewKey(s.logIdentity), func() (*changelog.Log, error) { return changelog.New(ctx, cfg) },
		func(log *changelog.Log) { s.closeErr = log.Close() })
	if err == nil && hasPrevious {
		previous.log.AddSuccessor(s.log)
	}
	return setting.Nest("Log", err)
}

func (s *Stack) openCache(ctx context.Context, cfg Config) (err error) {
	if c := cfg.Cache; !cfg.NoCache {
		c.Resource, c.Log, c.Shadow = s.res, s.log, c.Shadow || cfg.Shadow
		s.cache, err = s.acquireLayer(newCacheKey(c), func() (*negcache.Cache, error) { return negcache.New(ctx, c) })
	}
	return setting.Nest("Cache", err)
}

func (s *Stack) openGate(ctx context.Context, cfg Config) (err error) {
	if c := cfg.Gate; c.Source != nil {
		c.Resource, c.Log, c.Shadow = s.res, s.log, c.Shadow || cfg.Shadow
		s.gate, err = s.acquireLayer(newGateKey(c), func() (*bloomgate.Gate, error) { return bloomgate.New(ctx, c) })
	}
	return setting.Nest("Gate", err)
}

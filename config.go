package sluice

import (
	"errors"

	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/shed"
)

// FieldError reports an invalid field of a config. New and NewApp return one, possibly wrapped, as do
// the constructors of the layers.
type FieldError = setting.Error

// Config describes the stack for one resource. With only Route set, IDs are validated and absent
// responses are cached; each other layer is off until it gets its numbers or its source.
//
// Leave Resource and Log unset in the layers' configs: the stack gives them its own.
type Config struct {
	// The embedded fields, such as Route, ID and Redis, say which requests belong to the resource and
	// what its layers share. With no Route the stack covers every request, with only the layers that
	// need no ID.
	middleware.Config `key:",inline"`

	// PerIP and PerUser are the usual rate limits. Zero means none.
	PerIP, PerUser ratelimit.Limit
	// Known lists the IDs that exist, for the gate. Nil means no gate.
	Known bloomgate.Source
	// Feed tells the stack of every row committed to the table in Known, whoever wrote it. Resources
	// of one database share one. Nil means no change feed.
	Feed *changefeed.Feed
	// Public says that every anonymous caller gets the same response, so cached responses are shared.
	// False means that a response is kept only for the client that got it.
	Public bool `key:"public"`
	// Shadow makes every layer count what it would stop, and stop nothing.
	Shadow bool `key:"shadow"`

	// ShadowValidate is Shadow for the validate layer alone.
	ShadowValidate bool
	// Rules may be shared by several stacks, and is closed by its maker. Nil means no rules.
	Rules *rules.Engine
	// Limits holds further rate limits and their options.
	Limits ratelimit.Config `key:"limit" toggle:"yes" doc:"Rate limits, or false for none. Default: the top-level limit."`
	// Limiter replaces PerIP, PerUser and Limits with buckets that several stacks share. It is
	// closed by its maker.
	Limiter *ratelimit.Limiter
	// Fingerprint limits identical requests. Nil means off.
	Fingerprint *fingerprint.Config `key:"fingerprint"`
	// Abuse blocks clients that request many absent IDs. Nil means off.
	Abuse *abuse.Config `key:"abuse"`
	// Gate holds the gate's options.
	Gate bloomgate.Config `key:"known"`
	// Cache holds the cache's options.
	Cache negcache.Config `key:"cache" toggle:"yes" doc:"Caches responses, or false for no cache. Default: 404 and 410 only."`
	// NoCache turns the cache off.
	NoCache bool
	// Shed caps the requests in flight to the origin. Nil means off.
	Shed *shed.Config `key:"shed"`
	// Log holds the change log's options.
	Log changelog.Config `key:",inline"`
}

// normalize moves the shorthand fields into the layers' configs, and refuses what contradicts itself.
func (c *Config) normalize() error {
	if err := errors.Join(
		moveLimit(&c.Limits.PerIP, c.PerIP, "PerIP", "Limits.PerIP"),
		moveLimit(&c.Limits.PerUser, c.PerUser, "PerUser", "Limits.PerUser"),
	); err != nil {
		return err
	}
	hasTwoSources := c.Known != nil && c.Gate.Source != nil
	if c.Known != nil {
		c.Gate.Source = c.Known
	}
	hasTwoFeeds := c.Feed != nil && c.Gate.Feed != nil
	if c.Feed != nil {
		c.Gate.Feed = c.Feed
	}
	if table, ok := c.Gate.Source.(bloomgate.SQLSource); ok && c.KeyParams == nil {
		c.KeyParams = table.ListKeyParams(c.Config)
	}
	c.Cache.Public = c.Cache.Public || c.Public
	c.Gate.Public = c.Gate.Public || c.Cache.Public
	switch {
	case hasTwoSources:
		return setting.Errorf("Known", "Gate.Source is the same setting; keep one")
	case hasTwoFeeds:
		return setting.Errorf("Feed", "Gate.Feed is the same setting; keep one")
	case c.Gate.Feed != nil && c.Gate.Source == nil:
		return setting.Errorf("Feed", "it follows the table of a source; set Known to bloomgate.SQL")
	case c.Limiter != nil && !c.Limits.IsZero():
		return setting.Errorf("Limiter", "it replaces PerIP, PerUser and Limits; set either it or them")
	case c.Limiter != nil && c.Shadow && !c.Limiter.Shadow():
		return setting.Errorf("Shadow", "it does not apply to a shared Limiter; set Shadow in that limiter's own config too")
	case c.Limits.PerUser != ratelimit.Limit{} && c.User == nil && c.HTTPUser == nil && c.UserHeader == "":
		return setting.Errorf("PerUser", "it needs to know the user; set User, HTTPUser or UserHeader")
	case c.Route == "" && (c.Gate.Source != nil || c.Abuse != nil || newCacheKey(c.Cache) != newCacheKey(negcache.Config{})):
		return setting.Errorf("Route", `it is empty, but Known, Abuse, Public and Cache work on IDs; give one, such as "/shops/:id"`)
	case c.Log.WriteOnly:
		return setting.Errorf("Log.WriteOnly", "it is for a process with no stack; use changelog.New there")
	case c.Log.Resource != nil || c.Limits.Resource != nil || c.Gate.Resource != nil || c.Gate.Log != nil || c.Cache.Resource != nil || c.Cache.Log != nil,
		c.Fingerprint != nil && c.Fingerprint.Resource != nil, c.Abuse != nil && c.Abuse.Resource != nil, c.Shed != nil && c.Shed.Resource != nil:
		return errors.New("a layer's config has its own Resource or Log: leave them unset, since the stack makes them")
	}
	return nil
}

func moveLimit(long *ratelimit.Limit, short ratelimit.Limit, shortName, longName string) error {
	if short == (ratelimit.Limit{}) {
		return nil
	}
	if *long != (ratelimit.Limit{}) {
		return setting.Errorf(shortName, "%s is the same setting; keep one", longName)
	}
	*long = short
	return nil
}

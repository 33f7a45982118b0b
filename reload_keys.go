package sluice

import (
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/shed"
)

// Each function here copies a layer's settings into a pool key. Renew keeps a layer whose key has not
// changed. TestEverySettingChangesItsLayersKey fails for a field that is missing here.

// newCallbackKey returns a key that equals no other if a callback is set: functions cannot be compared.
func newCallbackKey(isSet bool) *byte {
	if isSet {
		return new(byte)
	}
	return nil
}

func newLimiterKey(c ratelimit.Config) pool.Key {
	key := pool.NewKey[any]("ratelimit", c.PerIP, c.PerUser, c.Global, pool.NewKey(c.Exempt...),
		newCallbackKey(c.ExemptFunc != nil || c.HTTPExemptFunc != nil), c.NoHeaders, c.FailClosed, c.Exact, c.MaxKeys, c.Shadow)
	for _, k := range c.Keys {
		key = pool.NewKey[any](key, k.Name, k.Limit, k.Header, k.Query, newCallbackKey(k.Key != nil || k.HTTPKey != nil))
	}
	return key
}

func newFingerprintKey(c fingerprint.Config) pool.Key {
	return pool.NewKey[any]("fingerprint", c.Max, c.Window, c.Parts, pool.NewKey(c.Headers...), c.Exact, c.MaxKeys, c.Shadow)
}

func newAbuseKey(c abuse.Config) pool.Key {
	return pool.NewKey[any]("abuse", c.Misses, c.Window, c.Block, c.MaxBlock, c.Detector, string(c.Model), c.ModelFile, c.Clients, c.Shadow)
}

func newGateKey(c bloomgate.Config) pool.Key {
	return pool.NewKey[any]("bloomgate", bloomgate.NewSourceKey(c.Source), c.Shadow, c.Background, pool.NewKey(c.Methods...),
		c.FalsePositiveRate, c.Headroom, c.ExactIDs, c.RebuildEvery, c.MinRebuildGap, c.NoSnapshots,
		c.AskBudget, c.AskTimeout, c.PollEvery, c.UnsureBudget, c.StateDir, c.MaxLearnt, c.Public, c.Authoritative, c.MaxStaleness, c.Feed, c.RequireFeed)
}

func newCacheKey(c negcache.Config) pool.Key {
	return pool.NewKey[any]("negcache", c.Public, c.ShareAuthenticated, c.Shadow, c.AbsentTTL, c.TTL, c.StaleOnError,
		pool.NewKey(c.QueryParams...), pool.NewKey(c.IgnoreParams...), pool.NewKey(c.IgnoreHeaders...), c.HonorNoCache, c.MaxBody, c.Limits)
}

func newShedKey(c shed.Config) pool.Key {
	key := pool.NewKey[any]("shed", c.MaxInFlight, c.Queue, c.MaxWait, c.Adaptive, c.Shadow)
	if c.Breaker != nil {
		key = pool.NewKey[any](key, *c.Breaker)
	}
	return key
}

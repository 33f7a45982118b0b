package admin

import (
	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin/internal/monitor"
)

// health is the state of one resource's layers on this instance. A layer that is off is nil.
type health struct {
	Name   string   `json:"name"`
	Shown  bool     `json:"shown"`
	HasIDs bool     `json:"has_ids"`
	Layers []string `json:"layers"`
	// Sure is false while the change log has no lease.
	Sure   bool          `json:"sure"`
	Filter *filterHealth `json:"filter"`
	Cache  *cacheHealth  `json:"cache"`
	Shed   *shedHealth   `json:"shed"`
	Redis  *redisHealth  `json:"redis"`
}

type filterHealth struct {
	Loaded       bool    `json:"loaded"`
	Sure         bool    `json:"sure"`
	IDs          int64   `json:"ids"`
	Bytes        int64   `json:"bytes"`
	Fill         float64 `json:"fill"`
	AgeSeconds   float64 `json:"age_seconds"`
	TargetRate   float64 `json:"target_rate"`
	ExpectedRate float64 `json:"expected_rate"`
	MeasuredRate float64 `json:"measured_rate"`
	OverTarget   bool    `json:"over_target"`
	FoundBehind  uint64  `json:"found_behind"`
	Verification string  `json:"verification"`
	Proof        string  `json:"proof"`
	FalseAbsent  uint64  `json:"false_absent"`
	Error        string  `json:"error,omitempty"`
}

type cacheHealth struct {
	MemoryHits uint64 `json:"memory_hits"`
	RedisHits  uint64 `json:"redis_hits"`
	// OtherHits were coalesced or stale.
	OtherHits      uint64 `json:"other_hits"`
	Misses         uint64 `json:"misses"`
	PresentEntries int64  `json:"present_entries"`
	PresentBytes   int64  `json:"present_bytes"`
	AbsentEntries  int64  `json:"absent_entries"`
	AbsentBytes    int64  `json:"absent_bytes"`
}

type shedHealth struct {
	Limit    int    `json:"limit"`
	InFlight int    `json:"in_flight"`
	Queued   int    `json:"queued"`
	Breaker  string `json:"breaker"`
}

type redisHealth struct {
	Up            bool    `json:"up"`
	UnsureSeconds float64 `json:"unsure_seconds"`
	Overdue       int64   `json:"overdue"`
}

func healthOf(s *sluice.Stack) health {
	res := s.Resource()
	h := health{Name: res.Name(), HasIDs: res.HasIDs(), Layers: layersOf(s), Sure: true, Filter: filterHealthOf(s)}
	if stats := res.Stats(); stats.HasRedis {
		h.Redis = &redisHealth{Up: stats.RedisUp}
		if s.Log() != nil {
			log := s.Log().Stats()
			h.Sure, h.Redis.UnsureSeconds, h.Redis.Overdue = log.Sure, log.UnsureTime.Seconds(), log.Overdue
		}
	}
	if s.Cache() != nil {
		c := s.Cache().Stats()
		h.Cache = &cacheHealth{
			MemoryHits: c.MemoryHits, RedisHits: c.RedisHits, OtherHits: c.Coalesced + c.Stale, Misses: c.Misses,
			PresentEntries: c.Present.Entries, PresentBytes: c.Present.Bytes, AbsentEntries: c.Absent.Entries, AbsentBytes: c.Absent.Bytes,
		}
	}
	if s.Shed() != nil {
		shed := s.Shed().Stats()
		h.Shed = &shedHealth{Limit: shed.Limit, InFlight: shed.InFlight, Queued: shed.Queued, Breaker: shed.Breaker}
	}
	return h
}

func filterHealthOf(s *sluice.Stack) *filterHealth {
	if s.Gate() == nil {
		return nil
	}
	g := s.Gate().Stats()
	return &filterHealth{
		Loaded: g.Loaded, Sure: g.Sure, IDs: g.IDs, Bytes: g.Bytes, Fill: g.Fill, AgeSeconds: g.Age.Seconds(),
		TargetRate: g.TargetRate, ExpectedRate: g.ExpectedRate, MeasuredRate: g.MeasuredRate,
		OverTarget: g.ExpectedRate > monitor.TargetMargin*g.TargetRate, FoundBehind: g.FoundBehind,
		Verification: g.Verification, Proof: g.Proof, FalseAbsent: g.FalseAbsent, Error: g.LastError,
	}
}

func layersOf(s *sluice.Stack) []string {
	names := []string{}
	add := func(name string, on bool) {
		if on {
			names = append(names, name)
		}
	}
	add("validate", s.Resource().HasIDs())
	add("rules", s.Rules() != nil)
	add("ratelimit", s.Limiter() != nil)
	add("fingerprint", s.Fingerprint() != nil)
	add("abuse", s.Abuse() != nil)
	add("bloomgate", s.Gate() != nil)
	add("negcache", s.Cache() != nil)
	add("shed", s.Shed() != nil)
	return names
}

func readingOf(s *sluice.Stack) monitor.Reading {
	h := healthOf(s)
	r := monitor.Reading{Unsure: !h.Sure}
	if f := h.Filter; f != nil {
		// A first load may be long. It counts only once it has failed.
		r.Unsure = r.Unsure || !f.Sure && (f.Loaded || f.Error != "")
		r.FilterOverTarget, r.FalseAbsent = f.OverTarget, f.FalseAbsent
	}
	if c := h.Cache; c != nil {
		r.CacheHits, r.CacheMisses = c.MemoryHits+c.RedisHits+c.OtherHits, c.Misses
		r.PresentEntries, r.AbsentEntries = c.PresentEntries, c.AbsentEntries
	}
	return r
}

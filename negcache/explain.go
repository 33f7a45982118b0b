package negcache

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/negcache/internal/cache"
)

// Stats is a snapshot of a cache or loader.
type Stats = cache.Stats

// Usage describes one memory budget.
type Usage = cache.Usage

// Entry describes one cached response. It omits the URL, whose query may hold a secret.
type Entry struct {
	// Level is "memory" or "redis".
	Level string
	// Status is zero for a response in Redis.
	Status int
	// Shared is false for a response that is stored for one client. A Stale one has expired, and is kept
	// for revalidation or in case the origin fails.
	Absent, Shared, Stale bool
	Until                 time.Time
}

// Stats returns the totals since New.
func (c *Cache) Stats() Stats { return c.core.Stats() }

// Explain lists up to 20 of an ID's responses from each level. If Redis fails, it returns those in memory
// and the error.
func (c *Cache) Explain(ctx context.Context, id string) ([]Entry, error) {
	id, err := c.cfg.Resource.Canonical(id)
	if err != nil {
		return nil, fmt.Errorf("negcache: %w", err)
	}
	listings, err := c.core.ListEntries(ctx, id, 20)
	if tag, found := c.cfg.Resource.FindCacheTag(id); found {
		tagged, tagErr := c.core.ListEntries(ctx, tag, 20)
		listings, err = append(listings, tagged...), cmp.Or(err, tagErr)
	}
	entries := make([]Entry, len(listings))
	for i, listing := range listings {
		entries[i] = Entry{Level: "redis", Absent: listing.Absent, Shared: listing.Shared, Stale: listing.Stale, Until: listing.Until}
		if listing.Entry != nil {
			entries[i].Level, entries[i].Status = "memory", listing.Entry.Value.Status
		}
	}
	return entries, err
}

package gateway

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/dial"
	"github.com/sluice/sluice/internal/pool"
	"github.com/sluice/sluice/middleware"
)

// The values of known.feed other than the default, auto.
const (
	feedRequired = "required"
	feedOff      = "off"
)

// ResourceFeed is the change feed of a resource with a SQL source.
type ResourceFeed struct {
	Resource string
	Feed     *changefeed.Feed
	Table    changefeed.Table
	// IsOff means that the config has feed: off.
	IsOff bool
}

// ListFeeds returns a feed with write access for each resource of file that has a SQL source, for
// installing and removing. It makes no network call.
func ListFeeds(file *config.File) (feeds []ResourceFeed, err error) {
	p, err := newPlan(file, new(pool.Pool))
	if err != nil {
		return nil, err
	}
	defer p.Close()
	for i, cfg := range p.Stacks {
		if source, isSQL := cfg.Known.(bloomgate.SQLSource); isSQL {
			feed, err := p.newResourceFeed(i, source, true)
			if err != nil {
				return nil, err
			}
			feeds = append(feeds, feed)
		}
	}
	return feeds, nil
}

// newResourceFeed returns the feed of the resource at index, whose source is source.
func (p *plan) newResourceFeed(index int, source bloomgate.SQLSource, isWritable bool) (ResourceFeed, error) {
	cfg, e := p.Stacks[index], p.entries[index]
	r := ResourceFeed{Resource: cfg.Name, IsOff: e.Known.FeedMode == feedOff}
	res, err := middleware.Describe(cfg.Config)
	if err == nil {
		r.Table, err = source.GetFeedTable(res)
	}
	if err != nil {
		return r, p.file.At(e.at("known"), err)
	}
	r.Feed, err = p.acquireFeed(e, isWritable)
	return r, err
}

// acquireFeed returns the one feed of e's database, which all its resources and reloads share.
func (p *plan) acquireFeed(e entry, isWritable bool) (*changefeed.Feed, error) {
	feed, err := p.holder.Acquire(pool.NewKey[any]("feed", e.Known.SQL, isWritable),
		func() (*changefeed.Feed, error) { return dial.NewFeed(e.Known.SQL, p.file.Resolve("."), isWritable) },
		func(*changefeed.Feed) {}) // it stops with its last subscription
	return feed, p.file.At(e.at("known.sql"), err)
}

// addFeed gives cfg the feed that e asks for. plan.Stacks has none, because a replay and a
// validation must not connect to the database.
func (p *plan) addFeed(cfg *sluice.Config, e entry) (err error) {
	if e.Known.SQL != "" && e.Known.FeedMode != feedOff {
		cfg.Gate.RequireFeed = e.Known.FeedMode == feedRequired
		cfg.Feed, err = p.acquireFeed(e, false)
	}
	return err
}

// describeEvidence says what the 404s of the resource at index rest on, and the next step to a feed.
func (p *plan) describeEvidence(ctx context.Context, index int) (string, error) {
	cfg, e := p.Stacks[index], p.entries[index]
	withoutFeed := "unknown IDs are verified, and get 429 past a client's share"
	if cfg.Gate.Authoritative {
		withoutFeed = "the source is declared authoritative"
	}
	source, isSQL := cfg.Known.(bloomgate.SQLSource)
	switch {
	case !isSQL:
		return withoutFeed + "; a change feed needs known.sql", nil
	case e.Known.FeedMode == feedOff:
		return withoutFeed + "; known.feed is off", nil
	}
	r, err := p.newResourceFeed(index, source, false)
	if err != nil {
		return "", err
	}
	status, err := r.Feed.GetStatus(ctx, r.Table)
	if err == nil {
		err = status.CheckReady(r.Table)
	}
	switch {
	case err == nil:
		return strings.Join(append([]string{"a change feed proves that unknown IDs are absent"}, status.Warnings...), "; "), nil
	case e.Known.FeedMode == feedRequired:
		return "", fmt.Errorf("known.feed is required: %w", err)
	}
	return fmt.Sprintf("%s; no change feed: %v", withoutFeed, err), nil
}

package bloomgate

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/bloomgate/internal/source"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// GetFeedTable returns the table that a change feed follows when s is the source of res.
func (s SQLSource) GetFeedTable(res *middleware.Resource) (changefeed.Table, error) {
	keyColumns, err := s.config.ListKeyColumns(res)
	return changefeed.Table{Name: s.config.Table, KeyColumns: keyColumns, Where: s.config.Condition}, err
}

func (cfg Config) validateFeed() error {
	switch _, isSQL := cfg.Source.(SQLSource); {
	case cfg.Feed != nil && !isSQL:
		return setting.Errorf("Feed", "it follows a table; use it with a bloomgate.SQL source")
	case cfg.Feed == nil && cfg.RequireFeed:
		return setting.Errorf("RequireFeed", "it is set, but Feed is nil; make one with changefeed.New")
	}
	return nil
}

// subscribeToFeed makes the feed, if there is one, publish the source's table to the gate's log.
func (g *Gate) subscribeToFeed() error {
	sqlSource, isSQL := g.cfg.Source.(SQLSource)
	if g.cfg.Feed == nil || !isSQL {
		return nil
	}
	table, err := sqlSource.GetFeedTable(g.res)
	if err != nil {
		return err
	}
	g.feed, err = g.cfg.Feed.Subscribe(changefeed.SubscriptionConfig{
		Log: g.log, Table: table, FormatID: g.formatFeedKey, MaxStaleness: g.cfg.MaxStaleness,
	})
	if err == nil {
		g.cleanup = append(g.cleanup, g.feed.Close)
	}
	return err
}

// formatFeedKey converts a key exactly as a scan does.
func (g *Gate) formatFeedKey(key []any) (id string, ok bool) {
	id, err := g.res.Canonical(source.FormatRow(g.res, key))
	return id, err == nil
}

// waitForFeed runs before the first scan. Attaching resets the log, so a scan that began earlier
// would have to be repeated.
func (g *Gate) waitForFeed(ctx context.Context) error {
	if g.feed == nil {
		return nil
	}
	if err := g.feed.WaitUntilAttached(ctx); err != nil && g.cfg.RequireFeed {
		return fmt.Errorf("the change feed is required: %w", err)
	}
	return nil
}

func (g *Gate) getFeedStats() changefeed.Stats {
	if g.feed == nil {
		return changefeed.Stats{}
	}
	return g.feed.GetStats()
}

package gateway

import (
	"context"
	"maps"
	"os"
	"time"
)

const watchEvery = 250 * time.Millisecond

// watch reloads when a file has changed and then stood still, and whenever asked.
func (g *Gateway) watch(ctx context.Context, asked <-chan os.Signal) {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	tried := g.current.Load().plan.files
	last := tried
	for {
		select {
		case <-ctx.Done():
			return
		case <-asked:
			last = last.now()
		case <-tick.C:
			before := last
			if last = last.now(); maps.Equal(last, tried) || !maps.Equal(last, before) {
				continue
			}
		}
		if err := g.reload(ctx); err == nil {
			last = g.current.Load().plan.files
			g.logger.Info("sluice: config reloaded")
		} else if ctx.Err() == nil {
			g.logger.Error("sluice: the config was not reloaded, and the old one still serves", "error", err)
		}
		tried = last
	}
}

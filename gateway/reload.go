package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/gateway/config"
)

// A source that hangs must not keep later edits from being read.
const longestReload = 10 * time.Minute

// Reload makes file the config. New filters load first, while the old config serves; unchanged
// layers keep their state, and requests under way finish as they began. After an error nothing
// has changed.
func (g *Gateway) Reload(ctx context.Context, file *config.File) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.life.Err() != nil {
		return errors.New("gateway: Reload called after Close")
	}
	old := g.current.Load()
	if err := checkLive(old.plan.file, file); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, longestReload, errors.New("a filter did not load in 10 minutes; restart to load it in the background"))
	defer cancel()
	gen, err := g.build(ctx, file, old)
	if err != nil {
		return err
	}
	if err = gen.awaitFilters(ctx, old, func(*config.Known) bool { return true }); err == nil {
		err = file.At("rules", g.rules.Configure(gen.plan.Rules, file.RulesShadow || file.Shadow))
	}
	if err != nil {
		gen.close()
		return err
	}
	g.current.Store(gen)
	err = g.admin.SetStacks(gen.app.Stacks(), g.rules) // it refuses only what the plan has ruled out
	g.retiring.Go(func() {
		old.inFlight.drain(g.life)
		old.close()
	})
	return err
}

// reload reads the file again. A config made from flags is rebuilt as it is.
func (g *Gateway) reload(ctx context.Context) (err error) {
	file := g.cfg.File
	if file.Path != "" {
		if file, err = config.Load(file.Path); err != nil {
			return err
		}
	}
	return g.Reload(ctx, file)
}

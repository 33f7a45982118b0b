package rules

import (
	"context"
	"errors"
	"time"
)

const (
	// Often enough that a missed message still arrives within a second.
	pollEvery   = 750 * time.Millisecond
	syncTimeout = 2 * time.Second
)

// startSync fetches the fleet's rules, and keeps them in step until stop is called.
func (e *Engine) startSync(ctx context.Context) (stop func()) {
	_ = e.sync(ctx) // logged; an instance starts without Redis and joins later
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	wake, done := make(chan struct{}, 1), make(chan struct{})
	e.res.Redis().Listen(ctx, e.store.key, func(string) {
		select {
		case wake <- struct{}{}:
		default:
		}
	})
	go func() {
		defer close(done)
		poll := time.NewTicker(pollEvery)
		defer poll.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-wake:
			case <-poll.C:
			}
			_ = e.sync(ctx) // logged, and tried again at the next tick
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// sync leaves this instance and Redis each with the later record of every rule.
func (e *Engine) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	select {
	case e.store.turn <- struct{}{}:
		defer func() { <-e.store.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	err := e.exchange(ctx)
	if !errors.Is(err, context.Canceled) {
		e.noteSync(err)
	}
	return err
}

func (e *Engine) exchange(ctx context.Context) error {
	for {
		changed, err := e.store.read(ctx)
		if err != nil {
			return err
		}
		texts, version := e.reconcile(changed)
		if len(texts) == 0 {
			return nil
		}
		alone, err := e.store.write(ctx, version, texts)
		if err != nil {
			return err
		}
		if alone {
			e.reconcile(false) // finds that nothing is unsent any more
			return nil
		}
	}
}

// reconcile takes in what Redis has that is newer, and returns what Redis needs.
func (e *Engine) reconcile(changed bool) (texts map[string]string, version uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if changed {
		e.merge()
	} else if !e.unsent {
		return nil, 0
	}
	now, stored := e.res.Now(), e.store.texts
	texts = make(map[string]string)
	for id, r := range e.shared {
		// An ended rule goes up only to cover an older record. Otherwise an instance whose clock
		// is behind would keep putting back what another has forgotten.
		if stored[id] != r.text && (stored[id] != "" || !r.ended(now)) {
			texts[id] = r.text
		}
	}
	for _, id := range e.shared.forgettable(now) {
		if stored[id] != "" {
			texts[id] = ""
		} else {
			delete(e.shared, id)
		}
	}
	if e.unsent = len(texts) > 0; e.unsent && e.version <= e.store.version {
		e.version = e.store.version + 1
	}
	return texts, e.version
}

func (e *Engine) merge() {
	e.version = max(e.version, e.store.version)
	news := false
	for id, text := range e.store.texts {
		if e.shared[id].text == text {
			continue
		}
		if r := parseRecord(id, text); r.after(e.shared[id]) {
			e.shared[id], news = r, true
			if r.fault != nil {
				e.res.Logger().Warn("sluice: a shared rule cannot be applied here; if a newer version made it, upgrade this instance", "rule", id, "error", r.fault)
			}
		}
	}
	if news {
		e.rebuild()
	}
}

func (e *Engine) noteSync(err error) {
	e.mu.Lock()
	was := e.syncErr
	e.syncErr = err
	e.mu.Unlock()
	switch {
	case err != nil && was == nil:
		e.res.Logger().Warn("sluice: rules are not in step with Redis; those in force stay so, and edits wait here", "error", err)
	case err == nil && was != nil:
		e.res.Logger().Info("sluice: rules are in step with Redis again")
	}
}

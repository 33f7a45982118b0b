package rules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Errors of edits, beside ErrInvalid. After any of them nothing has changed.
var (
	ErrNotFound = errors.New("no such rule")
	ErrInConfig = errors.New("the rule is in the config; change it there")
)

// Edit is the result of a change, which is now in force on this instance.
type Edit struct {
	// Rules are those that were put, as List shows them: with IDs and defaults filled in.
	Rules   []Rule `json:"rules,omitempty"`
	Version uint64 `json:"version"`
	// Pending is set if Redis did not take the change. It reaches the other instances once Redis
	// does, provided that this one is still running.
	Pending bool `json:"pending"`
}

// Put adds shared rules, each in place of any with its ID: all of them, or none.
func (e *Engine) Put(ctx context.Context, rules ...Rule) (Edit, error) {
	return e.edit(ctx, rules, func(records, time.Time) ([]string, error) { return nil, nil })
}

// Replace is Put that also deletes every other shared rule.
func (e *Engine) Replace(ctx context.Context, rules []Rule) (Edit, error) {
	return e.edit(ctx, rules, func(shared records, now time.Time) (ids []string, _ error) {
		for id, r := range shared {
			if !r.ended(now) {
				ids = append(ids, id)
			}
		}
		return ids, nil
	})
}

// Delete removes a shared rule.
func (e *Engine) Delete(ctx context.Context, id string) (Edit, error) {
	return e.edit(ctx, nil, func(shared records, now time.Time) ([]string, error) {
		switch r, ok := shared[id]; {
		case ok && !r.ended(now):
			return []string{id}, nil
		case slices.ContainsFunc(e.config, func(c *compiled) bool { return c.ID == id }):
			return nil, fmt.Errorf("%q: %w", id, ErrInConfig)
		}
		return nil, fmt.Errorf("%.128q: %w", id, ErrNotFound)
	})
}

// deletionSelector picks the IDs that an edit deletes. It runs under e.mu.
type deletionSelector func(shared records, now time.Time) ([]string, error)

func (e *Engine) edit(ctx context.Context, rules []Rule, selectDeleted deletionSelector) (Edit, error) {
	put, err := compileAll(e.restoreHiddenValues(rules), e.res.Now())
	if err != nil {
		return Edit{}, err
	}
	// Catching up first makes this edit later than every one that has already returned.
	reachable := e.store != nil && e.sync(ctx) == nil
	if err := e.apply(put, selectDeleted); err != nil {
		return Edit{}, err
	}
	edit := Edit{Pending: e.store != nil && (!reachable || e.sync(ctx) != nil)}
	for _, c := range put {
		edit.Rules = append(edit.Rules, c.redact())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	edit.Version = e.version
	return edit, nil
}

// restoreHiddenValues lets rules from List be put back: where HeaderValue is the placeholder, it
// takes the value of the shared rule with the same ID. The header must be the same too, or changing
// it to User-Agent would make List reveal the value.
func (e *Engine) restoreHiddenValues(rules []Rule) []Rule {
	e.mu.Lock()
	defer e.mu.Unlock()
	rules = slices.Clone(rules)
	for i, r := range rules {
		if stored := e.shared[r.ID].rule; r.HeaderValue == hiddenValue && stored != nil && stored.HeaderValue != "" && strings.EqualFold(stored.Header, r.Header) {
			rules[i].HeaderValue = stored.HeaderValue
		}
	}
	return rules
}

func (e *Engine) apply(put []*compiled, selectDeleted deletionSelector) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.res.Now()
	deleted, err := selectDeleted(e.shared, now)
	if err != nil {
		return err
	}
	next, stamp := maps.Clone(e.shared), e.shared.nextStamp(now)
	for _, id := range deleted {
		next[id] = newRecord(stamp, nil)
	}
	for _, c := range put {
		next[c.ID] = newRecord(stamp, c)
	}
	for _, c := range e.config {
		if r := next[c.ID]; r.stamp == stamp && r.rule != nil {
			return fmt.Errorf("%q: %w", c.ID, ErrInConfig)
		}
	}
	// Edits that crossed may have passed the limit, and a delete must still work then.
	if err := checkCounts(next.live(now)); err != nil && len(put) > 0 {
		return err
	}
	if e.store == nil { // otherwise a sync forgets them, here and in Redis
		for _, id := range next.forgettable(now) {
			delete(next, id)
		}
	}
	e.shared, e.unsent = next, e.store != nil
	e.version++
	e.rebuild()
	return nil
}

package rules

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/telemetry"
)

// Status is a rule in force.
type Status struct {
	Rule Rule `json:"rule"`
	// InConfig is set for a rule from Config.Rules, which no edit can change.
	InConfig bool `json:"in_config"`
	// Hits counts the requests that it has matched on this instance.
	Hits uint64 `json:"hits"`
}

// Any other header's value may be a credential, and is shown as hiddenValue.
var nonSecretHeaders = []string{"Host", "Origin", "Referer", "User-Agent"}

const hiddenValue = "(hidden)"

// redact returns the rule as callers may see it.
func (c *compiled) redact() Rule {
	r := c.Rule
	if r.HeaderValue != "" && !slices.Contains(nonSecretHeaders, r.Header) {
		r.HeaderValue = hiddenValue
	}
	return r
}

// List returns the rules in force: the config's in their order, then the shared ones by ID.
// Header values are hidden where they could be secrets.
func (e *Engine) List() []Status {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.res.Now()
	shared := e.shared.live(now)
	slices.SortFunc(shared, func(a, b *compiled) int { return strings.Compare(a.ID, b.ID) })
	list := make([]Status, 0, len(e.config)+len(shared))
	for i, c := range slices.Concat(e.config, shared) {
		if !c.expired(now) {
			list = append(list, Status{Rule: c.redact(), InConfig: i < len(e.config), Hits: c.hits.load()})
		}
	}
	return list
}

// Stats describes the rule set.
type Stats struct {
	// Rules counts those in force.
	Rules int `json:"rules"`
	// Version grows with every edit of the shared rules.
	Version uint64 `json:"version"`
	// Pending is set while this instance holds edits that Redis lacks.
	Pending bool `json:"pending"`
	// Unreadable counts shared rules that this instance cannot apply.
	Unreadable int `json:"unreadable"`
	// Error says why the last exchange with Redis failed, if it did.
	Error  string `json:"error,omitempty"`
	Shadow bool   `json:"shadow"`
}

// Stats returns the state of the rule set.
func (e *Engine) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.res.Now()
	stats := Stats{Version: e.version, Pending: e.unsent, Shadow: e.shadow}
	for _, c := range append(e.shared.live(now), e.config...) {
		if !c.expired(now) {
			stats.Rules++
		}
	}
	for _, r := range e.shared {
		if r.fault != nil {
			stats.Unreadable++
		}
	}
	if e.syncErr != nil {
		stats.Error = e.syncErr.Error()
	}
	return stats
}

func (e *Engine) publish() (stop func()) {
	return telemetry.Observe(e.res.Meter(), e.res.Name(),
		telemetry.Series{Name: "sluice.rules.active", Unit: "{rule}", Help: "Rules in force.",
			Read: telemetry.Value(func() int { return e.Stats().Rules })},
		telemetry.Series{Name: "sluice.rules.version", Help: "Version of the shared rules.",
			Read: telemetry.Value(func() uint64 { return e.Stats().Version })},
		telemetry.Series{Name: "sluice.rules.pending", Help: "1 while this instance holds edits that Redis lacks.",
			Read: telemetry.Flag(func() bool { return e.Stats().Pending })})
}

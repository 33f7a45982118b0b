package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An ended rule is remembered, so that an old copy of Redis or a cut-off instance cannot bring
// it back.
const (
	keepEnded = 30 * 24 * time.Hour
	maxEnded  = 20_000
)

// record is the latest edit of one shared rule. Of two records for an ID the later wins, wherever
// and in whatever order they meet, so instances agree without a lock.
type record struct {
	stamp int64  // microseconds, and above any stamp that its author had seen
	text  string // as in Redis: the stamp, a space, and the rule's JSON unless it was deleted
	// rule is nil if it was deleted, or if fault says why this version of Sluice cannot apply it.
	rule  *compiled
	fault error
}

// records are keyed by rule ID.
type records map[string]record

func newRecord(stamp int64, rule *compiled) record {
	r := record{stamp: stamp, text: strconv.FormatInt(stamp, 10) + " ", rule: rule}
	if rule != nil {
		body, _ := json.Marshal(rule.Rule) // compile has checked the time
		r.text += string(body)
	}
	return r
}

func parseRecord(id, text string) record {
	stamp, body, _ := strings.Cut(text, " ")
	r := record{text: text}
	var rule Rule
	if n, err := strconv.ParseUint(stamp, 10, 62); err != nil {
		r.fault = fmt.Errorf("%.40q is not a time stamp", stamp)
	} else if r.stamp = int64(n); body != "" {
		if r.fault = json.Unmarshal([]byte(body), &rule); r.fault == nil {
			rule.ID = id
			r.rule, r.fault = compile(rule)
		}
	}
	return r
}

func (r record) after(other record) bool {
	return r.stamp > other.stamp || r.stamp == other.stamp && r.text > other.text
}

func (r record) ended(now time.Time) bool {
	return r.fault == nil && (r.rule == nil || r.rule.expired(now))
}

func (rs records) live(now time.Time) []*compiled {
	live := make([]*compiled, 0, len(rs))
	for _, r := range rs {
		if r.rule != nil && !r.ended(now) {
			live = append(live, r.rule)
		}
	}
	return live
}

// nextStamp holds even if this machine's clock is behind another's.
func (rs records) nextStamp(now time.Time) int64 {
	stamp := now.UnixMicro()
	for _, r := range rs {
		stamp = max(stamp, r.stamp+1)
	}
	return stamp
}

// forgettable returns the IDs of the ended rules that are too old or too many to remember.
func (rs records) forgettable(now time.Time) []string {
	var old, ended []string
	for id, r := range rs {
		switch {
		case !r.ended(now):
		case now.Sub(time.UnixMicro(r.stamp)) > keepEnded:
			old = append(old, id)
		default:
			ended = append(ended, id)
		}
	}
	if len(ended) > maxEnded {
		slices.SortFunc(ended, func(a, b string) int { return cmp.Or(cmp.Compare(rs[b].stamp, rs[a].stamp), cmp.Compare(a, b)) })
		old = append(old, ended[maxEnded:]...)
	}
	return old
}

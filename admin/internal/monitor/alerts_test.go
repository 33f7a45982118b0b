package monitor

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

const (
	scenarioLength = 18 * time.Minute
	// Each scenario has one point until this time, and another from then on.
	turn = 11 * time.Minute
)

var originFound = ended(middleware.OriginFound)

// Counts are for one step: 30 is 10 a second.
var scenarios = []struct {
	name          string
	before, after point
	fires         []string
}{
	{"idle", point{}, point{}, nil},
	{"idle with a stale cache", point{presentEntries: 500, absentEntries: 500}, point{presentEntries: 500, absentEntries: 500}, nil},
	{"fresh start, cold and busy", nil, point{originFound: 300, originAbsent: 300, cacheMisses: 600, presentEntries: 500}, nil},
	{"a trickle triples", point{originFound: 3}, point{originFound: 3, originAbsent: 9, cacheMisses: 12, presentEntries: 5, absentEntries: 50}, nil},
	{"a cache of absent IDs alone", point{cacheMisses: 90, absentEntries: 900}, point{cacheMisses: 90, absentEntries: 900}, nil},
	{"just under each threshold", point{originFound: 300}, point{originFound: 360, originAbsent: 80, cacheHits: 72, cacheMisses: 28, presentEntries: 820, absentEntries: 180}, nil},
	{"always many absent", point{originFound: 100, originAbsent: 100}, point{originFound: 100, originAbsent: 100}, nil},
	{"misses", point{cacheHits: 100, presentEntries: 9}, point{cacheHits: 66, cacheMisses: 34, presentEntries: 9}, []string{"SluiceCacheMissesHigh"}},
	{"absent entries", point{}, point{cacheHits: 30, presentEntries: 780, absentEntries: 220}, []string{"SluiceAbsentEntriesHigh"}},
	{"origin rate", point{originFound: 300}, point{originFound: 540}, []string{"SluiceOriginRateUp"}},
	{"absent share", point{originFound: 300}, point{originFound: 210, originAbsent: 90}, []string{"SluiceOriginAbsentJump"}},
	{"a flood out of silence", point{}, point{originAbsent: 900}, []string{"SluiceOriginAbsentJump", "SluiceOriginRateUp"}},
	{"full filter", point{}, point{overTarget: 1}, []string{"SluiceFilterOverTarget"}},
	{"false absent", point{}, point{falseAbsent: 1}, []string{"SluiceFalseAbsent"}},
	{"Redis fails", point{}, point{redisDown: 1, unsure: 1}, []string{"SluiceRedisDown", "SluiceUnsure"}},
}

// play returns a scenario's history, and the built-in alerts at each step. A nil point means that
// the service is not running.
func play(before, after point) (h history, alerts []map[string]Alert) {
	h = make(history)
	for at := range stepsIn(scenarioLength) {
		p := before
		if at >= stepsIn(turn) {
			p = after
		}
		if p != nil {
			h.add(at, p)
			h.add(at, point{running: 1})
		}
		kept := maps.Clone(h)
		kept.trim(at)
		alerts = append(alerts, make(map[string]Alert))
		for _, a := range firing("shops", kept, at) {
			alerts[at][a.Name] = a
		}
	}
	return h, alerts
}

// promSeries writes a history as the metrics that it would have come from.
func promSeries(h history) (list []map[string]string) {
	add := func(name, labels string, value func(point) float64) {
		var values []string
		var total float64
		for at := range stepsIn(scenarioLength) {
			if !strings.HasSuffix(name, "_total") {
				total = 0
			}
			if total += value(h[at]); h[at] == nil {
				values = append(values, "_")
			} else {
				values = append(values, fmt.Sprint(total))
			}
		}
		list = append(list, map[string]string{"series": name + `{resource="shops",` + labels + "}", "values": strings.Join(values, " ")})
	}
	of := func(m measure) func(point) float64 { return func(p point) float64 { return p[m] } }
	add("sluice_requests_total", `layer="origin",reason="found"`, of(originFound))
	add("sluice_requests_total", `layer="origin",reason="absent"`, of(originAbsent))
	add("sluice_cache_lookups_total", `result="memory"`, of(cacheHits))
	add("sluice_cache_lookups_total", `result="miss"`, of(cacheMisses))
	add("sluice_cache_entries", `kind="present"`, of(presentEntries))
	add("sluice_cache_entries", `kind="absent"`, of(absentEntries))
	add("sluice_audit_mismatches_total", `kind="false_absent"`, of(falseAbsent))
	add("sluice_log_unsure", "", of(unsure))
	add("sluice_redis_up", "", func(p point) float64 { return 1 - p[redisDown] })
	add("sluice_filter_false_positive_rate", `kind="target"`, func(point) float64 { return 0.01 })
	add("sluice_filter_false_positive_rate", `kind="expected"`, func(p point) float64 {
		return 0.01 * (TargetMargin - 0.01 + 0.02*p[overTarget])
	})
	return list
}

type object = map[string]any

func TestBuiltInAlertsAgreeWithPrometheus(t *testing.T) {
	testenv.RequireLong(t)
	var tests []object
	for _, s := range scenarios {
		h, alerts := play(s.before, s.after)
		var checks []object
		fired := make(map[string]Alert)
		for at := 2; at < len(alerts)-2; at += 5 {
			maps.Copy(fired, alerts[at])
			for _, rule := range alertRules {
				// Prometheus versions differ on a window's edge, so two steps either way are let pass.
				a, on := alerts[at-2][rule.name]
				if _, later := alerts[at+2][rule.name]; on != later {
					continue
				}
				expected := []object{}
				if on {
					expected = append(expected, object{"exp_labels": object{"resource": a.Resource, "severity": a.Severity}, "exp_annotations": object{"summary": a.Summary}})
				}
				checks = append(checks, object{"alertname": rule.name, "eval_time": (time.Duration(at) * Step).String(), "exp_alerts": expected})
			}
		}
		if got := slices.Sorted(maps.Keys(fired)); !slices.Equal(got, s.fires) {
			t.Errorf("%s: %v fired, want %v", s.name, got, s.fires)
		}
		tests = append(tests, object{"name": s.name, "interval": Step.String(), "input_series": promSeries(h), "alert_rule_test": checks})
	}

	docs, err := filepath.Abs("../../../docs")
	if err != nil {
		t.Fatal(err)
	}
	rules := filepath.Join(docs, "alerts.yml")
	if text, err := os.ReadFile(rules); err != nil || strings.Count(string(text), "- alert:") != len(alertRules) {
		t.Errorf("alerts.yml does not hold the %d built-in alerts (%v)", len(alertRules), err)
	}
	generated := filepath.Join(t.TempDir(), "agree.yml")
	text, _ := json.Marshal(object{"rule_files": []string{rules}, "evaluation_interval": Step.String(), "tests": tests})
	if err := os.WriteFile(generated, text, 0o600); err != nil {
		t.Fatal(err)
	}
	promtool := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), "test", "rules", filepath.Join(docs, "alerts_test.yml"), generated)
	if output, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v\n%.3000s", err, output)
	}
}

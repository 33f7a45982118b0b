package rules_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/sluice/sluice/rules"
)

func TestAnInvalidRuleIsRefusedAndChangesNothing(t *testing.T) {
	a := newApp(t, nil)
	for text, reason := range map[string]string{
		`{}`:                            `action ""`,
		`"deny"`:                        "JSON object",
		`{"action":"deny"}`:             "every request",
		`{"action":"block","user":"a"}`: `action "block"`,
		`{"action":"deny","user":"a","ip":"10.0.0.1"}`:                     `"ip"`,
		`{"action":"deny","address":["10.0.0.1"]}`:                         "address: give one string",
		`{"action":"deny","address":"10.0.0.0/33"}`:                        "address:",
		`{"action":"deny","pattern":"^a\\d+$"}`:                            "not a regular expression",
		`{"action":"deny","pattern":"a\\"}`:                                "backslash",
		`{"action":"deny","pattern":"` + strings.Repeat("a", 513) + `"}`:   "pattern: use at most 512",
		`{"action":"deny","resource":"/shops/:id"}`:                        "resource's name",
		`{"action":"deny","header":"X-A: b"}`:                              "name alone",
		`{"action":"deny","header_value":"b"}`:                             "needs header",
		`{"action":"deny","user":"a","ttl":60}`:                            "expires_in",
		`{"action":"deny","user":"a","limit":"1/s"}`:                       "action limit",
		`{"action":"deny","user":"a","per":"id"}`:                          "per needs",
		`{"action":"deny","user":"a","id":".."}`:                           `id ".."`,
		`{"action":"deny","user":"a","id":"fine"}`:                         "used twice",
		`{"action":"deny","user":"a","expires_at":"2001-01-01T00:00:00Z"}`: "has passed",
		`{"action":"deny","user":"a","expires_in":-1}`:                     "expires_in -1",
		`{"action":"deny","threshold":5}`:                                  "time_window 0",
		`{"action":"deny","threshold":"5","time_window":1}`:                "threshold: give a whole number",
		`{"action":"deny","threshold":5,"time_window":0.5}`:                "whole seconds",
		`{"action":"deny","threshold":5,"time_window":1,"per":"ip"}`:       `per "ip"`,
		`{"action":"deny","user":"a","rule_type":"frequency"}`:             "threshold 0",
		`{"action":"deny","user":"a","rule_type":"regex"}`:                 `rule_type "regex"`,
		`{"action":"deny","user":1.5}`:                                     "user: give one string",
		`{"action":"deny","user":"a","expires_at":"2130-01-01"}`:           "a time and a zone",
		`{"action":"deny","user":"a","user":"b"}`:                          `duplicate field "user"`,
		`{"action":"deny","user":"a","User":"b"}`:                          `duplicate field "user"`,
		`{"action":"deny","header":"A","header_value":"“*bot*”"}`:          "header_value is enclosed in curly quotes",
		`{"action":"deny","user":"a\u00a0"}`:                               "user starts or ends with white space",
		`{"action":"cache_null"}`:                                          "ttl 0",
		`{"action":"limit"}`:                                               "not a rate",
		`{"action":"limit","limit":"1/s","burst":-1}`:                      "burst",
	} {
		var r rules.Rule
		err := json.Unmarshal([]byte(text), &r)
		if err == nil {
			_, err = a.Put(t.Context(), rules.Rule{ID: "fine", Action: rules.Count}, r)
		}
		if !errors.Is(err, rules.ErrInvalid) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.80s: got %v, expected %q", text, err, reason)
		}
	}
	if a.Stats() != (rules.Stats{}) {
		t.Errorf("changed: %+v", a.Stats())
	}
}

func TestBlankConditionIsRefused(t *testing.T) {
	for _, field := range []string{"resource", "pattern", "address", "user", "header", "header_value", "threshold", "time_window", "expires_at", "expires_in"} {
		for _, blank := range []string{`""`, `" "`, `null`} {
			var r rules.Rule
			err := json.Unmarshal(fmt.Appendf(nil, `{"action":"count",%q:%s}`, field, blank), &r)
			if !errors.Is(err, rules.ErrInvalid) || !strings.Contains(err.Error(), field+" is blank") {
				t.Errorf("%s: %s: got %v", field, blank, err)
			}
		}
	}
	if got := parse(t, `{"id":"","note":null,"per":"","burst":null,"ttl":null,"action":"count"}`)[0]; got != (rules.Rule{Action: rules.Count}) {
		t.Errorf("blank fields that are not conditions: got %+v", got)
	}
}

func TestYAML(t *testing.T) {
	var got []rules.Rule
	const text = "- {rule_type: frequency, pattern: product_*, time_window: 60, threshold: 100, action: cache_null, ttl: 5m}"
	expected := rules.Rule{Type: "frequency", Pattern: "product_*", TimeWindow: 60, Threshold: 100, Action: rules.CacheNull, TTL: 300}
	if err := yaml.UnmarshalWithOptions([]byte(text), &got, yaml.Strict()); err != nil || got[0] != expected {
		t.Errorf("got %+v, %v", got, err)
	}
	if err := yaml.Unmarshal([]byte("- action: deny\n  user: a\n  address:"), &got); !errors.Is(err, rules.ErrInvalid) {
		t.Errorf("blank address: got %v, expected ErrInvalid", err)
	}
}

func TestEverydaySpellings(t *testing.T) {
	got := parse(t, `{"id":1,"pattern":9007199254740993,"user":42,"header_value":2,"ttl":"7d","expires_at":"2130-01-01 00:00:00Z"}`)[0]
	expected := rules.Rule{ID: "1", Pattern: "9007199254740993", User: "42", HeaderValue: "2", TTL: 7 * 86400, ExpiresAt: time.Date(2130, 1, 1, 0, 0, 0, 0, time.UTC)}
	if got != expected {
		t.Errorf("got %+v", got)
	}
}

func TestExpiryZoneForms(t *testing.T) {
	expected := time.Date(2130, 1, 1, 10, 0, 0, 0, time.UTC)
	for _, text := range []string{"2130-01-01T10:00:00+0000", "2130-01-01 12:00:00+02", "2130-01-01 05:00:00 -0500", "2130-01-01T15:30:00.000+05:30"} {
		if got := parse(t, `{"expires_at":"`+text+`"}`)[0].ExpiresAt; !got.Equal(expected) {
			t.Errorf("%s: got %v, expected %v", text, got, expected)
		}
	}
}

func TestTooManyRules(t *testing.T) {
	for action, most := range map[rules.Action]int{rules.Deny: 10_000, rules.Limit: 256} {
		list := make([]rules.Rule, most+1)
		for i := range list {
			if list[i] = (rules.Rule{Action: action, User: fmt.Sprint(i)}); action == rules.Limit {
				list[i].Limit = "1/s"
			}
		}
		a := newApp(t, nil)
		if _, err := a.Put(t.Context(), list[:most]...); err != nil {
			t.Fatal(err)
		}
		if _, err := a.Put(t.Context(), list[most]); !errors.Is(err, rules.ErrInvalid) || a.Stats().Rules != most {
			t.Errorf("%s: %v, %+v", action, err, a.Stats())
		}
	}
}

func TestBlockingTwiceMovesTheExpiry(t *testing.T) {
	a := newApp(t, nil)
	a.put(`{"action":"deny","address":"192.0.2.1","expires_in":60}`)
	a.expect("/about", denied)
	expected := a.put(`{"action":"deny","address":"192.0.2.1/32","expires_in":600}`).Rules[0]
	if list := a.List(); len(list) != 1 || list[0].Rule != expected || list[0].Hits != 1 {
		t.Errorf("%+v", list)
	}
	if again, err := a.Put(t.Context(), expected); err != nil || again.Rules[0] != expected {
		t.Errorf("a listed rule does not go back in as it is: %+v, %v", again, err)
	}
}

func TestConfigAndSharedRulesStayApart(t *testing.T) {
	const limit = `{"id":"limit","action":"limit","limit":"1/h"}`
	a := newApp(t, nil, limit, `{"id":"old","action":"count"}`)
	a.put(`{"id":"a","action":"count"}`, `{"id":"b","action":"count"}`)
	a.expect("/about", ok)
	if err := a.Configure(parse(t, limit), false); err != nil || a.ids() != "limit a b" {
		t.Errorf("after a reload: %s, %v", a.ids(), err)
	}
	a.expect("/about", limited)
	if err := a.Configure(parse(t, `{"action":"count","expires_in":60}`), false); !errors.Is(err, rules.ErrInvalid) || a.ids() != "limit a b" {
		t.Errorf("after a bad reload: %s, %v", a.ids(), err)
	}
	if _, err := a.Replace(t.Context(), parse(t, `{"id":"b","action":"count"}`, `{"id":"c","action":"count"}`)); err != nil || a.ids() != "limit b c" {
		t.Errorf("after Replace: %s, %v", a.ids(), err)
	}
	_, put := a.Put(t.Context(), parse(t, limit)...)
	_, inConfig := a.Delete(t.Context(), "limit")
	_, gone := a.Delete(t.Context(), "a")
	if !errors.Is(put, rules.ErrInConfig) || !errors.Is(inConfig, rules.ErrInConfig) || !errors.Is(gone, rules.ErrNotFound) {
		t.Errorf("got %v; %v; %v", put, inConfig, gone)
	}
}

func TestSecretsAreNotShown(t *testing.T) {
	a := newApp(t, nil, `{"action":"allow","header":"X-Key","header_value":"s3cret"}`)
	edit, err := a.Put(t.Context(), rules.Rule{Action: rules.Deny, Header: "authorization", HeaderValue: "s3cret-leaked"},
		rules.Rule{Action: rules.Count, Header: "user-agent", HeaderValue: "crawler*"})
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{fmt.Sprint(a.List()), fmt.Sprint(edit)} {
		if strings.Contains(text, "s3cret") || !strings.Contains(text, "crawler*") {
			t.Error(text)
		}
	}
	if _, err := a.Put(t.Context(), edit.Rules[0]); err != nil {
		t.Errorf("putting back a rule with its value hidden: %v", err)
	}
	otherID, otherHeader := edit.Rules[0], edit.Rules[0]
	otherID.ID, otherHeader.Header = "new", "User-Agent"
	for _, r := range []rules.Rule{otherID, otherHeader} {
		if _, err := a.Put(t.Context(), r); !errors.Is(err, rules.ErrInvalid) {
			t.Errorf("%+v: got %v, expected ErrInvalid", r, err)
		}
	}
	a.expect("/about Authorization s3cret-leaked", denied)
	if a.expect("/about X-Key s3cret", ok); !a.exempt {
		t.Error("hiding the value broke the rule")
	}
}

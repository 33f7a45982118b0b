package admin_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/rules"
)

func TestRuleListingCanBePutBack(t *testing.T) {
	a := newApp(t, token, sluice.Config{})
	a.call(200, "POST", "/v1/rules", "\ufeff"+`[{"id": "key", "header": "X-Key", "header_value": "s3cret", "action": "deny"},
		{"id": "slow", "pattern": "1*", "action": "limit", "limit": "2/s", "expires_in": "1h"}]`)
	listing := a.call(200, "GET", "/v1/rules", "")
	for _, body := range []string{listing.Raw, listing.Get("rules").Raw} {
		a.call(200, "PUT", "/v1/rules", body)
		if got := a.call(200, "GET", "/v1/rules", "").Get("rules").Raw; got != listing.Get("rules").Raw {
			t.Errorf("got %s, expected %s", got, listing.Get("rules").Raw)
		}
	}
	if status := a.shop("2", "X-Key", "s3cret"); status != 403 {
		t.Errorf("the hidden header value was lost: status %d, expected 403", status)
	}
}

func TestRuleErrorsNameTheCause(t *testing.T) {
	a := newApp(t, token, sluice.Config{})
	for body, expected := range map[string]string{
		"[{\"action\": \"deny\",\n\"user\": \"a\", \"user\": \"b\"}]":      `line 2: duplicate field "user"`,
		"[\n\n{“action”: “deny”}]":                                         "line 3: invalid character '“'",
		`[{"action": "count"}`:                                             "line 1: the JSON is incomplete",
		"{\"action\": \"count\"}\n{\"action\": \"count\"}":                 "line 2",
		`[{"action": "count"}, {"action": "deny", "address": null}]`:       "rule 2: invalid rule: address is blank",
		`[{"action": "deny", "resource": "shop", "address": "192.0.2.1"}]`: `no resource is named "shop": use one of shops`,
		`[{"action": "deny", "pattern": "/shops/*"}]`:                      "matches no valid ID of shops (int IDs)",
	} {
		for _, method := range []string{"POST", "PUT"} {
			if detail := a.call(400, method, "/v1/rules", body).Get("detail").Str; !strings.Contains(detail, expected) {
				t.Errorf("%s %q: got %q, expected %q", method, body, detail, expected)
			}
		}
	}
}

func TestRulePatternMayNameACompositeKey(t *testing.T) {
	engine := must(rules.New(t.Context(), rules.Config{}))
	defer engine.Close()
	stack := must(sluice.New(t.Context(), sluice.Config{Route: "/orgs/:org/tickets/:id", KeyParams: []string{"org"}, Rules: engine}))
	defer func() { _ = stack.Close() }()
	a := &app{t: t, admin: must(admin.New(admin.Config{Stacks: []*sluice.Stack{stack}, Token: token}))}
	defer a.admin.Close()
	a.call(200, "POST", "/v1/rules", `{"action": "deny", "pattern": "acme/*"}`)
}

package middleware_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

const uuid = "123e4567-e89b-42d3-a456-426614174000"

func TestValidate(t *testing.T) {
	type rule = middleware.IDRule
	text := middleware.String
	for _, c := range []struct {
		rule             rule
		raw, id, problem string
	}{
		{raw: "7", id: "7"},
		{raw: "007", id: "7"},
		{raw: "9223372036854775807", id: "9223372036854775807"},
		{raw: "", problem: "empty"},
		{raw: "0", problem: "from 1 to"},
		{raw: "-1", problem: "from 1 to"},
		{raw: "9223372036854775808", problem: "from 1 to"},
		{raw: "18446744073709551623", problem: "from 1 to"}, // 7 modulo 2^64
		{raw: "abc", problem: "whole number"},
		{raw: "+7", problem: "whole number"},
		{raw: "7 ", problem: "whole number"},
		{raw: "1e3", problem: "whole number"},
		{raw: "٧", problem: "whole number"},
		{raw: strings.Repeat("1", 5000), problem: "longer than"},
		{rule: rule{AllowZero: true}, raw: "-00", id: "0"},
		{rule: rule{Min: -9}, raw: "-007", id: "-7"},
		{rule: rule{Min: 10, Max: 20}, raw: "21", problem: "from 10 to 20"},
		{rule: rule{Tag: "gt=5"}, raw: "6", id: "6"},
		{rule: rule{Tag: "gt=5"}, raw: "0000005", problem: "required format"},
		{rule: rule{Kind: middleware.UUID, Tag: "uuid4"}, raw: strings.ToUpper(uuid), id: uuid},
		{rule: rule{Kind: middleware.UUID}, raw: uuid[1:] + "g", problem: "UUID"},
		{rule: rule{Kind: middleware.UUID}, raw: strings.Replace(uuid, "e", "g", 1), problem: "UUID"},
		{rule: rule{Kind: text}, raw: "Café 7", id: "Café 7"},
		{rule: rule{Kind: text, IgnoreCase: true}, raw: "CAFÉ", id: "café"},
		{rule: rule{Kind: text}, raw: "a\nb", problem: "control"},
		{rule: rule{Kind: text}, raw: "\xff", problem: "UTF-8"},
		{rule: rule{Kind: text, MaxLen: 3}, raw: "abcd", problem: "longer than 3"},
		{rule: rule{Kind: text, Pattern: "a|b"}, raw: "ab", problem: "required format"},
	} {
		var id string
		res := resource(t, middleware.Config{Route: "/shops", Query: "id", ID: c.rule})
		got := testenv.Get(engine(res.Handler(middleware.Validator{}, peek(func(v *middleware.Visit) { id = v.ID() }))), "/shops?id="+url.QueryEscape(c.raw))
		if id != c.id {
			t.Errorf("%.30q passed as %q, want %q", c.raw, id, c.id)
		}
		if c.problem == "" {
			continue
		}
		var doc struct {
			Status int
			Detail string
		}
		if err := json.Unmarshal(got.Body.Bytes(), &doc); err != nil || got.Code != 400 || doc.Status != 400 || !strings.Contains(doc.Detail, c.problem) ||
			got.Header().Get("Content-Type") != "application/problem+json" || got.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("%.30q: %d %v %s", c.raw, got.Code, got.Header(), got.Body)
		}
	}
}

func TestRepeatedIDParameter(t *testing.T) {
	r := engine(resource(t, middleware.Config{Route: "/shops", Query: "id"}).Handler(middleware.Validator{}))
	for _, query := range []string{"id=1&id=1", "id=1&%69d=2", "id&id=2"} {
		if got := testenv.Get(r, "/shops?"+query); got.Code != http.StatusBadRequest {
			t.Errorf("%s: %d", query, got.Code)
		}
	}
}

func checkAgainstStrconv(t *testing.T, res *middleware.Resource, raw string) {
	t.Helper()
	want := ""
	if n, err := strconv.ParseInt(raw, 10, 64); err == nil && raw[0] != '+' && len(raw) <= 64 {
		want = strconv.FormatInt(n, 10)
	}
	if got, err := res.Canonical(raw); got != want || (err == nil) != (want != "") {
		t.Errorf("Canonical(%q) = %q, %v; want %q", raw, got, err, want)
	}
}

func TestSpellingsShareOneCanonicalForm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ints := resource(t, middleware.Config{Route: "/shops/:id"})
	uuids := resource(t, middleware.Config{Route: "/shops/:id", ID: middleware.IDRule{Kind: middleware.UUID}})
	for range 20_000 {
		sign, zeros := []string{"", "-"}[random.IntN(2)], strings.Repeat("0", random.IntN(4))
		checkAgainstStrconv(t, ints, sign+zeros+strconv.FormatUint(random.Uint64()>>random.IntN(64), 10))
		mixed := strings.Map(func(c rune) rune {
			if c != '-' {
				return rune("0123456789abcdefABCDEF"[random.IntN(22)])
			}
			return c
		}, uuid)
		if got, _ := uuids.Canonical(mixed); got != strings.ToLower(mixed) {
			t.Fatalf("Canonical(%q) = %q", mixed, got)
		}
	}
}

func FuzzIntID(f *testing.F) {
	for _, seed := range []string{"007", "-0", "-", strconv.Itoa(math.MinInt32), "-9223372036854775808", "-9223372036854775809"} {
		f.Add(seed)
	}
	res := resource(f, middleware.Config{Route: "/shops/:id"})
	f.Fuzz(func(t *testing.T, raw string) { checkAgainstStrconv(t, res, raw) })
}

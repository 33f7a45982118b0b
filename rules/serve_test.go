package rules_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/test/testenv"
)

func TestConditions(t *testing.T) {
	const uuid = "123e4567-e89b-42d3-a456-426614174000"
	for conditions, requests := range map[string]struct{ match, miss []string }{
		`"resource":"shops"`:                     {[]string{"/shops/1"}, []string{"/products/1", "/about"}},
		`"pattern":"product_*"`:                  {[]string{"/products/product_", "/products/product_9", "/tags/PRODUCT_9"}, []string{"/products/Product_9", "/products/a_product_9", "/about"}},
		`"pattern":"*"`:                          {[]string{"/shops/1"}, []string{"/about"}},
		`"pattern":"7"`:                          {[]string{"/shops/7", "/shops/007"}, []string{"/shops/70", "/products/007"}},
		`"pattern":"007"`:                        {[]string{"/shops/7", "/products/007"}, []string{"/products/7"}},
		`"pattern":"123E*"`:                      {[]string{"/orders/" + uuid, "/tags/123e", "/products/123E"}, []string{"/products/123e"}},
		`"pattern":"a\\*"`:                       {[]string{"/products/a*"}, []string{"/products/ab"}},
		`"address":"198.51.100.0/24"`:            {[]string{"/about peer 198.51.100.9:1", "/shops/1 peer [::ffff:198.51.100.9]:1"}, []string{"/about peer 198.51.101.9:1", "/about X-Forwarded-For 198.51.100.9", "/about peer @"}},
		`"address":"2001:db8::1"`:                {[]string{"/about peer [2001:db8::2]:1"}, []string{"/about peer [2001:db8:0:1::1]:1"}},
		`"address":"2001:db8::1/128"`:            {[]string{"/about peer [2001:db8::1]:1"}, []string{"/about peer [2001:db8::2]:1"}},
		`"user":"u1"`:                            {[]string{"/about User u1"}, []string{"/about User u10", "/about"}},
		`"header":"x-bad"`:                       {[]string{"/about X-Bad 1"}, []string{"/about"}},
		`"header":"host","header_value":"a.*"`:   {[]string{"http://a.example/about"}, []string{"/about"}},
		`"header":"X-A","header_value":"*bot/*"`: {[]string{"/about X-A x/bot/2", "/about X-A fine X-A bot/"}, []string{"/about X-A bot"}},
		`"address":"0.0.0.0/0","user":"u1","pattern":"1*","header":"X-A"`: {
			[]string{"/shops/12 User u1 X-A 1"}, []string{"/shops/22 User u1 X-A 1", "/shops/12 User u2 X-A 1", "/shops/12 User u1"}},
	} {
		t.Run(conditions, func(t *testing.T) {
			a := newApp(t, nil, `{"action":"deny",`+conditions+`}`)
			for _, request := range requests.match {
				a.expect(request, denied)
			}
			for _, request := range requests.miss {
				a.expect(request, ok)
			}
		})
	}
}

// The index must find exactly what trying every rule in turn finds.
func TestTheIndexAgreesWithAPlainScan(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func(letters string) (s string) {
		for range 1 + random.IntN(5) {
			s += string(letters[random.IntN(len(letters))])
		}
		return s
	}
	addr := func() netip.Addr {
		return netip.AddrFrom4([4]byte{10, 0, byte(random.IntN(4)), byte(random.IntN(256))})
	}
	list, patterns := make([]rules.Rule, 300), make([]*regexp.Regexp, 300)
	for i := range list {
		list[i] = rules.Rule{ID: fmt.Sprint(i), Action: rules.Count}
		if i%3 != 0 {
			list[i].Address = netip.PrefixFrom(addr(), 20+random.IntN(13)).String()
		}
		patterns[i] = regexp.MustCompile("")
		if i%3 != 1 {
			list[i].Pattern = word("aAb**")
			patterns[i] = regexp.MustCompile("^" + strings.ReplaceAll(list[i].Pattern, "*", ".*") + "$")
		}
	}
	a := newApp(t, nil)
	if err := a.Configure(list, false); err != nil {
		t.Fatal(err)
	}
	want := make([]uint64, len(list))
	for range 1500 {
		id, client := word("aAb"), addr()
		testenv.Get(a.router, "/products/"+id, "peer", client.String()+":1")
		for i, r := range list {
			if patterns[i].MatchString(id) && (r.Address == "" || netip.MustParsePrefix(r.Address).Contains(client)) {
				want[i]++
			}
		}
	}
	for i, s := range a.List() {
		if s.Hits != want[i] {
			t.Errorf("%+v: %d hits, want %d", s.Rule, s.Hits, want[i])
		}
	}
}

func TestCacheNullPastAFrequency(t *testing.T) {
	a := newApp(t, nil, `{"rule_type": "frequency", "pattern": "product_*", "time_window": 60, "threshold": 100, "action": "cache_null", "ttl": 60}`)
	for i := 1; i <= 101; i++ {
		a.expect(fmt.Sprintf("/products/product_1 peer 192.0.2.%d:1", i), ok) // it exists, so it is served
		if hot := a.absentTTL == time.Minute; hot != (i > 100) {
			t.Fatalf("request %d: TTL %v", i, a.absentTTL)
		}
	}
	if a.expect("/products/product_2", ok); a.absentTTL != 0 {
		t.Errorf("another ID got TTL %v", a.absentTTL)
	}
}

func TestFrequencyWindows(t *testing.T) {
	a := newApp(t, nil, `{"threshold":2,"time_window":"1m","action":"deny"}`)
	a.expect("/shops/1", ok, ok) // each passes two handlers and counts once
	a.clock.Advance(time.Minute)
	a.expect("/shops/1", ok, ok, denied)
	a.expect("/shops/1 peer 198.51.100.1:1", ok)
	a.clock.Advance(time.Minute)
	a.expect("/shops/1", denied) // the window after
	a.clock.Advance(time.Minute)
	a.expect("/shops/1", ok, ok, denied)
	a.clock.Advance(2 * time.Minute)
	a.expect("/shops/1", ok)
}

func TestKeysOfFrequenciesAndLimits(t *testing.T) {
	for rule, refusal := range map[string]int{`"action":"deny","threshold":1,"time_window":60`: denied, `"action":"limit","limit":"1/m"`: limited} {
		const first = "/shops/1 User a peer [2001:db8::1]:1"
		for per, requests := range map[string][2]string{
			"client": {"/shops/2 User b peer [2001:db8::2]:1", "/shops/1 User a"},
			"id":     {"/shops/01 User b", "/products/1 User a peer [2001:db8::1]:1"},
			"user":   {"/about User a", "/shops/1 User b peer [2001:db8::1]:1"},
		} {
			a := newApp(t, nil, `{"per":"`+per+`",`+rule+`}`)
			a.expect(first, ok)
			a.expect(requests[0], refusal)
			a.expect(requests[1], ok)
			if per != "client" {
				a.expect("/about", ok, ok) // no ID and no user
			}
		}
		a := newApp(t, nil, `{"per":"rule",`+rule+`}`)
		a.expect(first, ok)
		a.expect("/about", refusal)
	}
}

func TestLimitRefills(t *testing.T) {
	a := newApp(t, nil, `{"action":"limit","limit":"6/m","burst":2}`)
	a.expect("/shops/1", ok, ok, limited)
	if got := testenv.Get(a.router, "/about").Header().Get("Retry-After"); got != "10" {
		t.Errorf("Retry-After is %q", got)
	}
	a.clock.Advance(10 * time.Second)
	a.expect("/shops/1", ok, limited)
}

func TestAllowSkipsLimitsButNotADeny(t *testing.T) {
	a := newApp(t, nil, `{"action":"limit","limit":"1/h"}`, `{"action":"allow","address":"10.0.0.0/8"}`, `{"action":"deny","address":"10.0.0.9"}`)
	if a.expect("/shops/1 peer 10.0.0.1:1", ok, ok, ok); !a.exempt {
		t.Error("not exempt")
	}
	a.expect("/shops/1 peer 10.0.0.9:1", denied)
	if a.expect("/shops/1", ok, limited); a.exempt {
		t.Error("a stranger is exempt")
	}
}

func TestARuleExpires(t *testing.T) {
	a := newApp(t, nil)
	a.put(`{"action":"deny","resource":"shops","expires_in":"1m"}`)
	a.clock.Advance(59 * time.Second)
	a.expect("/shops/1", denied)
	a.clock.Advance(time.Second)
	if a.expect("/shops/1", ok); a.ids() != "" || a.Stats().Rules != 0 {
		t.Errorf("still listed: %s", a.ids())
	}
}

func TestShadowOnlyCounts(t *testing.T) {
	list := []string{`{"action":"deny","resource":"shops"}`, `{"action":"cache_null","ttl":60}`}
	a := newApp(t, nil, list...)
	if err := a.Configure(parse(t, list...), true); err != nil {
		t.Fatal(err)
	}
	a.expect("/shops/1", ok)
	if n := a.shops.Stats().Shadowed[middleware.RuleDenied]; n != 1 || a.absentTTL != 0 {
		t.Errorf("%d shadowed, TTL %v", n, a.absentTTL)
	}
	if err := a.Configure(parse(t, `{"action":"deny","resource":"notes"}`), false); err != nil {
		t.Fatal(err)
	}
	notes := a.resource(middleware.Config{Route: "/notes/:id"})
	a.router.GET("/notes/:id", notes.Handler(a.Shadowed()))
	if a.expect("/notes/1", ok); notes.Stats().Shadowed[middleware.RuleDenied] != 1 {
		t.Errorf("%+v", notes.Stats())
	}
}

func TestAnEarlierHandlersShadowDoesNotLiftABlock(t *testing.T) {
	a := newApp(t, nil, block("x"))
	a.router = gin.New()
	a.router.GET("/shops/:id", a.shops.Handler(a.Shadowed()), a.Handler())
	if a.expect("/shops/1 User x", denied); a.List()[0].Hits != 1 {
		t.Errorf("%+v", a.List())
	}
}

func TestARepeatedHeaderCountsOnce(t *testing.T) {
	a := newApp(t, nil, `{"action":"count","header":"X-A"}`)
	if a.expect("/about X-A 1 X-A 2", ok); a.List()[0].Hits != 1 {
		t.Errorf("%+v", a.List())
	}
}

func TestFormatSuffixDoesNotEvadeAPattern(t *testing.T) {
	a := newApp(t, nil, `{"action":"deny","pattern":"secret"}`, `{"action":"deny","pattern":"7"}`)
	a.expect("/products/secret.json", denied)
	a.expect("/shops/7.json", denied)
	a.expect("/products/secrets.json", ok)
}

func TestPatternsWithStarsCountEachRequestOnce(t *testing.T) {
	longText := strings.Repeat("x", 70)
	a := newApp(t, nil,
		`{"id":"substring","action":"count","header":"X-A","header_value":"*bot*"}`,
		`{"id":"suffix","action":"count","header":"X-A","header_value":"*bot"}`,
		`{"id":"ordered","action":"count","header":"X-A","header_value":"*ro*bot*"}`,
		`{"id":"long","action":"count","header":"X-A","header_value":"*`+longText+`*"}`,
		`{"id":"user","action":"count","user":"u","header":"X-A","header_value":"*bot*"}`,
		`{"id":"two-forms","action":"count","pattern":"*AB*"}`)
	for _, request := range []string{"/products/AB-ab X-A botbot X-A robots", "/products/ab X-A bot-ro", "/tags/Ab User u X-A " + longText[:69]} {
		a.expect(request, ok)
	}
	expected := map[string]uint64{"substring": 2, "suffix": 1, "ordered": 1, "two-forms": 2}
	for _, status := range a.List() {
		if status.Hits != expected[status.Rule.ID] {
			t.Errorf("%s: %d hits, expected %d", status.Rule.ID, status.Hits, expected[status.Rule.ID])
		}
	}
}

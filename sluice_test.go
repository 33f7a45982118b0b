package sluice_test

import (
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/shed"
	"github.com/sluice/sluice/test/testenv"
)

const get, put = http.MethodGet, http.MethodPut

var noLag = changelog.Config{HoldOff: -1}

// exact makes false positives too rare to fail a test.
var exact = bloomgate.Config{FalsePositiveRate: 1e-9, Authoritative: true}

func everyLayer(t *testing.T, db *table) sluice.Config {
	engine, err := rules.New(t.Context(), rules.Config{Rules: []rules.Rule{{Action: rules.Deny, Address: "203.0.113.9"}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(engine.Close)
	return sluice.Config{
		Route: "/shops/:id", Explain: true, Rules: engine, PerIP: ratelimit.PerHour(8),
		Fingerprint: &fingerprint.Config{Max: 2, Window: 24 * time.Hour}, Abuse: &abuse.Config{},
		Known: db.source(), Gate: exact, Log: noLag, Shed: &shed.Config{MaxInFlight: 4},
	}
}

var tour = []struct{ method, target, peer, want string }{
	{get, "/shops/0", "203.0.113.9:1", "400 validate"},
	{get, "/shops/1", "203.0.113.9:1", "403 rules"},
	{get, "/shops/1", "", "200 origin"},
	{get, "/shops/1", "", "200 origin"},
	{get, "/shops/1", "", "429 fingerprint"},
	{get, "/shops/11", "", "404 bloomgate"},
	{http.MethodDelete, "/shops/2", "", "200 origin"},
	{get, "/shops/2", "", "404 origin"},
	{get, "/shops/2", "", "404 negcache"},
	{get, "/shops/3", "", "200 origin"},
	{get, "/shops/12", "", "429 ratelimit"},
}

func TestLayersStackInOrder(t *testing.T) {
	db := newTable(10)
	r := serve(db.handle, newStack(t, everyLayer(t, db)))
	for _, step := range tour {
		expect(t, r, step.method, step.target, step.want, "peer", step.peer)
	}
	expect(t, r, get, "/users/11", "404 ")
}

func TestShadowStopsNothing(t *testing.T) {
	db := newTable(10)
	cfg := everyLayer(t, db)
	cfg.Shadow = true
	stack := newStack(t, cfg)
	r := serve(db.handle, stack)
	for _, step := range tour {
		testenv.Send(r, step.method, step.target, "peer", step.peer)
	}
	stats, shadowed := stack.Resource().Stats(), map[string]bool{}
	for o := range stats.Requests {
		if !o.ReachedOrigin() {
			t.Errorf("a request ended at %v", o)
		}
	}
	for o := range stats.Shadowed {
		shadowed[o.Layer()] = true
	}
	if len(shadowed) != 6 {
		t.Errorf("shadow counts: %v", stats.Shadowed)
	}
}

func TestWriteIsSeenAtOnceOnEveryInstance(t *testing.T) {
	t.Parallel()
	db, addr := newTable(10), testenv.RedisAddr(t)
	var fleet []*sluice.Stack
	for range 2 {
		fleet = append(fleet, newStack(t, sluice.Config{
			Route: "/shops/:id", Redis: testenv.Client(t, addr), Known: db.source(), Public: true, Log: noLag,
			Cache: negcache.Config{TTL: time.Hour},
		}))
	}
	a, b := serve(db.handle, fleet[0]), serve(db.handle, fleet[1])
	for id := 11; id < 40; id++ {
		target := fmt.Sprint("/shops/", id)
		expect(t, b, get, target, "404 ")
		if id%2 == 0 {
			expect(t, a, put, fmt.Sprint("/shops/00", id), "200 ")
		} else if db.rows.Store(fmt.Sprint(id), true); fleet[0].Changed(t.Context(), fmt.Sprint(id)) != nil {
			t.Error("Changed failed")
		}
		expect(t, b, get, target, "200 ")
	}
}

func TestServesWhileRedisIsDownAndJoinsLater(t *testing.T) {
	t.Parallel()
	db, server := newTable(10), testenv.StartRedis(t)
	server.Kill()
	stack := newStack(t, sluice.Config{
		Route: "/shops/:id", Redis: server.Client(), Known: db.source(), Gate: exact, Log: noLag, Explain: true,
		PerIP: ratelimit.PerSecond(1_000_000), Fingerprint: &fingerprint.Config{},
	})
	r := serve(db.handle, stack)
	expect(t, r, get, "/shops/1", "200 origin")
	expect(t, r, get, "/shops/11", "404 origin")
	expect(t, r, put, "/shops/11", "200 origin")
	server.Start()
	testenv.WaitUntil(t, "the gate is sure", func() bool { return stack.Gate().Stats().Sure })
	expect(t, r, get, "/shops/11", "200 origin")
}

func TestStacksShareALimiter(t *testing.T) {
	limiter, err := ratelimit.New(ratelimit.Config{PerIP: ratelimit.PerHour(2)})
	if err != nil {
		t.Fatal(err)
	}
	defer limiter.Close()
	var stacks []*sluice.Stack
	for _, route := range []string{"", "/shops/:id", "/users/:id"} {
		stacks = append(stacks, newStack(t, sluice.Config{Route: route, Limiter: limiter, Explain: true}))
	}
	r := serve(newTable(10).handle, stacks...)
	expect(t, r, get, "/shops/1", "200 origin")
	expect(t, r, get, "/users/1", "200 origin")
	expect(t, r, get, "/users/2", "429 ratelimit")
}

func TestOuterCacheKeepsNothingOfAnInnerResource(t *testing.T) {
	shops := newStack(t, sluice.Config{Route: "/shops/:id", Log: noLag})
	reviews := newStack(t, sluice.Config{Route: "/shops/:id/reviews/:review", Log: noLag})
	status := http.StatusNotFound
	r := serve(func(c *gin.Context) { c.Status(status) }, shops, reviews)
	expect(t, r, get, "/shops/1/reviews/9", "404 ")
	status = http.StatusOK
	if err := reviews.Changed(t.Context(), "9"); err != nil {
		t.Fatal(err)
	}
	expect(t, r, get, "/shops/1/reviews/9", "200 ")
}

func TestRenew(t *testing.T) {
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shops.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	if _, err := db.Exec("CREATE TABLE shops (id INTEGER PRIMARY KEY)"); err != nil {
		t.Fatal(err)
	}
	config := func() sluice.Config {
		return quiet(sluice.Config{
			Route: "/shops/:id", PerIP: ratelimit.PerHour(5), Known: bloomgate.SQL(db, "shops", "id"), Log: noLag,
			Gate: bloomgate.Config{Authoritative: true, AskBudget: -1, PollEvery: -1}, Shed: &shed.Config{Breaker: &shed.Breaker{}},
		})
	}
	renew := func(old *sluice.Stack, change func(*sluice.Config)) *sluice.Stack {
		cfg := config()
		change(&cfg)
		next, err := old.Renew(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = next.Close() })
		return next
	}
	first := newStack(t, config())
	second := renew(first, func(c *sluice.Config) { c.Explain, c.Cache.MaxBody = true, 1024 })
	if second.Gate() != first.Gate() || second.Limiter() != first.Limiter() || second.Shed() != first.Shed() || second.Cache() == first.Cache() {
		t.Error("a change to the cache should replace the cache alone")
	}
	_ = first.Close()
	origin := newTable(0).handle
	expect(t, serve(origin, second), get, "/shops/7", "404 bloomgate")

	// Writes that the old stack is still serving reach a new one with a log of its own.
	third := renew(second, func(c *sluice.Config) { c.Explain, c.Name = true, "renamed" })
	expect(t, serve(origin, second), put, "/shops/7", "200 origin")
	expect(t, serve(origin, third), get, "/shops/7", "200 origin")

	// They still do once the stack between the two has gone.
	fourth := renew(third, func(c *sluice.Config) { c.Explain, c.Name = true, "renamed-again" })
	_ = third.Close()
	expect(t, serve(origin, fourth), get, "/shops/8", "404 bloomgate")
	expect(t, serve(origin, second), put, "/shops/8", "200 origin")
	expect(t, serve(origin, fourth), get, "/shops/8", "200 origin")
}

func TestBadConfigNamesTheField(t *testing.T) {
	const route = "/shops/:id"
	for field, cfg := range map[string]sluice.Config{
		"Route":        {Known: newTable(1).source()},
		"PerUser":      {Route: route, PerUser: ratelimit.PerSecond(1)},
		"Limits.PerIP": {Route: route, PerIP: ratelimit.PerSecond(1), Limits: ratelimit.Config{PerIP: ratelimit.PerSecond(2)}},
		"PerIP":        {Route: route, PerIP: ratelimit.PerSecond(-1)},
		"MaxInFlight":  {Route: route, PerIP: ratelimit.PerSecond(1), Shed: &shed.Config{}},
		"WriteOnly":    {Route: route, Log: changelog.Config{WriteOnly: true}},
	} {
		if _, err := sluice.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func TestChangedAfterClose(t *testing.T) {
	stack := newStack(t, sluice.Config{Route: "/shops/:id"})
	if err := errors.Join(stack.Close(), stack.Close()); err != nil {
		t.Fatal(err)
	}
	if err := stack.Changed(t.Context(), "7"); !errors.Is(err, changelog.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

// An announce can wait seconds for Redis or for a crashed instance, and reads need the slots meanwhile.
func TestAnnounceHoldsNoShedSlot(t *testing.T) {
	stack := newStack(t, sluice.Config{Route: "/shops/:id", Shed: &shed.Config{MaxInFlight: 1}, Explain: true})
	inFlight := -1
	defer stack.Log().Subscribe(changelog.Subscriber{Apply: func(time.Time, []changelog.Change) {
		inFlight = stack.Shed().Stats().InFlight
	}})()
	expect(t, serve(newTable(0).handle, stack), put, "/shops/1", "200 origin")
	if inFlight != 0 {
		t.Errorf("%d slots were taken during the announce", inFlight)
	}
}

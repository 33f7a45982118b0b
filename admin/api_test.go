package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/test/testenv"
)

const shops = "/v1/resources/shops"

func TestChanged(t *testing.T) {
	a := newApp(t, token, sluice.Config{})
	for _, id := range []string{"7", "8", "9007199254740993", "10"} {
		a.shops.Store(id, true)
		a.wantShop(id, 404)
	}
	want(t, a.call(200, "POST", shops+"/changed", `{"ids": ["007", 9007199254740993]}`), "announced", "2")
	a.wantShop("7", 200)
	a.wantShop("9007199254740993", 200)

	if detail := a.call(400, "POST", shops+"/changed", `{"ids": ["x", "8"]}`).Get("detail").Str; !strings.Contains(detail, "1 of 2") {
		t.Error(detail)
	}
	a.wantShop("8", 200)

	a.shops.Delete("7")
	a.wantShop("7", 200)
	a.call(200, "POST", shops+"/changed", `{"ids": ["7"], "deleted": true}`)
	a.wantShop("7", 404)

	a.call(200, "POST", shops+"/changed", `{"all": true}`)
	a.wantShop("10", 200)

	a.call(200, "POST", shops+"/changed", `{"ids": []}`)
	for _, body := range []string{``, `{}`, `null`, `[]`, `{"id": "7"}`, `{"ids": "7"}`, `{"ids": [1.5]}`, `{"ids": [null]}`, `{"ids": ["7"]}}`, `{"ids": ["7"], "all": true}`} {
		a.call(400, "POST", shops+"/changed", body)
	}
	a.call(413, "POST", shops+"/changed", strings.Repeat(" ", 8<<20+1))
	a.call(413, "POST", shops+"/changed", `{"ids": [`+strings.Repeat("1,", 100_000)+`1]}`)
	a.call(404, "POST", "/v1/resources/users/changed", `{"ids": ["7"]}`)
	a.call(405, "GET", shops+"/changed", "")
	a.call(404, "GET", "/v1/nothing", "")
}

func TestReadinessAndRebuild(t *testing.T) {
	var ids atomic.Int64
	loading := make(chan struct{})
	a := newApp(t, token, sluice.Config{Gate: bloomgate.Config{Background: true, Authoritative: true, FalsePositiveRate: 1e-9},
		Known: bloomgate.Func(func(ctx context.Context, yield func(string) bool) error {
			select {
			case <-loading:
			case <-ctx.Done():
			}
			if ids.Load() == 0 {
				return errors.New("the table is locked")
			}
			for id := int64(1); id <= ids.Load() && yield(strconv.FormatInt(id, 10)); {
				id++
			}
			return nil
		})})
	a.call(503, "GET", "/readyz", "")
	ids.Store(1)
	close(loading)
	testenv.WaitUntil(t, "ready", func() bool { return testenv.Get(a.admin, "/readyz").Code == http.StatusOK })

	a.wantShop("2", 404)
	ids.Store(2)
	want(t, a.call(200, "POST", shops+"/rebuild", ""), "ids", "2")
	a.wantShop("2", 200)

	ids.Store(0)
	if detail := a.call(502, "POST", shops+"/rebuild", "").Get("detail").Str; !strings.Contains(detail, "the table is locked") {
		t.Error(detail)
	}
}

func TestReset(t *testing.T) {
	once := ratelimit.Limit{Count: 1, Per: time.Hour}
	for name, c := range map[string]struct {
		cfg  sluice.Config
		body string
	}{
		"address":     {sluice.Config{PerIP: once}, `{"address": "2001:db8::/64"}`},
		"user":        {sluice.Config{PerUser: once, User: func(*gin.Context) string { return "ann" }}, `{"user": "ann"}`},
		"fingerprint": {sluice.Config{Fingerprint: &fingerprint.Config{Max: 1, Window: 24 * time.Hour}}, `{"address": "2001:db8::9"}`},
	} {
		t.Run(name, func(t *testing.T) {
			a, peer := newApp(t, token, c.cfg), []string{"peer", "[2001:db8::1]:1"}
			testenv.WaitUntil(t, "the client is limited", func() bool { return a.shop("1", peer...) == 429 })
			a.call(200, "POST", shops+"/reset", c.body)
			a.wantShop("1", 200, peer...)
			a.call(400, "POST", shops+"/reset", `{}`)
			a.call(400, "POST", shops+"/reset", `{"address": "10.0.0.0/8"}`)
		})
	}
	newApp(t, token, sluice.Config{}).call(409, "POST", shops+"/reset", `{"user": "ann"}`)
}

func TestExplain(t *testing.T) {
	db := must(sql.Open("sqlite", filepath.Join(t.TempDir(), "shops.db")))
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	must(db.Exec(`CREATE TABLE shops (id INTEGER PRIMARY KEY); INSERT INTO shops VALUES (1), (3), (900000)`))
	a := newApp(t, token, sluice.Config{Known: bloomgate.SQL(db, "shops", "id"), Gate: bloomgate.Config{FalsePositiveRate: 1e-9, PollEvery: time.Hour}})
	explain := func(id string, pairs ...string) {
		t.Helper()
		want(t, a.call(200, "GET", shops+"/explain?id="+id, ""), pairs...)
	}
	explain("x", "valid", "false")
	explain("001", "id", "1", "valid", "true", "filter.has", "true", "source.has", "true", "cache.entries.#", "0")
	a.wantShop("1", 200)
	explain("1", "cache.entries.0.status", "200", "cache.entries.0.absent", "false")
	must(db.Exec(`DELETE FROM shops WHERE id = 3`))
	a.wantShop("3", 404)
	explain("3", "cache.entries.0.status", "404", "cache.entries.0.absent", "true")
	explain("4", "filter.has", "false", "filter.sure", "true", "source.has", "false")
	must(db.Exec(`INSERT INTO shops VALUES (4)`))
	explain("4", "filter.has", "false", "source.has", "true")
	a.call(400, "GET", shops+"/explain", "")
}

func TestRules(t *testing.T) {
	a := newApp(t, token, sluice.Config{})
	a.call(200, "POST", "/v1/rules", `{"pattern": "9*", "time_window": 60, "threshold": 100, "action": "cache_null", "ttl": 60}`)
	a.call(200, "POST", "/v1/rules", `[{"id": "no-2", "pattern": "2", "action": "deny"}]`)
	a.wantShop("2", 403)
	for _, body := range []string{`{"action": "ban"}`, `{"ip": "192.0.2.1", "action": "deny"}`, `[{"pattern": "1", "action": "deny"}, {}]`, `null`, `deny`} {
		a.call(400, "POST", "/v1/rules", body)
		a.call(400, "PUT", "/v1/rules", body)
	}
	a.call(400, "PUT", "/v1/rules", `{"pattern": "1", "action": "deny"}`)
	want(t, a.call(200, "GET", "/v1/rules", ""), "total", "3", "version", "2", `rules.#(rule.id=="no-2").hits`, "1")

	a.call(200, "DELETE", "/v1/rules/no-2", "")
	a.wantShop("2", 200)
	a.call(404, "DELETE", "/v1/rules/no-2", "")
	a.call(409, "DELETE", "/v1/rules/fixed", "")
	a.call(200, "PUT", "/v1/rules", `[]`)
	want(t, a.call(200, "GET", "/v1/rules", ""), "rules.#.rule.id", `["fixed"]`)
}

// scan asks for absent IDs until the abuse layer blocks the peer.
func (a *app) scan(peer string) {
	id := 1000
	testenv.WaitUntil(a.t, "the scanner is blocked", func() bool {
		id++
		return a.shop(strconv.Itoa(id), "peer", peer) == 429
	})
}

func TestBlocksAndModel(t *testing.T) {
	a := newApp(t, token, sluice.Config{Abuse: &abuse.Config{Misses: 5, Block: time.Hour, Detector: abuse.DetectorOff}})
	a.scan("[2001:db8::1]:1")
	want(t, a.call(200, "GET", shops+"/blocks", ""), "blocks.0.client", "2001:db8::", "blocks.0.reason", "miss_budget")
	want(t, a.call(200, "GET", "/v1/overview", ""), "abuse.blocks.0.client", "2001:db8::/64")
	a.call(400, "DELETE", shops+"/blocks", "")
	a.call(200, "DELETE", shops+"/blocks?client=2001:db8::/64", "")
	a.wantShop("1", 200, "peer", "[2001:db8::1]:1")

	model := must(os.ReadFile("../abuse/internal/model/default.json"))
	a.call(409, "POST", shops+"/model/rollback", "")
	a.call(400, "PUT", shops+"/model", `{"version": 99}`)
	want(t, a.call(200, "PUT", shops+"/model", string(model)), "source", "loaded", "rollbacks", "1")
	want(t, a.call(200, "GET", shops+"/model", ""), "source", "loaded")
	want(t, a.call(200, "POST", shops+"/model/rollback", ""), "source", "built-in")

	newApp(t, token, sluice.Config{}).call(409, "GET", shops+"/blocks", "")
}

func TestOverviewSumsTwoInstancesAndSurvivesAReload(t *testing.T) {
	t.Parallel()
	addr := testenv.RedisAddr(t)
	a := newApp(t, token, sluice.Config{Redis: testenv.Client(t, addr)})
	b := newApp(t, token, sluice.Config{Redis: testenv.Client(t, addr)})
	for range 3 {
		a.wantShop("x", 400)
		b.wantShop("x", 400)
	}
	renewed := must(sluice.New(t.Context(), sluice.Config{Route: "/shops/:id", Redis: testenv.Client(t, addr)}))
	t.Cleanup(func() { _ = renewed.Close() })
	if err := a.admin.SetStacks([]*sluice.Stack{renewed}, nil); err != nil {
		t.Fatal(err)
	}
	testenv.WaitUntil(t, "both instances' requests are in the chart", func() bool {
		o, rates := a.call(200, "GET", "/v1/overview?resource=shops", ""), 0.0
		for _, rate := range o.Get("chart.series.validate").Array() {
			rates += rate.Num
		}
		return o.Get("instances.#").Int() == 2 && int(3*rates+0.5) == 6
	})
	want(t, a.call(200, "GET", "/v1/overview", ""), "resources.0.layers", `["validate","negcache"]`, "rules", "")
	a.call(404, "GET", "/v1/overview?resource=users", "")
}

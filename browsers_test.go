package sluice_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/test/testenv"
)

const appOrigin = "https://app.example"

// wrap returns a stack for /shops/:id before an origin that responds with the headers in its query.
func wrap(t *testing.T, cfg sluice.Config) http.Handler {
	cfg.Route, cfg.Explain, cfg.Log = "/shops/:id", true, noLag
	return newStack(t, cfg).WrapHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.URL.Query() {
			w.Header().Set(name, values[0])
		}
		if r.URL.Query().Has("absent") {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
}

func describeGrant(h http.Handler, origin string) string {
	header := testenv.Get(h, "/shops/x", "Origin", origin).Header()
	return fmt.Sprint(header["Access-Control-Allow-Origin"], header["Access-Control-Allow-Credentials"], header["Vary"])
}

func TestRejectionsCarryWhatTheAppLastGranted(t *testing.T) {
	h := wrap(t, sluice.Config{})
	const allow = "/shops/1?Access-Control-Allow-Origin="
	for _, step := range []struct{ target, expected string }{
		{"/shops/x", "[] [] []"},
		{allow + "https://other.example", "[] [] []"},
		{allow + appOrigin + "&Access-Control-Allow-Credentials=true", "[https://app.example] [true] [Origin]"},
		{allow + "*", "[*] [] [Origin]"},
		{"/shops/2?absent", "[*] [] [Origin]"},
		{"/shops/1", "[] [] []"},
	} {
		testenv.Get(h, step.target, "Origin", appOrigin)
		if actual := describeGrant(h, appOrigin); actual != step.expected {
			t.Errorf("after %s: %s, expected %s", step.target, actual, step.expected)
		}
		if actual := describeGrant(h, "https://other.example"); actual != "[] [] []" {
			t.Errorf("after %s, another origin gets %s", step.target, actual)
		}
	}
}

func TestConfiguredOriginsReplaceLearnedOnes(t *testing.T) {
	h := wrap(t, sluice.Config{CORS: middleware.CORS{Origins: []string{"https://App.example:443/"}, Credentials: true}})
	testenv.Get(h, "/shops/1?Access-Control-Allow-Origin=*", "Origin", "https://other.example")
	if listed, other := describeGrant(h, appOrigin), describeGrant(h, "https://other.example"); listed != "[https://app.example] [true] [Origin]" || other != "[] [] []" {
		t.Errorf("the listed origin gets %s, and another %s", listed, other)
	}
}

func TestPreflightsHaveTheirOwnAllowanceAndAreNotValidated(t *testing.T) {
	h := wrap(t, sluice.Config{PerIP: ratelimit.PerHour(4)})
	for _, expected := range []string{"200 origin", "200 origin", "200 origin", "200 origin", "429 ratelimit"} {
		expect(t, h, http.MethodOptions, "/shops/x", expected, "Origin", appOrigin, "Access-Control-Request-Method", get)
		expect(t, h, get, "/shops/1", expected)
	}
}

func TestStricterLimitHeadersAreSentWhole(t *testing.T) {
	h := wrap(t, sluice.Config{PerIP: ratelimit.PerHour(4)})
	for _, step := range []struct{ query, expected string }{
		{"", `[4] [3] [900] [] ["ip";q=4;w=3600] ["ip";r=3;t=900]`},
		{"X-RateLimit-Limit=900&X-RateLimit-Remaining=899&X-RateLimit-Used=1", `[4] [2] [1800] [] ["ip";q=4;w=3600] ["ip";r=2;t=1800]`},
		{"X-RateLimit-Limit=900&X-RateLimit-Remaining=0", `[900] [0] [] [] [] []`},
		{`RateLimit="app"%3Br=0%3Bt=5`, `[] [] [] [] [] ["app";r=0;t=5]`},
		{"", `[4] [0] [3600] [] ["ip";q=4;w=3600] ["ip";r=0;t=900]`},
	} {
		header := testenv.Get(h, "/shops/1?"+step.query).Header()
		var values []any
		for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "X-RateLimit-Used", "RateLimit-Policy", "RateLimit"} {
			values = append(values, header.Values(name))
		}
		if actual := fmt.Sprint(values...); actual != step.expected {
			t.Errorf("origin sends %q: got %s, expected %s", step.query, actual, step.expected)
		}
	}
}

func TestBrowsersAtOneAddressHaveDifferentFingerprints(t *testing.T) {
	h := wrap(t, sluice.Config{Fingerprint: &fingerprint.Config{Max: 1, Window: 7 * 24 * time.Hour}})
	expect(t, h, get, "/shops/1", "200 origin", "User-Agent", "a")
	expect(t, h, get, "/shops/1", "200 origin", "User-Agent", "b")
	expect(t, h, get, "/shops/1", "429 fingerprint", "User-Agent", "a")
}

func TestAbuseBlocksOnlyTheUser(t *testing.T) {
	stack := newStack(t, sluice.Config{
		Route: "/shops/:id", Explain: true, Abuse: &abuse.Config{Misses: 5}, HTTPUser: func(r *http.Request) string { return r.Header.Get("X-User") },
	})
	h := stack.WrapHandler(http.NotFoundHandler())
	for id := range 10 {
		testenv.Get(h, fmt.Sprint("/shops/", id+1), "X-User", "scanner")
	}
	expect(t, h, get, "/shops/50", "429 abuse", "X-User", "scanner", "peer", "198.51.100.9:1")
	expect(t, h, get, "/shops/50", "404 origin", "X-User", "neighbour")
	expect(t, h, get, "/shops/50", "404 origin")
	if blocks := stack.Abuse().Blocks(); len(blocks) != 1 || blocks[0].User != "scanner" {
		t.Errorf("blocks: %+v", blocks)
	}
	if err := stack.Abuse().LiftUser(t.Context(), "scanner"); err != nil {
		t.Fatal(err)
	}
	expect(t, h, get, "/shops/50", "404 origin", "X-User", "scanner")
}

// crossOriginPage shows the status that a script can read from each of four requests to the API.
const crossOriginPage = `<body><script type="module">
const statuses = [];
for (const id of [1, 2, 1, 1]) {
  const request = fetch(%q + "/shops/" + id, {headers: {"X-Client": "forces a preflight"}});
  statuses.push(await request.then(response => response.status, () => "hidden"));
}
document.body.textContent = "statuses: " + statuses.join(" ");
</script>`

func TestChromiumReadsRejectionsAcrossOrigins(t *testing.T) {
	testenv.RequireLong(t)
	chromium := testenv.Program(t, "chromium")
	stack := newStack(t, sluice.Config{
		Route: "/shops/:id", PerIP: ratelimit.PerHour(3), Known: listIDs("1"), Gate: bloomgate.Config{Authoritative: true, FalsePositiveRate: 1e-9}, Log: noLag,
	})
	api := httptest.NewServer(stack.WrapHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		w.Header().Set("Access-Control-Allow-Headers", "X-Client")
		w.Header().Set("Access-Control-Max-Age", "600")
	})))
	defer api.Close()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = fmt.Fprintf(w, crossOriginPage, api.URL)
	}))
	defer site.Close()

	args := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--user-data-dir=" + t.TempDir(), "--virtual-time-budget=60000", "--dump-dom", site.URL}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	page, err := exec.CommandContext(ctx, chromium, args...).Output()
	if !strings.Contains(string(page), "statuses: 200 404 200 429") {
		t.Errorf("the page is %s; error: %v", page, err)
	}
}

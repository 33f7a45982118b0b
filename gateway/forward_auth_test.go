package gateway

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

// authGateway is a serving gateway with forward_auth, and a database whose table shops has the IDs 1 to 3.
type authGateway struct {
	*Gateway
	t                  testing.TB
	address, directory string
	db                 *sql.DB
	stop               func()
}

const knownShops = "known: {sql: 'sqlite:shops.db', table: shops, poll_every: never, false_positive_rate: 0.000000001}"

func startAuthGateway(t testing.TB, yaml string) *authGateway {
	t.Helper()
	g := &authGateway{t: t, address: testenv.FreeAddr(t), directory: t.TempDir()}
	var err error
	if g.db, err = sql.Open("sqlite", filepath.Join(g.directory, "shops.db")+"?_pragma=busy_timeout(5000)"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.db.Close() })
	g.execute("CREATE TABLE shops (id INTEGER PRIMARY KEY); INSERT INTO shops VALUES (1), (2), (3)")
	if g.Gateway, err = New(t.Context(), Config{File: g.parseConfig(yaml), Logger: slog.New(slog.DiscardHandler)}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(g.Close)
	ctx, cancel := context.WithCancel(t.Context())
	serveResult := make(chan error, 1)
	go func() { serveResult <- g.Serve(ctx) }()
	g.stop = sync.OnceFunc(func() {
		if cancel(); <-serveResult != nil {
			t.Error("Serve returned an error")
		}
	})
	t.Cleanup(g.stop)
	testenv.WaitUntil(t, "the forward-auth listener responds", func() bool {
		return g.current.Load().app.Ready() && sendRequest(t, "GET", "http://"+g.address).status != 0
	})
	return g
}

func (g *authGateway) execute(statement string) {
	if _, err := g.db.ExecContext(g.t.Context(), statement); err != nil {
		g.t.Fatal(err)
	}
}

func (g *authGateway) parseConfig(yaml string) *config.File {
	if !strings.Contains(yaml, "trusted_proxies") {
		yaml = "trusted_proxies: [127.0.0.1]\n" + yaml
	}
	yaml = "forward_auth: {listen: '" + g.address + "'}\nadmin: {listen: 'off'}\nexplain: true\n" + yaml
	file, err := config.Parse(filepath.Join(g.directory, "sluice.yaml"), []byte(yaml))
	if err != nil {
		g.t.Fatal(err)
	}
	return file
}

func (g *authGateway) getStack() *sluice.Stack { return g.current.Load().app.Stack("shops") }

// httpResult is a response. Its status is zero, and its body the error, if none arrived.
type httpResult struct {
	status int
	header http.Header
	body   string
}

// sendRequest takes headers as alternating names and values.
func sendRequest(t testing.TB, method, url string, headers ...string) httpResult {
	return sendBody(t, method, url, "", headers...)
}

func sendBody(t testing.TB, method, url, body string, headers ...string) httpResult {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return httpResult{body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return httpResult{body: err.Error()}
	}
	return httpResult{response.StatusCode, response.Header, string(content)}
}

// listForwardedHeaders describes a request line such as "GET /shops/1".
func listForwardedHeaders(line string) []string {
	method, target, _ := strings.Cut(line, " ")
	return []string{"X-Forwarded-Method", method, "X-Forwarded-Host", "api.example", "X-Forwarded-Uri", target, "X-Forwarded-For", "192.0.2.1"}
}

func (g *authGateway) decide(line string, headers ...string) httpResult {
	return sendRequest(g.t, "GET", "http://"+g.address, append(listForwardedHeaders(line), headers...)...)
}

// assertDecision takes the expected status and layer, such as "404 bloomgate".
func (g *authGateway) assertDecision(line, expected string, headers ...string) {
	g.t.Helper()
	result := g.decide(line, headers...)
	if actual := fmt.Sprintf("%d %s", result.status, result.header.Get("Sluice-Layer")); actual != expected {
		g.t.Fatalf("%s: got %q (%s), expected %q", line, actual, result.body, expected)
	}
}

func TestForwardAuthRunsTheDecidingLayers(t *testing.T) {
	t.Parallel()
	g := startAuthGateway(t, `
access_log: access.log
rules: [{action: deny, address: 192.0.2.66}]
resources:
  - {route: /shops/:id, `+knownShops+`}
  - {route: /users/:id, hosts: [api.example], limit: {per_ip: 1/h}}`)
	g.assertDecision("GET /shops/1", "200 origin")
	g.assertDecision("GET /shops/%31?page=2", "200 origin")
	g.assertDecision("GET /about", "200 origin")
	g.assertDecision("GET /shops/x", "400 validate")
	g.assertDecision("GET /shops/1", "403 rules", "X-Forwarded-For", "192.0.2.66")
	g.assertDecision("GET /shops/4", "404 bloomgate")
	g.execute("INSERT INTO shops VALUES (4)")
	g.assertDecision("GET /shops/4", "200 origin")
	if passed := g.decide("GET /users/1"); passed.status != 200 || passed.body != "" || passed.header.Get("X-Ratelimit-Remaining") != "0" {
		t.Errorf("got %+v, expected an empty 200 with the limit headers", passed)
	}
	g.assertDecision("GET /users/1", "429 ratelimit")
	g.assertDecision("GET /users/1", "200 origin", "X-Forwarded-For", "192.0.2.2")

	stats := g.getStack().Resource().Stats()
	if stats.Requests[middleware.OriginUnobserved] != 3 || stats.Requests[middleware.OriginFound] != 0 || stats.OriginTime != 0 {
		t.Errorf("got %+v, expected 3 unobserved requests and no origin time", stats)
	}

	result := sendRequest(t, "GET", "http://"+g.address+"/nginx", listForwardedHeaders("HEAD /shops/9")...)
	if result.status != 403 || result.body != "" || result.header.Get("Sluice-Status") != "404" || result.header.Get("Sluice-Body")+"\n" != g.decide("GET /shops/9").body {
		t.Errorf("/nginx: got %+v, expected 403 with the 404 in headers", result)
	}
	testenv.WaitUntil(t, "the access log has the original request and the real status", func() bool {
		log, _ := os.ReadFile(filepath.Join(g.directory, "access.log"))
		return strings.Contains(string(log), `"method":"HEAD","path":"/shops/9","status":404`)
	})
}

func TestForwardAuthRefusesInvalidRequests(t *testing.T) {
	t.Parallel()
	g := startAuthGateway(t, "")
	for _, c := range []struct{ name, value, expected string }{
		{"Method", "", "is missing"}, {"Host", "", "is missing"}, {"Uri", "", "is missing"}, {"For", "", "is missing"},
		{"Method", "GET, PUT", "is not an HTTP method"},
		{"Host", "a/b", "is not a host"}, {"Host", "a,b", "is not a host"},
		{"Uri", "shops/1", "is not a request target"}, {"Uri", "/%zz", "is not a request target"}, {"Uri", "http://a/b", "is not a request target"},
		{"Uri", "/shops/1#a", "is not a request target"},
		{"For", "192.0.2.1, unknown", "is missing or does not end with an IP address"},
	} {
		headers := listForwardedHeaders("GET /")
		for i := 0; i < len(headers); i += 2 {
			if headers[i] == "X-Forwarded-"+c.name {
				if headers[i+1] = c.value; c.value == "" {
					headers[i] = "Unrelated"
				}
			}
		}
		if result := sendRequest(t, "GET", "http://"+g.address, headers...); result.status != 400 || !strings.Contains(result.body, "X-Forwarded-"+c.name+" "+c.expected) {
			t.Errorf("%+v: got %+v", c, result)
		}
	}
	if result := g.decide("GET /", "X-Forwarded-Uri", "/other"); result.status != 400 || !strings.Contains(result.body, "has 2 values") {
		t.Errorf("repeated header: got %+v", result)
	}
	g.assertDecision("GET /", "200 origin")
	if err := g.Reload(t.Context(), g.parseConfig("trusted_proxies: [10.0.0.1]")); err != nil {
		t.Fatal(err)
	}
	if result := g.decide("GET /"); result.status != 403 || !strings.Contains(result.body, "not in trusted_proxies") {
		t.Errorf("untrusted peer: got %+v", result)
	}
	if err := g.Reload(t.Context(), g.parseConfig("upstream: http://"+g.address)); err == nil || !strings.Contains(err.Error(), "needs a restart") {
		t.Errorf("adding an upstream: got %v, expected a restart to be required", err)
	}
	if status := testenv.Get(g, "/").Code; status != http.StatusBadGateway {
		t.Errorf("ServeHTTP without an upstream: got %d, expected 502", status)
	}
}

func TestForwardAuthFingerprintsOnlyRequestsWithoutABody(t *testing.T) {
	t.Parallel()
	g := startAuthGateway(t, "resources: [{route: /shops/:id, fingerprint: {max: 1, window: 7d}}]")
	for _, expected := range []string{"200 origin", "429 fingerprint"} {
		g.assertDecision("GET /shops/1", expected)
		g.assertDecision("POST /shops", "200 origin")
		g.assertDecision("GET /shops/2", "200 origin", "Content-Type", "application/json")
	}
}

func TestForwardAuthPassIsNotAServedRow(t *testing.T) {
	t.Parallel()
	g := startAuthGateway(t, "resources: [{route: /shops/:id, shadow: true, "+knownShops+"}]")
	g.assertDecision("GET /shops/9", "200 origin")
	g.assertDecision("PUT /shops/9", "200 origin")
	g.execute("DROP TABLE shops") // the lookup now fails, so the gate would ask the origin
	g.assertDecision("GET /shops/9", "200 origin")
	if stats := g.getStack().Gate().Stats(); stats.IDs != 3 || stats.FoundBehind != 0 || stats.FalseAbsent != 0 {
		t.Errorf("got %+v, expected 3 IDs, no found row and no mismatch", stats)
	}
	if count := g.getStack().Resource().Stats().Shadowed[middleware.GateAbsent]; count != 1 {
		t.Errorf("got %d shadowed 404s, expected 1", count)
	}
}

// A permit that was never released would make the request past the share wait for its refund.
func TestForwardAuthPassesUnverifiedIDsWithinTheShare(t *testing.T) {
	t.Parallel()
	g := startAuthGateway(t, "resources: [{route: /shops/:id, "+knownShops+"}]")
	g.execute("DROP TABLE shops") // lookups fail
	for _, line := range []string{"GET /shops/9", "HEAD /shops/9"} {
		g.assertDecision(line, "200 origin")
	}
	requestCount, status := 2, 200
	for ; status == 200 && requestCount < 500; requestCount++ {
		status = g.decide("PUT /shops/" + strconv.Itoa(100+requestCount)).status
	}
	if status != 429 || requestCount <= 100 {
		t.Errorf("got %d at request %d, expected 429 after at least 100 passes", status, requestCount)
	}
	g.assertDecision("GET /shops/1", "200 origin")
}

func TestForwardAuthShadowVerdictCausesNoBlock(t *testing.T) {
	t.Parallel()
	for shadowKey, expectedCount := range map[string]int{"id: {shadow: true}": 0, "shadow: true": 1} {
		g := startAuthGateway(t, "resources: [{route: /shops/:id, abuse: {misses: 5}, "+shadowKey+"}]")
		for i := range 20 {
			g.assertDecision("GET /shops/x"+strconv.Itoa(i), "200 origin")
		}
		if blocks := g.getStack().Abuse().Blocks(); len(blocks) != expectedCount {
			t.Errorf("%s: got %+v, expected %d shadow blocks", shadowKey, blocks, expectedCount)
		}
	}
}

func TestForwardAuthSharesLayersWithThePublicListener(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "https://app.example")
		w.WriteHeader(http.StatusUnauthorized)
	})
	public := testenv.FreeAddr(t)
	g := startAuthGateway(t, "listen: "+public+"\nupstream: "+origin+"\nresources: [{route: /shops/:id, limit: {per_ip: 200/d}, "+knownShops+"}]")
	caller := []string{"Origin", "https://app.example", "Authorization", "Bearer wrong", "X-Forwarded-For", "192.0.2.1"}
	if result := sendRequest(t, "GET", "http://"+public+"/shops/1", caller...); result.status != 401 {
		t.Fatalf("got %+v, expected the origin's 401", result)
	}
	for range 150 { // more than a share
		g.assertDecision("GET /shops/1", "200 origin", caller...)
	}
	result := sendRequest(t, "GET", "http://"+public+"/shops/9", caller...)
	if result.status != 401 || result.header.Get("X-Ratelimit-Remaining") != "48" {
		t.Errorf("got %+v, expected 401 for a caller that is still not accepted, with 48 requests remaining", result)
	}
	if result := g.decide("GET /shops/x", caller...); result.header.Get("Access-Control-Allow-Origin") != "https://app.example" {
		t.Errorf("got %+v, expected the origin's CORS grant", result)
	}
}

func TestForwardAuthConfigErrors(t *testing.T) {
	t.Parallel()
	const head = "forward_auth: {listen: '127.0.0.1:8082'}\ntrusted_proxies: [127.0.0.1]\n"
	const shop = head + "resources:\n  - route: /shops/:id\n    "
	for _, c := range []struct{ yaml, expected string }{
		{"forward_auth: {}", "line 1: forward_auth.listen: it is missing"},
		{"forward_auth: {listen: 8082}", "line 1: forward_auth.listen: write host:port"},
		{"forward_auth: {listen: ':8082'}", "line 1: forward_auth: it accepts requests only from trusted_proxies"},
		{head + "forwarded_header: X-Real-IP", "line 3: forwarded_header: forward_auth reads"},
		{head + "listen: ':80'", "line 3: listen: it applies only"},
		{shop + "cache: {ttl: 1m}", "line 5: resources[0].cache: it applies only"},
		{shop + "upstream: http://127.0.0.1:9", "line 5: resources[0].upstream: it applies only"},
		{shop + "known: {file: ids.txt}", "line 5: resources[0].known.file: forward_auth sees no responses"},
		{shop + "known: {url: 'http://127.0.0.1:9'}", "line 5: resources[0].known.url: forward_auth sees no responses"},
		{shop + "known: {sql: 'sqlite:a', table: t, authoritative: true}\nupstream: http://127.0.0.1:9", "line 5: resources[0].known.authoritative: forward_auth sees no writes"},
		{shop + "reject: [{status: 404, body: " + strings.Repeat("a", 8193) + "}]", "line 5: resources[0].reject[0].body: it has 8193 bytes"},
	} {
		if err := validate(t, c.yaml); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("got %v, expected %q", err, c.expected)
		}
	}
	for _, yaml := range []string{shop + "cache: false", readShippedFile(t, "sluice.yaml", "${DATABASE_URL}", "sqlite:shops.db")} {
		if err := validate(t, yaml); err != nil {
			t.Error(err)
		}
	}
}

// readShippedFile returns a file of docs/forward-auth. replacements alternates old and new strings.
func readShippedFile(t *testing.T, name string, replacements ...string) string {
	content, err := os.ReadFile(filepath.Join("../docs/forward-auth", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReplacer(replacements...).Replace(string(content))
}

// BenchmarkForwardAuth compares a decision with a cache hit. Both have the same request header and the
// same layers, and use one loopback connection, whose system calls are in every figure.
func BenchmarkForwardAuth(b *testing.B) {
	public := testenv.FreeAddr(b)
	g := startAuthGateway(b, "listen: "+public+"\nupstream: "+serveOrigin(b, says("ok"))+
		"\nresources: [{route: /shops/:id, public: true, cache: {ttl: 1h}, limit: {per_ip: 100000000/s}, "+knownShops+"}]")
	for _, c := range []struct{ name, address, path, expectedLayer string }{
		{"cache hit", public, "/shops/1", "negcache"}, {"decision", g.address, "/", "origin"}, {"nginx decision", g.address, "/nginx", "origin"},
	} {
		b.Run(c.name, func(b *testing.B) {
			conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", c.address)
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = conn.Close() }()
			request := []byte("GET " + c.path + " HTTP/1.1\r\nHost: api.example\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Host: api.example\r\n" +
				"X-Forwarded-Uri: /shops/1\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n")
			reader := bufio.NewReader(conn)
			sendOnce := func() (response []byte) {
				if _, err = conn.Write(request); err == nil {
					_, err = reader.Peek(1) // the server writes a small response at once
				}
				if err != nil {
					b.Fatal(err)
				}
				response, _ = reader.Peek(reader.Buffered())
				_, _ = reader.Discard(len(response))
				return response
			}
			testenv.WaitUntil(b, "the response comes from "+c.expectedLayer, func() bool { return strings.Contains(string(sendOnce()), "Sluice-Layer: "+c.expectedLayer) })
			b.ReportAllocs()
			for b.Loop() {
				if response := sendOnce(); string(response[:12]) != "HTTP/1.1 200" {
					b.Fatalf("got %s, expected 200", response)
				}
			}
		})
	}
}

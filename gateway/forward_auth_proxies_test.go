package gateway

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

// shippedProxy runs one config of docs/forward-auth with its real program.
type shippedProxy struct {
	program, fileName string
	// template surrounds the shipped file with settings that keep the program on loopback, and inside its directory.
	template string
	// arguments may refer to $FILE and $ADDRESS.
	arguments string
	// failsOpen means that requests pass while Sluice is down. Otherwise they get 500.
	failsOpen bool
	// limitHeaderPrefix precedes the names of the limit headers in the response to a request that passes.
	limitHeaderPrefix string
}

var shippedProxies = []shippedProxy{
	{
		program: "nginx", fileName: "nginx.conf", failsOpen: true, arguments: "-e stderr -p . -c $FILE",
		template: `daemon off; master_process off; pid nginx.pid; events {}
http { access_log off; client_max_body_size 4m; client_body_temp_path body; proxy_temp_path proxy;
fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
%s
}`,
	},
	{
		program: "traefik", fileName: "traefik-dynamic.yml", template: "%s", limitHeaderPrefix: "Received-",
		arguments: "--providers.file.filename=$FILE --entrypoints.web.address=$ADDRESS --global.checknewversion=false --global.sendanonymoususage=false",
	},
	{
		program: "caddy", fileName: "Caddyfile", failsOpen: true, arguments: "run --config $FILE",
		template: "{\n\tadmin off\n\tauto_https off\n\tpersist_config off\n\tdefault_bind 127.0.0.1\n}\n%s",
	},
}

var limitHeaderNames = []string{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset", "Ratelimit", "Ratelimit-Policy"}

// start returns the proxy's URL. It changes only the addresses in the shipped file.
func (p shippedProxy) start(t *testing.T, sluiceAddress, originURL string) string {
	address, directory := testenv.FreeAddr(t), t.TempDir()
	path := filepath.Join(directory, p.fileName)
	shipped := readShippedFile(t, p.fileName, "127.0.0.1:8082", sluiceAddress, "127.0.0.1:9000", strings.TrimPrefix(originURL, "http://"),
		"listen 8080", "listen "+address, ":8080", strings.TrimPrefix(address, "127.0.0.1"))
	if err := os.WriteFile(path, fmt.Appendf(nil, p.template, shipped), 0o600); err != nil {
		t.Fatal(err)
	}
	arguments := strings.Fields(strings.NewReplacer("$FILE", path, "$ADDRESS", address).Replace(p.arguments))
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, p.program), arguments...)
	cmd.Dir, cmd.Env = directory, []string{"HOME=" + directory}
	testenv.StartCommand(t, address, cmd)
	testenv.WaitUntil(t, p.program+" has loaded its routes", func() bool { return sendRequest(t, "GET", "http://"+address+"/about").status != 404 })
	return "http://" + address
}

const shippedProxyConfig = `
cors: {origins: [https://app.example], credentials: true}
rules: [{action: deny, resource: shops, pattern: '3'}, {action: deny, address: 192.0.2.66}]
resources:
  - {route: /shops/:id, ` + knownShops + `}
  - {route: /users/:id, limit: {per_ip: 1/h}}
  - {route: /pages/:id, reject: [{status: 400, content_type: text/html, body: '%s'}]}
  - {route: /other/:id, name: elsewhere, hosts: [other.example]}
  - {route: /orders/:id, known: {sql: 'sqlite:shops.db', table: shops, poll_every: never, ask_budget: 0, unsure_budget: 0}}`

func TestShippedProxyConfigs(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	for _, p := range shippedProxies {
		t.Run(p.program, func(t *testing.T) {
			t.Parallel()
			var originCallCount atomic.Int32
			origin := serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
				originCallCount.Add(1)
				if r.URL.Path == "/abort" {
					panic(http.ErrAbortHandler)
				}
				for _, name := range limitHeaderNames {
					w.Header()["Received-"+name] = r.Header[name]
				}
				size, _ := io.Copy(io.Discard, r.Body)
				if r.URL.Path == "/forbidden" {
					w.WriteHeader(http.StatusForbidden)
				}
				_, _ = fmt.Fprintf(w, "%s %s %d", r.Method, r.RequestURI, size)
			})
			g := startAuthGateway(t, fmt.Sprintf(shippedProxyConfig, `<p a="$uri">`+strings.Repeat("é", 4000)))
			url := p.start(t, g.address, origin)

			p.testPasses(t, url)
			originCallCount.Store(0)
			testRejections(t, url, g)
			if count := originCallCount.Load(); count != 0 {
				t.Errorf("%d rejected requests reached the origin", count)
			}
			if result := sendRequest(t, "POST", url+"/abort"); result.status != 502 || originCallCount.Load() != 1 {
				t.Errorf("failing origin: got %+v after %d calls, expected 502 after 1", result, originCallCount.Load())
			}
			g.stop()
			p.testOutage(t, url, g.address)
		})
	}
}

func assertResponse(t *testing.T, result httpResult, expectedStatus int, expectedBody string) {
	t.Helper()
	if result.status != expectedStatus || result.body != expectedBody {
		t.Errorf("got %+v, expected %d %q", result, expectedStatus, expectedBody)
	}
}

func (p shippedProxy) testPasses(t *testing.T, url string) {
	assertResponse(t, sendRequest(t, "GET", url+"/shops/1?a=b%20c"), 200, "GET /shops/1?a=b%20c 0")
	assertResponse(t, sendBody(t, "PUT", url+"/shops/9", strings.Repeat("a", 2<<20), "Expect", "100-continue"), 200, "PUT /shops/9 2097152")
	assertResponse(t, sendRequest(t, "GET", url+"/forbidden"), 403, "GET /forbidden 0")
	// Sluice would reject the request that any one of these headers describes.
	assertResponse(t, sendRequest(t, "GET", url+"/other/x", "X-Forwarded-Uri", "/shops/9", "X-Forwarded-For", "192.0.2.66",
		"X-Forwarded-Host", "other.example", "X-Forwarded-Method", "not a method"), 200, "GET /other/x 0")

	limited, unlimited := sendRequest(t, "GET", url+"/users/1"), sendRequest(t, "GET", url+"/shops/1")
	for i, expected := range []string{"1", "0", "3600", `"ip";r=0;t=3600`, `"ip";q=1;w=3600`} {
		name := p.limitHeaderPrefix + limitHeaderNames[i]
		if !slices.Equal(limited.header[name], []string{expected}) || unlimited.header[name] != nil {
			t.Errorf("%s: got %q with a limit and %q without, expected %q and none", name, limited.header[name], unlimited.header[name], expected)
		}
	}
	if values := limited.header["Content-Type"]; len(values) != 1 {
		t.Errorf("got Content-Type %q, expected only the origin's", values)
	}
}

// testRejections compares what the client gets with what Sluice itself sends.
func testRejections(t *testing.T, url string, g *authGateway) {
	browser := []string{"Origin", "https://app.example"}
	// Sluice would pass the request that these headers describe.
	forged := []string{"X-Forwarded-Uri", "/shops/1", "X-Forwarded-For", "192.0.2.7", "X-Forwarded-Method", "PUT", "X-Forwarded-Host", "other.example"}
	for line, expectedStatus := range map[string]int{
		"GET /shops/x": 400, "POST /shops/x": 400, "GET /pages/x": 400, "GET /shops/3": 403, "GET /shops/9": 404, "GET /users/1": 429, "GET /orders/9": 503,
	} {
		method, path, _ := strings.Cut(line, " ")
		forwarded := listForwardedHeaders(line)
		forwarded[len(forwarded)-1] = "127.0.0.1" // the client's address as the proxy sees it
		direct := sendRequest(t, "GET", "http://"+g.address, append(forwarded, browser...)...)
		for _, headers := range [][]string{browser, slices.Concat(browser, forged)} {
			result := sendRequest(t, method, url+path, headers...)
			assertResponse(t, result, expectedStatus, direct.body)
			for name, expected := range direct.header {
				dependsOnTime := slices.Contains([]string{"Date", "Retry-After", "Ratelimit", "X-Ratelimit-Reset"}, name)
				if actual := result.header[name]; name != "Connection" && name != "Content-Length" && (len(actual) != 1 || !dependsOnTime && actual[0] != expected[0]) {
					t.Errorf("%s: got %s %q, expected %q", line, name, actual, expected)
				}
			}
			if hasRetryAfter := result.header.Get("Retry-After") != ""; hasRetryAfter != (expectedStatus >= 429) {
				t.Errorf("%s: got Retry-After %q with status %d", line, result.header.Get("Retry-After"), expectedStatus)
			}
		}
	}
	assertResponse(t, sendRequest(t, "HEAD", url+"/shops/9"), 404, "")
	// A request that Sluice refuses to read must not count as an outage.
	if result := sendRequest(t, "GET", url+"/shops/3", "Padding", strings.Repeat("a", 100<<10)); result.status < 400 {
		t.Errorf("oversized header: got %d, expected an error status", result.status)
	}
}

func (p shippedProxy) testOutage(t *testing.T, url, sluiceAddress string) {
	result := sendBody(t, "POST", url+"/shops/x?a=b", "body")
	if !p.failsOpen {
		assertResponse(t, result, 500, "")
		return
	}
	assertResponse(t, result, 200, "POST /shops/x?a=b 4")
	unresponsive, err := new(net.ListenConfig).Listen(t.Context(), "tcp", sluiceAddress)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unresponsive.Close() }()
	assertResponse(t, sendBody(t, "POST", url+"/shops/x", "body"), 200, "POST /shops/x 4")
}

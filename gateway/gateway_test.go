package gateway

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/test/testenv"
)

const everyLayer = `
resources:
  - route: /shops/:id
    except: [search]
    public: true
    hold_off: 0
    limit: {per_ip: 1000/s}
    fingerprint: {max: 1000}
    abuse: true
    known: {file: ids.txt, authoritative: true}
    cache: {ttl: 1m}
    shed: {max_in_flight: 1, queue: 0}
`

func TestEachLayerAnswers(t *testing.T) {
	r := newRig(t, `
rules: [{pattern: "13", action: deny}]
resources:
  - route: /shops/:id
    except: [search]
    public: true
    known: {file: ids.txt, authoritative: true}
    cache: {ttl: 1m}
    reject: [{status: 404, body: '{"error":"gone"}'}]
  - {route: /users/:id, fingerprint: {max: 1, window: 7d}}
  - {route: /find, query: sku, id: {type: string}, limit: {keys: [{name: key, rate: 1/h, header: x-key}]}}
`, says("ok"))
	r.want("GET /shops/x", "400 validate")
	r.want("GET /shops/13", "403 rules")
	r.want("GET /shops/9", `404 bloomgate {"error":"gone"}`)
	r.want("GET /shops/1", "200 origin ok")
	r.want("GET /shops/1", "200 negcache ok")
	r.want("GET /shops/search", "200 origin ok")
	r.want("GET /users/9", "200 origin ok")
	r.want("GET /users/9", "429 fingerprint")
	r.want("GET /find?sku=a", "200 origin ok", "X-Key", "1")
	r.want("GET /find?sku=a", "429 ratelimit", "X-Key", "1")
	r.want("GET /find?sku=a", "200 origin ok", "X-Key", "2")
	r.want("REPORT /elsewhere", "200 origin ok")
}

func TestEmpty404StaysEmpty(t *testing.T) {
	r := newRig(t, "resources: [{route: /shops/:id}]", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) })
	r.want("GET /shops/1", "404 origin")
	r.want("GET /shops/1", "404 negcache")
	r.want("HEAD /shops/2", "404 origin")
	r.want("DELETE /shops/2", "404 origin")
	r.want("GET /elsewhere", "404 origin")
}

func TestAnswersOfUnknownLengthAreCachedWhole(t *testing.T) {
	var calls atomic.Int32
	r := newRig(t, everyLayer, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "[1,")
		_ = http.NewResponseController(w).Flush()
		if calls.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "2]")
	})
	r.front.Client().Transport.(*http.Transport).DisableKeepAlives = true // it must not retry
	if got := r.send("GET /shops/1"); !strings.HasPrefix(got, "error") {
		t.Errorf("a body that broke off gave %q", got)
	}
	r.want("GET /shops/1", "200 origin [1,2]")
	r.want("GET /shops/1", "200 negcache [1,2]")
}

func TestPartOfAnAnswerWhoseClientLeftIsNotKept(t *testing.T) {
	var calls atomic.Int32
	begun, left := make(chan struct{}), make(chan struct{})
	r := newRig(t, everyLayer, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, "[1,")
		if _ = http.NewResponseController(w).Flush(); calls.Add(1) == 1 {
			close(begun)
			<-left
		}
		_, _ = io.WriteString(w, "2]")
	})
	ctx, leave := context.WithCancel(t.Context())
	go func() { <-begun; leave(); close(left) }()
	r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, r.front.URL+"/shops/1", nil))
	if got := r.send("GET /shops/1"); !strings.HasPrefix(got, "200") || !strings.HasSuffix(got, " [1,2]") {
		t.Errorf("the next client got %q", got)
	}
}

func TestAbsentWhen(t *testing.T) {
	r := newRig(t, "resources: [{route: /shops/:id, absent_when: {json: data, equals: null}}]", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{"/shops/1": `{"data":1}`, "/shops/2": `{"data":null}`}[r.URL.Path])
	})
	for _, layer := range []string{"origin", "negcache"} {
		r.want("GET /shops/1", `200 origin {"data":1}`)
		r.want("GET /shops/2", "200 "+layer+` {"data":null}`)
	}
}

func TestMostSpecificUpstream(t *testing.T) {
	yaml := fmt.Sprintf(`
resources:
  - {route: /shops/:shop/items/:id, upstream: %s}
  - {route: /shops/featured/:id, id: {type: string}}
  - {route: /shops/:id, upstream: %s}
  - {route: /shops/:shop/staff/:id}
  - {route: /shops, query: id, name: by-query, upstream: %s}
`, serveOrigin(t, says("items")), serveOrigin(t, says("shops")), serveOrigin(t, says("query")))
	for i := range 100 { // more than fit in a gin chain
		yaml += fmt.Sprintf("  - {route: /r%d/:id}\n", i)
	}
	r := newRig(t, yaml, says("default"))
	for path, want := range map[string]string{
		"/shops/1": "shops", "/shops/1/items/2": "items", "/shops/1/items": "items", "/shops/1/staff/2": "shops",
		"/shops/featured/red": "default", "/shops?id=1": "query", "/r99/1": "default", "/shopsx": "default",
	} {
		r.want("GET "+path, "200 origin "+want)
	}
	for _, path := range []string{"/shops/x/items/2", "/shops/1/items/x", "/r99/x"} {
		r.want("GET "+path, "400 validate")
	}
}

func TestGatewayWideLimit(t *testing.T) {
	r := newRig(t, `
limit: {per_ip: 1/h}
resources: [{route: /a/:id}, {route: /b/:id, limit: false}]
`, says(""))
	for _, want := range []string{"200 origin", "429 ratelimit"} {
		r.want("GET /elsewhere", want)
		r.want("GET /a/1", want)
		r.want("GET /b/1", "200 origin")
	}
}

func TestUsersFromTokens(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	r := newRig(t, "user: {jwt: {secret: "+secret+"}}\nlimit: {per_user: 1/h}", says(""))
	bearer := func(user, key string) string {
		token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": user}).SignedString([]byte(key))
		return "Bearer " + token
	}
	r.want("GET /", "200 origin", "Authorization", bearer("ann", "another key"))
	r.want("GET /", "200 origin", "Authorization", bearer("ann", secret))
	r.want("GET /", "429 ratelimit", "Authorization", bearer("ann", secret))
	r.want("GET /", "200 origin", "Authorization", bearer("bob", secret))
}

func TestCreateIsAnnouncedThoughItsClientLeft(t *testing.T) {
	arrived, left := make(chan struct{}), make(chan struct{})
	r := newRig(t, everyLayer, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			close(arrived)
			<-left
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, `{"id": 9}`)
		}
	})
	r.want("GET /shops/9", "404 bloomgate")
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		context.AfterFunc(request.Context(), func() { close(left) })
		r.ServeHTTP(w, request)
	}))
	conn, err := net.Dial("tcp", front.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(conn, "POST /shops HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
	<-arrived
	_ = conn.Close()
	front.Close() // waits for the handler
	r.want("GET /shops/9", "200 origin")
	r.want("GET /shops/8", "404 bloomgate")
}

func TestStreamsPassEveryLayerAndHoldNoSlot(t *testing.T) {
	r := newRig(t, everyLayer, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/shops/1/events":
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: first\n\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case "/shops/1/socket":
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
				_, _ = io.Copy(stream, stream)
				_ = conn.CloseNow()
			}
		}
	})
	events, err := r.front.Client().Get(r.front.URL + "/shops/1/events")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = events.Body.Close() }()
	if line, err := bufio.NewReader(events.Body).ReadString('\n'); line != "data: first\n" {
		t.Fatalf("the first event is %q (%v)", line, err)
	}
	conn, _, err := websocket.Dial(t.Context(), r.front.URL+"/shops/1/socket", nil) //nolint:bodyclose // the connection owns it
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	r.want("GET /shops/2", "200 origin")
	r.mustReload("")
	_ = conn.Write(t.Context(), websocket.MessageText, []byte("echo"))
	if _, text, err := conn.Read(t.Context()); string(text) != "echo" {
		t.Errorf("the socket gave %q (%v)", text, err)
	}
}

func TestAccessLog(t *testing.T) {
	const yaml = `
access_log: access.log
trusted_proxies: [127.0.0.1]
user: {header: X-User}
resources: [{route: /shops/:id}, {route: /shops/:shop/items/:id}]
`
	r := newRig(t, yaml, says("ok"))
	r.send("GET /shops/1/items/2?page=2&access_token=hush", "X-User", "ann", "X-Forwarded-For", "203.0.113.9")
	r.mustReload(yaml)
	r.send("GET /shops/x")
	r.front.Close()
	r.Close()
	text, _ := os.ReadFile(filepath.Join(r.dir, "access.log"))
	got := make(map[string]int)
	for line := range strings.Lines(string(text)) {
		var e map[string]any
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		if _, err := time.Parse(time.RFC3339Nano, fmt.Sprint(e["time"])); err != nil || e["duration_ms"] == nil || e["bytes"] == 0.0 {
			t.Errorf("time, duration or bytes in %s", line)
		}
		got[fmt.Sprintln(e["client"], e["user"], e["method"], e["path"], e["status"], e["resource"], e["layer"], e["reason"])]++
	}
	if len(got) != 2 || got["203.0.113.9 ann GET /shops/1/items/2?page=2&access_token=REDACTED 200 shops.items origin found\n"] != 1 ||
		got["127.0.0.1 <nil> GET /shops/x 400 shops validate malformed\n"] != 1 {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestRejectionAllocatesNothing(t *testing.T) {
	r := newRig(t, "resources: [{route: /shops/:id, known: {file: ids.txt, authoritative: true}, limit: {per_ip: 1000000/s, no_headers: true}}]", says(""))
	request, sink := httptest.NewRequest(http.MethodGet, "/shops/9", nil), new(testenv.Sink)
	for range 20_000 { // the dashboard samples every request until it has seen a flood
		sink.Serve(r, request)
	}
	// The least of many runs, since under the race detector pools drop items at random.
	least := 100.0
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, func() { sink.Serve(r, request) }))
	}
	if least > 0 || sink.Status != http.StatusNotFound {
		t.Errorf("a %d took %v allocations", sink.Status, least)
	}
}

func TestAnswerIsNotKeptUnderAHeaderThatTheUpstreamNeverSaw(t *testing.T) {
	r := newRig(t, "resources: [{route: /shops/:id, public: true, cache: {ttl: 1h}}]", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Accept, x-tenant, X-Real-IP")
		if r.Header.Get("X-Tenant") == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, r.Header.Get("X-Tenant"))
	})
	r.want("GET /shops/1", "404 origin", "X-Tenant", "a", "Connection", "X-Tenant")
	r.want("GET /shops/1", "200 origin a", "X-Tenant", "a")
	r.want("GET /shops/1", "200 negcache a", "X-Tenant", "a")
	for range 2 { // only a declared proxy's X-Real-IP goes on
		r.want("GET /shops/2", "200 origin a", "X-Tenant", "a", "X-Real-IP", "203.0.113.9")
	}
}

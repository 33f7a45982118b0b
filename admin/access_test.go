package admin_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/test/testenv"
)

var (
	reads = []string{"/", "/ui/main.js", "/metrics", "/v1/overview", "/v1/rules", "/v1/resources/shops/explain?id=1",
		"/v1/resources/shops/blocks", "/v1/resources/shops/model", "/nothing"}
	changes = []string{"POST /v1/resources/shops/changed", "POST /v1/resources/shops/rebuild", "POST /v1/resources/shops/reset",
		"DELETE /v1/resources/shops/blocks", "PUT /v1/resources/shops/model", "POST /v1/resources/shops/model/rollback",
		"POST /v1/rules", "PUT /v1/rules", "DELETE /v1/rules/x", "POST /session", "POST /healthz"}
)

func wantAll(t *testing.T, h http.Handler, status int, requests []string, headers ...string) {
	t.Helper()
	for _, request := range requests {
		method, path, ok := strings.Cut(request, " ")
		if !ok {
			method, path = http.MethodGet, request
		}
		w := testenv.Send(h, method, "http://localhost:8081"+path, append([]string{"peer", "127.0.0.1:1"}, headers...)...)
		if body := w.Body.String(); w.Code != status || strings.Contains(body, token) || status >= 400 && strings.Contains(body, "shops") {
			t.Errorf("%s with %q: got %d %.100s, want %d", request, headers, w.Code, body, status)
		}
	}
}

func TestWithATokenAllButHealthNeedIt(t *testing.T) {
	h := newApp(t, token, sluice.Config{}).admin
	for _, wrong := range []string{"", "Bearer", "Bearer ", "Bearer " + token + "x", "Bearer " + token[:5], "Basic " + token, token} {
		wantAll(t, h, http.StatusUnauthorized, reads, "Authorization", wrong)
		wantAll(t, h, http.StatusUnauthorized, changes, "Authorization", wrong)
	}
	wantAll(t, h, http.StatusOK, []string{"/healthz", "/readyz", "HEAD /healthz"})
	wantAll(t, h, http.StatusOK, reads[:6], "Authorization", "bearer "+token, "peer", "192.0.2.1:1")

	w := testenv.Get(h, "/")
	if !strings.Contains(w.Body.String(), "Sign in") || w.Header().Get("WWW-Authenticate") == "" {
		t.Errorf("GET / with no token: %v %s", w.Header(), w.Body)
	}
}

func TestTheCookieOpensOnlyThePagesFiles(t *testing.T) {
	h := newApp(t, token, sluice.Config{}).admin
	set := testenv.Send(h, http.MethodPost, "/session", "Authorization", "Bearer "+token).Header().Get("Set-Cookie")
	if strings.Contains(set, token) || !strings.Contains(set, "HttpOnly; SameSite=Strict") {
		t.Fatalf("Set-Cookie: %s", set)
	}
	cookie, _, _ := strings.Cut(set, ";")
	wantAll(t, h, http.StatusOK, reads[:2], "Cookie", cookie)
	wantAll(t, h, http.StatusUnauthorized, reads[:2], "Cookie", cookie+"0")
	wantAll(t, h, http.StatusUnauthorized, reads[2:], "Cookie", cookie)
	wantAll(t, h, http.StatusUnauthorized, changes, "Cookie", cookie)
	for _, path := range []string{"/ui/../v1/overview", "/ui/%2e%2e/v1/overview", "/ui/..%2fv1/overview"} {
		if w := testenv.Get(h, path, "Cookie", cookie); w.Code == http.StatusOK {
			t.Errorf("%s: %.100s", path, w.Body)
		}
	}
}

func TestWithNoTokenOnlyThisMachineReads(t *testing.T) {
	h := newApp(t, "", sluice.Config{}).admin
	wantAll(t, h, http.StatusOK, reads[:6])
	wantAll(t, h, http.StatusOK, reads[:6], "Sec-Fetch-Site", "same-origin", "Origin", "http://localhost:8081")
	wantAll(t, h, http.StatusForbidden, changes)
	wantAll(t, h, http.StatusForbidden, changes, "Authorization", "Bearer ")
	for _, headers := range [][]string{
		{"peer", "192.0.2.1:1"},
		{"X-Forwarded-For", "192.0.2.1"},
		{"X-Forwarded-Proto", "https"},
		{"Via", "1.1 edge"},
		{"Sec-Fetch-Site", "cross-site"},
		{"Sec-Fetch-Site", "same-site"},
		{"Origin", "http://localhost:3000"},
		{"Origin", "null"},
	} {
		wantAll(t, h, http.StatusForbidden, reads, headers...)
		wantAll(t, h, http.StatusOK, []string{"/healthz", "/readyz"}, headers...)
	}
	bareNginx := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Proto, r.ProtoMinor = "HTTP/1.0", 0
		h.ServeHTTP(w, r)
	})
	wantAll(t, bareNginx, http.StatusForbidden, reads)
	wantAll(t, bareNginx, http.StatusOK, []string{"/healthz", "/readyz"})
	link := []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}
	wantAll(t, h, http.StatusOK, reads[:1], link...)
	wantAll(t, h, http.StatusForbidden, reads[1:], link...)

	for host, status := range map[string]int{"127.0.0.1:8081": 200, "[::1]:8081": 200, "localhost": 200, "rebound.example:8081": 403, "localhost.example": 403} {
		if got := testenv.Get(h, "http://"+host+"/v1/overview", "peer", "[::1]:1").Code; got != status {
			t.Errorf("Host %s: got %d, want %d", host, got, status)
		}
	}
}

func TestCheckListen(t *testing.T) {
	for addr, private := range map[string]bool{
		"127.0.0.1:8081": true, "127.0.0.2:0": true, "[::1]:8081": true, "localhost:8081": true,
		":8081": false, "0.0.0.0:8081": false, "[::]:8081": false, "192.0.2.1:8081": false, "admin.example:8081": false,
	} {
		if err := admin.CheckListen(addr, ""); (err == nil) != private {
			t.Errorf("%s with no token: %v", addr, err)
		}
		if err := admin.CheckListen(addr, token); err != nil {
			t.Errorf("%s with a token: %v", addr, err)
		}
	}
	if admin.CheckListen("8081", token) == nil {
		t.Error("a bare port passed")
	}
}

func TestBadConfigs(t *testing.T) {
	s := newApp(t, "", sluice.Config{}).stack
	for text, cfg := range map[string]admin.Config{
		"stray newline": {Token: token + "\n"},
		"is nil":        {Stacks: []*sluice.Stack{nil}},
		"two stacks":    {Stacks: []*sluice.Stack{s, s}},
	} {
		if _, err := admin.New(cfg); err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), token) {
			t.Errorf("want %q, got %v", text, err)
		}
	}
}

func TestUnderAPrefix(t *testing.T) {
	h := newApp(t, "", sluice.Config{}).admin
	for _, prefix := range []string{"/ops/sluice", "/ops/sluice/"} {
		wantAll(t, http.StripPrefix(prefix, h), http.StatusOK, []string{"/ops/sluice/", "/ops/sluice/ui/main.js", "/ops/sluice/v1/overview"})
	}
	w := httptest.NewRecorder()
	http.StripPrefix("/ops/sluice", h).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/ops/sluice", nil))
	if got := w.Header().Get("Location"); got != "./sluice/" {
		t.Errorf("with no slash: %d to %q", w.Code, got)
	}
}

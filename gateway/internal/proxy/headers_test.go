package proxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"path/filepath"
	"strings"
	"testing"
)

func echoRequestLine(w http.ResponseWriter, r *http.Request) {
	_, _ = fmt.Fprint(w, r.Method, " ", r.RequestURI)
}

func echoHeader(w http.ResponseWriter, r *http.Request) {
	var lines strings.Builder
	_ = r.Header.Write(&lines)
	_, _ = io.WriteString(w, strings.ReplaceAll(lines.String(), "\r\n", "|")+r.Host)
}

func TestMethodAndTargetAreUnchanged(t *testing.T) {
	runOnPaths(t, http1Paths, func(f *fixture) {
		f.start(echoRequestLine)
		for _, line := range []string{
			"GET /shops/007", "PROPFIND /a", "PURGE /shops/7", "GET /a%2Fb|c{d}", "GET /a/../b//c/.", "GET //a//b",
			"GET /%7euser/é", "GET /a?x=1;y=2&%zz&b=+%20", "GET /a?", "DELETE /shops/7/",
		} {
			f.expectEqual("request line", f.sendRaw(line).text, line)
		}
		f.expectEqual("absolute form", f.sendRaw("GET http://other.example/a?b").text, "GET /a?b")
		f.expectEqual("CONNECT", f.sendRaw("CONNECT other.example:443").StatusCode/100, 4)
	})
}

func TestHTTP2CannotInjectIntoTheRequestLine(t *testing.T) {
	runOnPaths(t, []protocols{{"h2c", "http"}}, func(f *fixture) {
		f.start(func(http.ResponseWriter, *http.Request) { f.Error("the origin received the request") })
		request := f.newRequest(http.MethodGet, "/a", nil)
		request.URL.RawQuery = "b HTTP/1.0"
		if r := f.send(request); r.err == nil {
			f.expectEqual("status", r.StatusCode, http.StatusBadRequest)
		}
	})
}

func TestUpstreamWithABasePath(t *testing.T) {
	runOnPaths(t, http1Paths, func(f *fixture) {
		f.basePath = "/api/"
		f.start(func(w http.ResponseWriter, r *http.Request) {
			ownHost := fmt.Sprint(r.Context().Value(http.LocalAddrContextKey))
			w.Header().Set("Location", strings.ReplaceAll(r.Header.Get("X-Location"), "OWN", ownHost))
			echoRequestLine(w, r)
		})
		f.expectEqual("request line", f.sendRaw("GET /a%2Fb/..c?d").text, "GET /api/a%2Fb/..c?d")
		f.expectEqual("path outside the base", f.sendRaw("GET /%2e%2e/private").StatusCode, http.StatusBadRequest)
		for location, expected := range map[string]string{
			"/api/shops/1?a=b#c": "/shops/1?a=b#c", "/api": "/", "/api?a": "/?a", "http://OWN/api/a%2Fb": "/a%2Fb",
			"https://shop.example/api/a": "https://shop.example/a",
			// These are unchanged.
			"/apiary": "", "/login": "", "next": "", "/api//other.example": "", "https://other.example/api/a": "",
		} {
			if expected == "" {
				expected = location
			}
			f.expectEqual(location, f.sendRaw("GET /", "X-Location: "+location).Header.Get("Location"), expected)
		}
	})
}

func TestForwardedHeaders(t *testing.T) {
	sent := []string{
		"X-Forwarded-For: 203.0.113.9", "X-Forwarded-Proto: https", "Forwarded: for=203.0.113.9", "X-Real-IP: 203.0.113.9",
		"X-User: ann", "X_User: bob", "X-Forwarded-Prefix: /p", "Connection: Upgrade, x-hop", "X-Hop: 1", "Upgrade: h2c", "Traceparent: as-sent",
		"cookie: a=\"b c\";;d", "Via: 1.0 edge",
	}
	const common = `Cookie: a="b c";;d|%sTraceparent: as-sent|Via: 1.0 edge|Via: 1.1 sluice|`
	runOnPaths(t, http1Paths, func(f *fixture) {
		f.start(echoHeader)
		f.expectEqual("from an untrusted peer", f.sendRaw("GET /", sent...).text, fmt.Sprintf(common, "")+
			"X-Forwarded-For: 127.0.0.1|X-Forwarded-Host: shop.example|X-Forwarded-Proto: http|shop.example")
		f.trustedProxies = []string{"127.0.0.1"}
		f.start(echoHeader)
		f.expectEqual("from a trusted peer", f.sendRaw("GET /", sent...).text, fmt.Sprintf(common, "Forwarded: for=203.0.113.9|")+
			"X-Forwarded-For: 203.0.113.9, 127.0.0.1|X-Forwarded-Host: shop.example|X-Forwarded-Prefix: /p|X-Forwarded-Proto: https|"+
			"X-Real-Ip: 203.0.113.9|X-User: ann|shop.example")
	})
}

func TestResponseHeaders(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		f.start(func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Set-Cookie"] = []string{"a=1", "a=2; Path=/b"}
			w.Header().Set("X-Large", strings.Repeat("x", 20<<10))
			w.Header().Set("Proxy-Authenticate", "Basic")
			w.Header().Set("Sluice-Layer", "forged")
			w.Header().Set("Content-Length", "2")
			_, _ = io.WriteString(w, "ok")
		})
		for method, body := range map[string]string{http.MethodGet: "ok", http.MethodHead: ""} {
			r := f.send(f.newRequest(method, "/", nil))
			f.expectEqual(method, fmt.Sprint(r.Header["Set-Cookie"], len(r.Header.Get("X-Large")), r.Header["Proxy-Authenticate"], r.Header["Sluice-Layer"], r.ContentLength, r.text),
				"[a=1 a=2; Path=/b] 20480 [] [origin] 2"+body)
		}
	})
}

func TestEarlyHintsArriveAndKeepEarlierHeaders(t *testing.T) {
	runOnPaths(t, allPaths, func(f *fixture) {
		f.start(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</a.css>; rel=preload")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
			w.Header()["Content-Type"] = nil
			_, _ = io.WriteString(w, "<html>")
		})
		var hint string
		ctx := httptrace.WithClientTrace(f.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, h textproto.MIMEHeader) error {
			hint = fmt.Sprint(status, h)
			return nil
		}})
		r := f.send(f.newRequest(http.MethodGet, "/shops/1", nil).WithContext(ctx))
		f.expectEqual("hint", hint, "103 map[Link:[</a.css>; rel=preload]]")
		f.expectEqual("final response", fmt.Sprint(r.StatusCode, r.Header["Sluice-Layer"], r.Header["Link"], r.Header["Content-Type"]), "200 [origin] [] []")
	})
}

func TestKindsOfUpstream(t *testing.T) {
	echoProtocol := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Proto, " ", r.Host) })
	runOnPaths(t, []protocols{{"frontend", "https"}, {"frontend", "h2c"}, {"frontend", "unix"}}, func(f *fixture) {
		server, expected := httptest.NewUnstartedServer(echoProtocol), "HTTP/2.0 shop.example"
		f.Cleanup(server.Close)
		switch f.origin {
		case "https":
			server.EnableHTTP2 = true
			server.StartTLS()
			f.upstreamConfig.CA, expected = encodeCertificate(server), "HTTP/2.0 "+server.Listener.Addr().String()
			f.startProxy(server.URL)
		case "h2c":
			f.start(echoProtocol)
		case "unix":
			path := filepath.Join(f.TempDir(), "s")
			listener, err := net.Listen("unix", path)
			f.requireNoError(err)
			_ = server.Listener.Close()
			server.Listener, f.upstreamConfig.Host, expected = listener, "upstream", "HTTP/1.1 localhost"
			server.Start()
			f.startProxy("unix://" + path)
		}
		for _, offer := range []string{"Accept: */*", "Upgrade: other", "Upgrade: é"} {
			f.expectEqual(offer, f.sendRaw("GET /", "Connection: Upgrade", offer).text, expected)
		}
	})
}

func TestResponseThatVariesOnAnAddedFieldIsPrivate(t *testing.T) {
	runOnPaths(t, http1Paths, func(f *fixture) {
		f.start(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Vary", r.URL.RawQuery) })
		for name, expected := range map[string]string{"x-forwarded-for": "private", "X-Forwarded-Proto": "", "Accept": ""} {
			f.expectEqual(name, f.get("/?"+name).Header.Get("Cache-Control"), expected)
		}
	})
}

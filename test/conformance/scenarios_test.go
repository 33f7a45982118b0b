package conformance

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/test/testenv"
)

func TestInvalidIDsAreRejected(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		r := c.expect("GET /shops/x", "400 validate")
		c.expectEqual("Content-Type", r.header.Get("Content-Type"), "application/problem+json")
		c.expectEqual("Cache-Control", r.header.Get("Cache-Control"), "no-store")
		c.expect("GET /shops/1/reviews/0", "400 validate")
		c.expectEqual("custom body", c.expect("GET /users/x", "400 validate").body, "invalid user")
		c.expect("GET /shops/search", "200 origin")
		c.expect("GET /shops", "200 origin")
	})
}

func TestClientsAreLimitedSeparately(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		for i := range 5 {
			r := c.expect(fmt.Sprint("GET /users/", i+1), "200 origin", "X-Forwarded-For", "198.51.100.1")
			c.expectEqual("X-RateLimit-Remaining", r.header.Get("X-RateLimit-Remaining"), fmt.Sprint(4-i))
		}
		if r := c.expect("GET /users/9", "429 ratelimit", "X-Forwarded-For", "198.51.100.1"); r.header.Get("Retry-After") == "" {
			c.t.Error("a 429 has no Retry-After")
		}
		for i, expected := range []string{"200 origin", "200 origin", "429 ratelimit"} {
			c.expect("GET /users/1", expected, "X-Forwarded-For", fmt.Sprint("198.51.100.", i+2), "X-User", "7")
		}
	})
}

func TestFingerprintReadsTheBodyAndLeavesItForTheOrigin(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.setOrigin(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		for range 3 {
			c.expectEqual("body", c.expect("PUT /users/1 same", "200 origin").body, "same")
		}
		c.expect("PUT /users/01 same", "429 fingerprint")
		c.expect("PUT /users/1 other", "200 origin")
	})
}

func TestResponsesAreCachedUntilAWrite(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.respond(http.StatusOK, "first", "Etag", `"1"`, "Content-Type", "text/x-shop")
		c.expect("GET /shops/1", "304 origin", "If-None-Match", `"1"`)
		hit := c.expect("GET /shops/1", "200 negcache")
		c.expectEqual("hit", hit.header.Get("Content-Type")+" "+hit.body, "text/x-shop first")
		c.expectEqual("HEAD body", c.expect("HEAD /shops/1", "200 negcache").body, "")
		c.expect("GET /shops/1", "304 negcache", "If-None-Match", `"1"`)
		c.respond(http.StatusOK, "second")
		c.expect("PUT /shops/01", "200 origin")
		c.expectEqual("after a write", c.expect("GET /shops/1", "200 origin").body, "second")
	})
}

func TestNoResponseCrossesUsers(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		for i, credential := range []string{"Authorization", "Cookie", "X-API-Key", "X-User"} {
			request := fmt.Sprint("GET /shops/1?page=", i)
			c.respond(http.StatusOK, "secret")
			c.expect(request, "200 origin", credential, "owner")
			c.respond(http.StatusUnauthorized, "")
			c.expect(request, "401 origin")
			c.expect(request, "401 origin", credential, "stranger")

			c.respond(http.StatusNotFound, "")
			c.expect(request, "404 origin")
			c.expect(request, "404 origin", credential, "stranger")
			c.expect(request, "404 negcache", credential, "stranger")
			c.respond(http.StatusOK, "secret")
			c.expect(request, "200 origin", credential, "owner")
		}
		c.expect("GET /shops/2", "200 origin")
		c.expect("GET /shops/2", "200 negcache", "Authorization", "anyone")
		c.respond(http.StatusOK, "for all", "Cache-Control", "public")
		c.expect("GET /shops/3", "200 origin", "Authorization", "owner")
		c.expect("GET /shops/3", "200 negcache", "Authorization", "stranger")
		c.expect("GET /shops/3", "200 negcache")
	})
}

func TestCreatedIDsAreServedAtOnce(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.expect("GET /shops/50", "404 bloomgate")
		c.respond(http.StatusFound, "", "Location", "/login?next=/shops/50")
		c.expect("POST /shops/50", "302 origin")
		c.expect("GET /shops/50", "404 bloomgate")

		c.respond(http.StatusCreated, `{"id":51}`, "Content-Type", "application/json")
		c.expectEqual("body", c.expect("POST /shops", "201 origin").body, `{"id":51}`)
		c.respond(http.StatusCreated, "", "Location", "/shops/52")
		c.send("POST /signup")
		c.respond(http.StatusOK, "", "Content-Location", "/shops/53")
		c.expect("PUT /users/1", "200 origin")
		c.respond(http.StatusOK, "")
		for _, id := range []string{"51", "52", "53"} {
			c.expect("GET /shops/"+id, "200 origin")
		}
	})
}

func TestNestedResourceOwnsItsResponses(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.respond(http.StatusNotFound, "")
		c.expect("GET /shops/1/reviews/9", "404 origin")
		c.expect("GET /shops/1/reviews/9", "404 negcache")
		c.respond(http.StatusCreated, "", "Location", "/shops/1/reviews/9")
		c.send("POST /signup")
		c.respond(http.StatusOK, "")
		c.expect("GET /shops/1/reviews/9", "200 origin")
	})
}

func TestLargeBodyPassesWholeAndIsNotCached(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		body := strings.Repeat("0123456789", 20_000)
		c.respond(http.StatusOK, body)
		for range 2 {
			c.expectEqual("body", c.expect("GET /shops/1", "200 origin").body, body)
		}
	})
}

func TestStreamIsNotBuffered(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.setOrigin(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: 1\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		stream, err := c.open("GET /shops/1")
		if err != nil {
			c.t.Fatal(err)
		}
		defer func() { _ = stream.Body.Close() }()
		line, _ := bufio.NewReader(stream.Body).ReadString('\n')
		c.expectEqual("first event", line, "data: 1\n")
		c.respond(http.StatusOK, "")
		c.expect("GET /shops/1", "200 origin") // the stream holds no slot and no load
	})
}

func TestUpgradeTakesOverTheConnection(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		if strings.HasPrefix(c.baseURL, "h2c:") {
			c.t.Skip("HTTP/2 has no upgrades")
		}
		c.setOrigin(func(w http.ResponseWriter, _ *http.Request) {
			conn, buffers, err := http.NewResponseController(w).Hijack()
			if err != nil {
				c.t.Error(err)
				return
			}
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			line, _ := buffers.ReadString('\n')
			_, _ = io.WriteString(conn, line)
		})
		upgraded, err := c.open("GET /shops/1", "Connection", "Upgrade", "Upgrade", "websocket")
		if err != nil || upgraded.StatusCode != http.StatusSwitchingProtocols {
			c.t.Fatalf("response %v, error %v", upgraded, err)
		}
		defer func() { _ = upgraded.Body.Close() }()
		_, _ = io.WriteString(upgraded.Body.(io.Writer), "ping\n")
		line, _ := bufio.NewReader(upgraded.Body).ReadString('\n')
		c.expectEqual("echo", line, "ping\n")
	})
}

func TestOverloadIsShed(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		entered, release, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
		c.setOrigin(func(http.ResponseWriter, *http.Request) { close(entered); <-release })
		go func() { defer close(done); c.expect("GET /shops/1", "200 origin") }()
		<-entered
		c.expect("GET /shops/2", "503 shed")
		close(release)
		<-done
	})
}

func TestStaleResponseReplacesAFailure(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.respond(http.StatusOK, "stored", "Cache-Control", "max-age=1")
		c.expect("GET /shops/1", "200 origin")
		c.respond(http.StatusInternalServerError, "failure", "X-Failure", "yes")
		var r response
		testenv.WaitUntil(c.t, "the entry has expired", func() bool {
			r = c.send("GET /shops/1")
			return !strings.HasSuffix(r.header.Get("Cache-Status"), "hit")
		})
		c.expectEqual("response", fmt.Sprint(r.status, " ", r.body, r.header.Get("X-Failure")), "200 stored")
	})
}

func TestNoCacheResponseIsRevalidated(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.setOrigin(func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Cache-Control", "no-cache")
			w.Header().Set("ETag", `"a,b"`)
			http.ServeContent(w, request, "shop.json", time.Time{}, strings.NewReader("stored"))
		})
		c.expect("GET /shops/1", "200 origin")
		r := c.expect("GET /shops/1", "200 origin")
		c.expectEqual("response", r.body+" "+r.header.Get("Content-Type"), "stored application/json")
		c.expectEqual("Cache-Status", r.header.Get("Cache-Status"), "sluice; fwd=stale; fwd-status=304")
		c.expect("GET /shops/1", "304 origin", "If-None-Match", `"a,b"`)
	})
}

func TestHeadAndRangesAreServedFromTheCache(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.respond(http.StatusOK, "stored")
		c.expect("HEAD /shops/1", "200 origin")
		c.expectEqual("Content-Length", c.expect("HEAD /shops/1", "200 negcache").header.Get("Content-Length"), "6")
		c.expect("GET /shops/1", "200 origin")
		c.expectEqual("range", c.expect("GET /shops/1", "206 negcache", "Range", "bytes=1-3").body, "tor")
	})
}

func TestAbortedResponseIsNotCachedAndFreesItsSlot(t *testing.T) {
	runOnEveryAdapter(t, func(c *client) {
		c.setOrigin(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "part")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		})
		if r := c.send("GET /shops/1"); r.err == nil {
			c.t.Errorf("a truncated response looks complete: %d %q", r.status, r.body)
		}
		c.respond(http.StatusOK, "whole")
		c.expectEqual("body", c.expect("GET /shops/1", "200 origin").body, "whole")
	})
}

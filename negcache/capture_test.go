package negcache_test

import (
	"bufio"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/gin-contrib/cors"
	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/test/testenv"
)

func TestGzipOnEitherSide(t *testing.T) {
	expected := strings.Repeat("shop ", 500)
	zip := []gin.HandlerFunc{gingzip.Gzip(gingzip.DefaultCompression)}
	for _, s := range []setup{{Config: public.Config, before: zip}, {Config: public.Config, after: zip}} {
		for _, status := range []int{200, 404} {
			site := newSite(t, s, func(c *gin.Context) {
				c.String(status, expected[:100])
				_, _ = c.Writer.WriteString(expected[100:])
			})
			for _, accept := range []string{"gzip", "", "gzip", "", "gzip", ""} {
				got := testenv.Get(site, "/shops/7", "Accept-Encoding", accept).Result()
				body := got.Body
				if got.Header.Get("Content-Encoding") == "gzip" {
					var err error
					if body, err = gzip.NewReader(body); err != nil || accept == "" {
						t.Fatalf("a client that accepts %q got gzip: %v", accept, err)
					}
				}
				if text, err := io.ReadAll(body); string(text) != expected || err != nil {
					t.Errorf("%d, outside %v, accepting %q: %.20q, %v", status, s.before != nil, accept, text, err)
				}
				_ = got.Body.Close()
			}
			if site.calls.Load() > 2 {
				t.Errorf("%d origin calls", site.calls.Load())
			}
		}
	}
}

func TestHitCarriesThisRequestsHeaders(t *testing.T) {
	n := 0
	s := newSite(t, setup{Config: public.Config, before: []gin.HandlerFunc{
		cors.New(cors.Config{AllowOrigins: []string{"https://a.example", "https://b.example"}}),
		func(c *gin.Context) { n++; c.Header("X-Call", strconv.Itoa(n)); c.Header("Link", "outer") },
	}}, func(c *gin.Context) { c.Writer.Header().Add("Link", "inner"); serveFound(c) })
	s.expectLayer("/shops/7", "origin", "Origin", "https://a.example")
	s.expectLayer("/shops/7", "origin", "Origin", "https://b.example")
	h := s.expectLayer("/shops/7", "negcache", "Origin", "https://b.example").Header()
	if got := strings.Join(append(append(h["Access-Control-Allow-Origin"], h["X-Call"]...), h["Link"]...), " "); got != "https://b.example 3 outer inner" {
		t.Errorf("got %s", got)
	}
}

func TestDisconnectedClientFillsNothing(t *testing.T) {
	s := newSite(t, public, func(c *gin.Context) {
		if c.String(200, "half"); c.Request.Context().Err() == nil {
			c.String(200, " and half")
		}
	})
	cancelledCtx, cancel := context.WithCancel(t.Context())
	cancel()
	s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(cancelledCtx, http.MethodGet, "/shops/7", nil))
	if got := testenv.Get(s, "/shops/7"); got.Body.String() != "half and half" {
		t.Errorf("got %q", got.Body)
	}
}

func TestChunkedResponseIsStored(t *testing.T) {
	s := newSite(t, setup{}, func(c *gin.Context) {
		c.String(404, "no")
		c.Writer.Flush()
		c.String(404, "ne")
	})
	testenv.WaitUntil(t, "it is served from the cache", func() bool {
		got := testenv.Get(s, "/shops/7")
		if got.Body.String() != "none" {
			t.Fatalf("got %q", got.Body)
		}
		return got.Header().Get("Age") != ""
	})
}

// Each stream stays open until both have been read, so neither may be held or wait for the other.
func TestStreamsAreNotHeld(t *testing.T) {
	for _, media := range []string{"text/event-stream", "text/plain"} {
		s := public
		s.Limits.MaxWait = 1 << 60
		server := httptest.NewServer(newSite(t, s, func(c *gin.Context) {
			c.Header("Content-Type", media)
			_, _ = c.Writer.WriteString("first\n")
			c.Writer.Flush()
			<-c.Request.Context().Done()
		}))
		t.Cleanup(server.Close)
		for range 2 {
			response, err := server.Client().Get(server.URL + "/shops/7")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = response.Body.Close() })
			if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
				t.Errorf("%s: %q, %v", media, line, err)
			}
		}
	}
}

// The cache's 304 drops the handler's response unsent, and with it a writer that can still call back.
func TestWriterUsedAfterItsRequestAffectsNoOther(t *testing.T) {
	var lastWriter gin.ResponseWriter
	s := newSite(t, public, func(c *gin.Context) {
		c.Header("ETag", `"a"`)
		serveFound(c)
		lastWriter = c.Writer
	})
	s.expectLayer("/shops/7", "origin", "If-None-Match", `"a"`)
	staleWriter := lastWriter
	other := newSite(t, public, func(c *gin.Context) {
		staleWriter.Flush()
		c.Header("Set-Cookie", "session=secret")
		serveFound(c)
	})
	for range 2 {
		if got := other.expectLayer("/shops/8", "origin"); got.Code != http.StatusOK {
			t.Errorf("got %d", got.Code)
		}
	}
}

func TestHitHasTheHeaderOfTheMiss(t *testing.T) {
	setDefaults := func(c *gin.Context) {
		c.Header("Vary", "Origin")
		c.Header("X-Frame-Options", "DENY")
	}
	for name, changeHeader := range map[string]func(http.Header){
		"nothing":            func(http.Header) {},
		"no sniffing":        func(h http.Header) { h["Content-Type"] = nil },
		"no Date":            func(h http.Header) { h["Date"] = nil },
		"deleted":            func(h http.Header) { h.Del("X-Frame-Options") },
		"the same Vary":      func(h http.Header) { h.Set("Vary", "Origin") },
		"a replaced Vary":    func(h http.Header) { h.Set("Vary", "Accept") },
		"an appended Vary":   func(h http.Header) { h.Add("Vary", "Accept") },
		"an empty value":     func(h http.Header) { h.Set("X-Empty", "") },
		"non-canonical name": func(h http.Header) { h["x-lower"] = []string{"a", "b"} },
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewTestServer(t, newSite(t, setup{Config: public.Config, before: []gin.HandlerFunc{setDefaults}}, func(c *gin.Context) {
				changeHeader(c.Writer.Header())
				_, _ = c.Writer.WriteString("<html>")
			}))
			var headers []http.Header
			for _, method := range []string{http.MethodGet, http.MethodGet, http.MethodHead} {
				request, _ := http.NewRequest(method, "http://shop.example/shops/7", nil)
				response, err := server.Client().Do(request)
				if err != nil {
					t.Fatal(err)
				}
				_ = response.Body.Close()
				if isHit := response.Header.Get("Age") != ""; isHit != (len(headers) > 0) {
					t.Errorf("request %d: hit is %t", len(headers), isHit)
				}
				for _, name := range []string{"Age", "Cache-Status", "Sluice-Layer"} {
					response.Header.Del(name)
				}
				if headers = append(headers, response.Header); !reflect.DeepEqual(response.Header, headers[0]) {
					t.Errorf("%s hit has %v, expected %v", method, response.Header, headers[0])
				}
			}
		})
	}
}

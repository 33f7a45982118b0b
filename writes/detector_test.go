package writes_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
	"github.com/sluice/sluice/writes"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// instance is a log without Redis, and a record of what was published to it.
type instance struct {
	*changelog.Log
	received map[string]changelog.Kind
	resets   int
}

func start(t *testing.T, resource middleware.Config, cfg changelog.Config) *instance {
	t.Helper()
	resource.Route, resource.Logger = "/shops/:id", cmp.Or(resource.Logger, slog.New(slog.DiscardHandler))
	res, err := middleware.New(resource)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	cfg.Resource = res
	in := &instance{received: make(map[string]changelog.Kind)}
	if in.Log, err = changelog.New(t.Context(), cfg); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = in.Close() })
	in.Subscribe(changelog.Subscriber{
		Apply: func(_ time.Time, changes []changelog.Change) {
			for _, c := range changes {
				in.received[c.ID] = c.Kind
			}
		},
		Reset: func(time.Time) { in.resets++ },
	})
	return in
}

func (in *instance) serve(handler gin.HandlerFunc) *gin.Engine {
	r := gin.New()
	r.Use(gin.RecoveryWithWriter(io.Discard), in.Resource().Handler(writes.NewDetector(in.Log)), in.Resource().Handler(writes.NewDetector(in.Log)))
	for _, route := range []string{"/shops", "/shops/search", "/shops/:id", "/shops/:id/reviews", "/users/:id"} {
		r.Any(route, handler)
	}
	return r
}

// summary lists what was published, such as "+7 -8", with "all" for a reset.
func (in *instance) summary() string {
	var parts []string
	for _, id := range slices.Sorted(maps.Keys(in.received)) {
		parts = append(parts, string(in.received[id])+id)
	}
	if in.resets > 0 {
		parts = append(parts, "all")
	}
	return strings.Join(parts, " ")
}

func TestWritesArePublished(t *testing.T) {
	for _, c := range []struct {
		request                   string
		status                    int
		location, body, createdID string
		kind                      middleware.IDKind
		expected                  string
	}{
		{request: "PUT /shops/007", status: 200, expected: "+7"},
		{request: "PATCH /shops/7", status: 500, expected: "~7"},
		{request: "POST /shops/7", status: 302, location: "/login?next=/shops/7"},
		{request: "POST /shops/7", status: 301, location: "https://api.example/shops/7"},
		{request: "POST /shops/7", status: 307, location: "/shops/7/"},
		{request: "POST /shops/7", status: 303, location: "/shops/7", expected: "+7"},
		{request: "POST /shops/7/reviews", status: 303, location: "/shops/7/reviews", expected: "~7"},
		{request: "DELETE /shops/7", status: 303, location: "/shops", expected: "~7"},
		{request: "POST /users/1", status: 201, location: "/shops/8", expected: "+8"},
		{request: "POST /users/1", status: 409, location: "/shops/8"},
		{request: "PUT /shops/7", status: 404},
		{request: "GET /shops/7", status: 200},
		{request: "PUT /users/7", status: 200},
		{request: "DELETE /shops/7", status: 204, expected: "-7"},
		{request: "DELETE /shops/7", status: 202, expected: "~7"},
		{request: "DELETE /shops/7/reviews", status: 204, expected: "~7"},
		{request: "POST /shops/7/reviews", status: 201, body: `{"id":9}`, expected: "+7"},
		{request: "POST /shops/7", status: 201, location: "/shops/8", expected: "+7 +8"},
		{request: "POST /shops", status: 201, location: "https://api.example/v1/shops/8?x=1", expected: "+8"},
		{request: "POST /shops", status: 303, location: "shops/8/", expected: "+8"},
		{request: "POST /shops", status: 201, location: "/jobs/3", body: `{"id":8}`, expected: "+8"},
		{request: "POST /shops", status: 200, body: `{"id":"008"}`, expected: "+8"},
		{request: "POST /shops", status: 201, body: "\ufeff" + `{"data":{"id":9007199254740993}}`, expected: "+9007199254740993"},
		{request: "POST /shops", status: 201, body: `{"id":"request-1","data":{"id":8}}`, expected: "+8"},
		{request: "POST /shops", status: 201, body: `[{"id":8},{"id":9}]`, expected: "+8 +9"},
		{request: "POST /shops", status: 201, body: `{"data":[{"id":8},{"id":9}]}`, expected: "+8 +9"},
		{request: "POST /shops", status: 201, body: `[{"id":8},{"name":"x"}]`, expected: "?* +8"},
		{request: "POST /shops", status: 201, body: `{"shop":{"key":8}}`, createdID: "shop.key", expected: "+8"},
		{request: "POST /shops", status: 201, body: `{"id":8.0}`, expected: "?*"},
		{request: "POST /shops", status: 201, body: `{"id":8`, expected: "?*"},
		{request: "POST /shops", status: 201, expected: "?*"},
		{request: "POST /shops", status: 201, body: `{"id":8,"slug":"x"}`, kind: middleware.String, expected: "?*"},
		{request: "POST /shops", status: 200, body: `[{"id":8}]`},
		{request: "POST /shops", status: 422, body: `{"id":8}`},
		{request: "POST /shops/search", status: 200, body: `{"id":8}`},
		{request: "POST /shops/search", status: 201, body: `{"id":8}`, expected: "+8"},
		{request: "POST /shops/search", status: 201},
	} {
		t.Run(fmt.Sprint(c.request, " ", c.status, " ", c.location, c.body), func(t *testing.T) {
			in := start(t, middleware.Config{ID: middleware.IDRule{Kind: c.kind}}, changelog.Config{CreatedID: c.createdID})
			method, target, _ := strings.Cut(c.request, " ")
			got := testenv.Send(in.serve(func(ctx *gin.Context) {
				ctx.Header("Location", c.location)
				ctx.Data(c.status, "application/json", []byte(c.body))
			}), method, target)
			if in.summary() != c.expected || got.Code != c.status || got.Body.String() != c.body {
				t.Errorf("published %q, expected %q; answered %d %q", in.summary(), c.expected, got.Code, got.Body)
			}
		})
	}
}

func TestPublishPrecedesTheResponse(t *testing.T) {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, `{"id":7}`)
	_ = zipper.Close()
	for name, c := range map[string]struct {
		target  string
		handler gin.HandlerFunc
	}{
		"no body": {"/shops/7", func(c *gin.Context) { c.AbortWithStatus(http.StatusNoContent) }},
		"stream":  {"/shops/7", func(c *gin.Context) { c.SSEvent("a", "b"); c.Writer.Flush() }},
		"huge":    {"/shops/7", func(c *gin.Context) { c.Data(http.StatusOK, "text/plain", make([]byte, 5<<20)) }},
		"panic":   {"/shops/7", func(*gin.Context) { panic("after the commit") }},
		"flushed JSON": {"/shops", func(c *gin.Context) {
			c.Data(http.StatusCreated, "application/json", []byte(`{"id":`))
			c.Writer.Flush()
			_, _ = c.Writer.WriteString("7}")
		}},
		"gzip": {"/shops", func(c *gin.Context) {
			c.Header("Content-Encoding", "gzip")
			c.Data(http.StatusCreated, "application/json", zipped.Bytes())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			in := start(t, middleware.Config{}, changelog.Config{})
			response := &watchedResponse{ResponseRecorder: httptest.NewRecorder(), before: func() {
				if in.received["7"] == 0 {
					t.Error("the response was sent before the publish")
				}
			}}
			in.serve(c.handler).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, c.target, nil))
			if len(in.received) != 1 || !response.sent {
				t.Errorf("published %q; responded: %v", in.summary(), response.sent)
			}
		})
	}
}

type watchedResponse struct {
	*httptest.ResponseRecorder
	before func()
	sent   bool
}

func (w *watchedResponse) WriteHeader(status int) {
	w.before()
	w.sent = true
	w.ResponseRecorder.WriteHeader(status)
}

func TestCreateWithNoReadableID(t *testing.T) {
	var logged bytes.Buffer
	in := start(t, middleware.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))}, changelog.Config{})
	r := in.serve(func(c *gin.Context) {
		switch c.Query("call") {
		case "gin":
			_ = in.Changed(c, "7")
		case "request":
			_ = in.Changed(c.Request.Context(), "8")
		}
		c.Status(http.StatusCreated)
	})
	testenv.Send(r, http.MethodPost, "/shops?call=gin")
	testenv.Send(r, http.MethodPost, "/shops?call=request")
	if in.summary() != "+7 +8" || logged.Len() > 0 {
		t.Errorf("with Changed calls: published %q, logged %q", in.summary(), &logged)
	}
	testenv.Send(r, http.MethodPost, "/shops")
	testenv.Send(r, http.MethodPost, "/shops")
	if in.summary() != "?* +7 +8" || strings.Count(logged.String(), "CreatedID") != 1 {
		t.Errorf("without: published %q, logged %q", in.summary(), &logged)
	}
}

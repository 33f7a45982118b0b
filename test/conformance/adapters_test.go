package conformance

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/shed"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// adapters start a server with the same resources in front of origin, and return its URL.
var adapters = map[string]func(t *testing.T, origin http.Handler) string{
	"gin": func(t *testing.T, origin http.Handler) string {
		return startGin(t, origin, newApp(t).Handlers())
	},
	"gin with a handler for each stack": func(t *testing.T, origin http.Handler) string {
		var handlers []gin.HandlerFunc
		for _, stack := range newApp(t).Stacks() {
			handlers = append(handlers, stack.Handlers()...)
		}
		return startGin(t, origin, handlers)
	},
	"ServeMux": func(t *testing.T, origin http.Handler) string {
		return startServer(t, newApp(t).WrapHandler(newServeMux(origin)))
	},
	"ServeMux with a wrapper for each stack": func(t *testing.T, origin http.Handler) string {
		handler, stacks := newServeMux(origin), newApp(t).Stacks()
		for i := range stacks {
			handler = stacks[len(stacks)-1-i].WrapHandler(handler)
		}
		return startServer(t, handler)
	},
	"chi": func(t *testing.T, origin http.Handler) string {
		router := chi.NewRouter()
		router.Use(newApp(t).WrapHandler)
		for _, route := range routes {
			router.Handle(route.braces, origin)
		}
		return startServer(t, router)
	},
	"echo": func(t *testing.T, origin http.Handler) string {
		router := echo.New()
		for _, route := range routes {
			router.Any(route.colons, echo.WrapHandler(origin))
		}
		return startServer(t, newApp(t).WrapHandler(router))
	},
	"gateway": startGateway,
	"gateway over HTTP/2": func(t *testing.T, origin http.Handler) string {
		return "h2c" + strings.TrimPrefix(startGateway(t, origin), "http")
	},
}

// routes are the origin's, in the two syntaxes that routers use.
var routes = []struct{ colons, braces string }{
	{"/shops", "/shops"}, {"/shops/search", "/shops/search"}, {"/shops/:id", "/shops/{id}"},
	{"/shops/:id/reviews/:review", "/shops/{id}/reviews/{review}"},
	{"/users/:id", "/users/{id}"}, {"/signup", "/signup"},
}

var discardLogger = slog.New(slog.DiscardHandler)

func writeIDs(t *testing.T) (directory string) {
	t.Helper()
	directory = t.TempDir()
	if err := os.WriteFile(filepath.Join(directory, "ids.txt"), []byte("1\n2\n3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return directory
}

// newApp and gatewayConfig must describe the same resources.
func newApp(t *testing.T) *sluice.App {
	t.Helper()
	noLag := changelog.Config{HoldOff: -1}
	app, err := sluice.NewApp(t.Context(), sluice.AppConfig{
		Explain: true, Logger: discardLogger, TrustedProxies: []string{"127.0.0.1"}, UserHeader: "X-User",
		Resources: []sluice.Config{
			{
				Route: "/shops/:id", Except: []string{"search"}, Public: true, Log: noLag,
				Known: bloomgate.File(filepath.Join(writeIDs(t), "ids.txt")), Gate: bloomgate.Config{FalsePositiveRate: 1e-9, Authoritative: true},
				Cache: negcache.Config{TTL: time.Hour, StaleOnError: time.Hour, MaxBody: 64 << 10},
				Shed:  &shed.Config{MaxInFlight: 1, Queue: -1},
			},
			{Route: "/shops/:shop/reviews/:id", Log: noLag},
			{
				Route: "/users/:id", Log: noLag, PerIP: ratelimit.PerHour(5), PerUser: ratelimit.PerHour(2),
				Fingerprint: &fingerprint.Config{Max: 3, Window: 7 * 24 * time.Hour},
				HTTPReject: func(w http.ResponseWriter, _ *http.Request, rejection middleware.Rejection) {
					if rejection.Status == http.StatusBadRequest {
						w.Header().Set("Content-Type", "text/plain")
						_, _ = fmt.Fprint(w, "invalid user")
					}
				},
			},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = app.Close() })
	return app
}

const gatewayConfig = `
listen: %s
upstream: %s
admin: {listen: off}
explain: true
trusted_proxies: [127.0.0.1]
user: {header: X-User}
resources:
  - route: /shops/:id
    except: [search]
    public: true
    hold_off: 0
    known: {file: ids.txt, authoritative: true, false_positive_rate: 1e-9}
    cache: {ttl: 1h, stale_on_error: 1h, max_body: 64KiB}
    shed: {max_in_flight: 1, queue: 0}
  - route: /shops/:shop/reviews/:id
    hold_off: 0
  - route: /users/:id
    hold_off: 0
    limit: {per_ip: 5/h, per_user: 2/h}
    fingerprint: {max: 3, window: 7d}
    reject: [{status: 400, content_type: text/plain, body: invalid user}]
`

func startGateway(t *testing.T, origin http.Handler) string {
	address := testenv.FreeAddr(t)
	file, err := config.Parse(filepath.Join(writeIDs(t), "sluice.yaml"), fmt.Appendf(nil, gatewayConfig, address, startServer(t, origin)))
	if err != nil {
		t.Fatal(err)
	}
	g, err := gateway.New(t.Context(), gateway.Config{File: file, Logger: discardLogger})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- g.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
		g.Close()
	})
	c := &client{t: t, baseURL: "http://" + address}
	testenv.WaitUntil(t, "the gateway listens", func() bool { return c.send("GET /signup").err == nil })
	return c.baseURL
}

func startGin(t *testing.T, origin http.Handler, handlers []gin.HandlerFunc) string {
	engine := gin.New()
	engine.Use(handlers...)
	for _, route := range routes {
		engine.Any(route.colons, gin.WrapH(origin))
	}
	return startServer(t, engine)
}

func newServeMux(origin http.Handler) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.Handle(route.braces, origin)
	}
	return mux
}

func startServer(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

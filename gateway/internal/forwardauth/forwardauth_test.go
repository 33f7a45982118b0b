package forwardauth

import (
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/gateway/internal/frontend"
	"github.com/sluice/sluice/middleware"
)

// startServer serves res, with only its validate layer, and returns the server's URL.
func startServer(t *testing.T, res *middleware.Resource) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	logger := slog.New(slog.DiscardHandler)
	handler := NewHandler(middleware.NewRouter(middleware.Pipeline{Resource: res, Layers: []middleware.Layer{middleware.Validator{}}}), res.TrustsProxy, logger)
	server := frontend.New(listener, frontend.Config{
		ServeHTTP1: func(conn *frontend.Conn) { handler.Serve(conn.GetRequest(), conn.GetSink()) },
		HTTP2:      &http.Server{Handler: http.HandlerFunc(RefuseHTTP2), ReadHeaderTimeout: time.Minute},
		Logger:     logger, HeaderTimeout: time.Minute, StallTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderSize: 4096,
	})
	var serving sync.WaitGroup
	serving.Go(server.Serve)
	t.Cleanup(func() {
		_ = server.Shutdown(t.Context())
		serving.Wait()
	})
	return "http://" + listener.Addr().String()
}

func TestSpansAndCallbacksSeeTheOriginalRequest(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	res, err := middleware.New(middleware.Config{
		Route: "/shops/:id", TrustedProxies: []string{"127.0.0.1"}, TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
		HTTPReject: func(w http.ResponseWriter, r *http.Request, _ middleware.Rejection) {
			_, _ = w.Write([]byte(r.Method + "\n" + r.Host + r.RequestURI + "\n"))
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer res.Close()
	url := startServer(t, res) + nginxPath
	for i, c := range []struct {
		target, expectedReason, expectedBody string
		expectedStatus                       int
	}{{"/shops/1", "unobserved", "", 200}, {"/shops/x?a=b", "malformed", "PUT api.example/shops/x?a=b", 400}} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		request.Header = http.Header{
			"X-Forwarded-Method": {"PUT"}, "X-Forwarded-Host": {"api.example"}, "X-Forwarded-Uri": {c.target}, "X-Forwarded-For": {"192.0.2.1"},
		}
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if body := response.Header.Get("Sluice-Body"); body != c.expectedBody {
			t.Errorf("%s: got Sluice-Body %q, expected %q", c.target, body, c.expectedBody)
		}
		ended := spans.Ended()
		if len(ended) != i+1 {
			t.Fatalf("%s: got %d spans, expected one for each request and none for the origin", c.target, len(ended))
		}
		for _, expected := range []attribute.KeyValue{
			attribute.String("sluice.reason", c.expectedReason), attribute.String("http.request.method", "PUT"), attribute.Int("http.response.status_code", c.expectedStatus),
		} {
			if !slices.Contains(ended[i].Attributes(), expected) {
				t.Errorf("%s: attributes %v lack %v", c.target, ended[i].Attributes(), expected)
			}
		}
	}
}

package middleware_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"go.opentelemetry.io/contrib/instrumentation/github.com/gin-gonic/gin/otelgin"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestSpans(t *testing.T) {
	for _, withOtelgin := range []bool{false, true} {
		recorder := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
		res := resource(t, middleware.Config{Route: "/shops/:id", TracerProvider: provider})
		handlers := []gin.HandlerFunc{res.Handler(), res.Handler(middleware.Validator{}, peek(func(v *middleware.Visit) {
			_, done := v.Waits().Redis("ratelimit")
			done(nil)
		}))}
		if withOtelgin {
			handlers = slices.Insert(handlers, 0, otelgin.Middleware("app", otelgin.WithTracerProvider(provider)))
		}
		for target, want := range map[string]string{
			"/shops/x": "shops validate malformed []",
			"/shops/1": "shops origin found [sluice.redis ratelimit sluice.origin]",
		} {
			recorder.Reset()
			testenv.Get(engine(handlers...), target)
			spans := recorder.Ended()
			root, children := spans[len(spans)-1], []string{}
			for _, span := range spans[:len(spans)-1] {
				if children = append(children, span.Name()); !span.Parent().Equal(root.SpanContext()) {
					t.Errorf("%s is not a child of the request's span", span.Name())
				}
			}
			attrs := attribute.NewSet(root.Attributes()...)
			got := fmt.Sprint(label(attrs, "sluice.resource"), " ", label(attrs, "sluice.layer"), " ", label(attrs, "sluice.reason"), " ", children)
			if got != want || root.Status().Code == codes.Error {
				t.Errorf("otelgin %v, %s: %s, %v; want %s", withOtelgin, target, got, root.Status(), want)
			}
		}
	}
}

func TestServerSpanFollowsTheSemanticConventions(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	res := resource(t, middleware.Config{Route: "/shops/:id", TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))})
	handler := middleware.NewRouter(middleware.Pipeline{Resource: res}).WrapHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	}))
	for line, expected := range map[string]string{
		"GET http://a/shops/1?token=x":  "GET  http /shops/1 /shops/:id 502",
		"PURGE https://a/shops/1/a%20b": "_OTHER PURGE https /shops/1/a%20b /shops/:id 502",
	} {
		method, target, _ := strings.Cut(line, " ")
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, target, nil))
		spans := recorder.Ended()
		attributes := attribute.NewSet(spans[len(spans)-1].Attributes()...)
		var values []string
		for _, key := range []attribute.Key{"http.request.method", "http.request.method_original", "url.scheme", "url.path", "http.route", "error.type"} {
			values = append(values, label(attributes, key))
		}
		if actual := strings.Join(values, " "); actual != expected {
			t.Errorf("%s: got %q, expected %q", line, actual, expected)
		}
	}
}

func label(set attribute.Set, key attribute.Key) string {
	value, _ := set.Value(key)
	return value.AsString()
}

func TestGlobalProviderSetLaterIsUsed(t *testing.T) {
	r := engine(resource(t, middleware.Config{}).Handler())
	testenv.Get(r, "/shops")
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	defer otel.SetTracerProvider(noop.NewTracerProvider())
	if testenv.Get(r, "/shops"); len(recorder.Ended()) == 0 {
		t.Error("no span")
	}
}

func TestSeriesDoNotGrowWithInput(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	res := resource(t, middleware.Config{Route: "/shops/:id", MatchPath: true, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
	r := engine(res.Handler(middleware.Validator{}))
	collect := func() (series int, malformed float64) {
		var all metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &all); err != nil {
			t.Fatal(err)
		}
		for _, m := range all.ScopeMetrics[0].Metrics {
			sum, _ := m.Data.(metricdata.Sum[float64])
			for _, point := range sum.DataPoints {
				series++
				if a := point.Attributes; m.Name == "sluice.requests" && label(a, "resource")+label(a, "layer")+label(a, "reason") == "shopsvalidatemalformed" {
					malformed = point.Value
				}
			}
		}
		return series, malformed
	}
	before, _ := collect()
	for i := range 10_000 {
		n := strconv.Itoa(i)
		testenv.Send(r, "M"+n, "/shops/x"+n+"/"+n)
	}
	if after, malformed := collect(); after != before || malformed != 10_000 {
		t.Errorf("%d series became %d; counted %v", before, after, malformed)
	}
}

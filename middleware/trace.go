package middleware

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const scopeName = "github.com/sluice/sluice"

type tracing struct {
	provider trace.TracerProvider // nil: the global one, which the app may set later
	current  atomic.Pointer[tracer]
}

type tracer struct {
	trace.Tracer
	provider trace.TracerProvider
	// idle is set once the provider has made a span with no IDs, which no SDK does. Starting a
	// span allocates even then, so none is started again.
	idle atomic.Bool
}

func (t *tracing) tracer() *tracer {
	provider := t.provider
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	current := t.current.Load()
	if current == nil || current.provider != provider {
		current = &tracer{Tracer: provider.Tracer(scopeName), provider: provider}
		t.current.Store(current)
	}
	return current
}

// openSpan finds the app's span for the request, or starts one. It returns the request's context.
func (v *Visit) openSpan() context.Context {
	ctx := v.Request().Context()
	span := trace.SpanFromContext(ctx)
	if span.IsRecording() {
		v.span = span
		return ctx
	}
	t := v.res.tracing.tracer()
	if t.idle.Load() {
		return ctx
	}
	if sc := span.SpanContext(); sc.IsValid() && !sc.IsRemote() {
		return ctx // the app's sampler has decided
	}
	traced := otel.GetTextMapPropagator().Extract(ctx, propagation.HeaderCarrier(v.Request().Header.Map()))
	traced, span = t.Start(traced, "sluice "+v.res.name, trace.WithSpanKind(trace.SpanKindServer))
	if !span.SpanContext().IsValid() {
		t.idle.Store(true)
		return ctx
	}
	v.Request().SetContext(traced)
	if span.IsRecording() {
		v.span, v.ownsSpan = span, true
	}
	return traced
}

func (v *Visit) closeSpan() {
	if v.span == nil {
		return
	}
	v.span.SetAttributes(
		attribute.String("sluice.resource", v.endedIn.name),
		attribute.String("sluice.layer", v.outcome.Layer()),
		attribute.String("sluice.reason", v.outcome.Reason()))
	if o, ok := v.Shadowed(); ok {
		v.span.SetAttributes(attribute.String("sluice.shadow", o.String()))
	}
	if !v.ownsSpan {
		return
	}
	status := v.Status()
	v.span.SetAttributes(append(v.listRequestAttributes(), attribute.Int("http.response.status_code", status))...)
	if route := v.endedIn.cfg.Route; route != "" {
		v.span.SetAttributes(attribute.String("http.route", route))
	}
	if status >= http.StatusInternalServerError || v.outcome == OriginError {
		errorType := "_OTHER" // a panic, or a response that was cut off
		if status >= http.StatusInternalServerError {
			errorType = strconv.Itoa(status)
		}
		v.span.SetAttributes(attribute.String("error.type", errorType))
		v.span.SetStatus(codes.Error, v.outcome.String())
	}
	v.span.End()
}

// maxAttributeLength bounds what a client can add to each span that awaits export.
const maxAttributeLength = 2048

var listKnownMethods = sync.OnceValue(func() []string {
	methods := cmp.Or(os.Getenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"), "CONNECT,DELETE,GET,HEAD,OPTIONS,PATCH,POST,PUT,QUERY,TRACE")
	return strings.Fields(strings.ReplaceAll(methods, ",", " "))
})

// listRequestAttributes follows the semantic conventions for HTTP server spans. It leaves out url.query,
// which may hold credentials.
func (v *Visit) listRequestAttributes() []attribute.KeyValue {
	request := v.Request()
	copyText := func(key, value string) attribute.KeyValue { // the span outlives the request's strings
		return attribute.String(key, strings.Clone(value[:min(len(value), maxAttributeLength)]))
	}
	scheme := "http"
	if request.HTTPRequest().TLS != nil || v.Proxied() && slices.Contains(request.Header.Values("X-Forwarded-Proto"), "https") {
		scheme = "https"
	}
	attributes := []attribute.KeyValue{attribute.String("url.scheme", scheme), copyText("url.path", request.URL.EscapedPath())}
	if slices.Contains(listKnownMethods(), request.Method) {
		return append(attributes, copyText("http.request.method", request.Method))
	}
	return append(attributes, attribute.String("http.request.method", "_OTHER"), copyText("http.request.method_original", request.Method))
}

// traceOrigin records its span afterwards: only then is it known that the rest of the chain was
// the origin and not another layer.
func (v *Visit) traceOrigin(start time.Time) {
	if v.span == nil {
		return
	}
	ctx := trace.ContextWithSpan(v.Request().Context(), v.span)
	_, span := v.span.TracerProvider().Tracer(scopeName).Start(ctx, "sluice.origin", trace.WithTimestamp(start))
	if v.outcome == OriginError {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

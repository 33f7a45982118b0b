package middleware

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// Waits accounts for one request's time on the network: a span for each wait, and one budget
// for Redis over all layers.
type Waits struct {
	ctx       context.Context
	span      trace.Span // nil unless it is recording
	redisLeft time.Duration
}

// Waits returns the request's account.
func (v *Visit) Waits() *Waits {
	for v.outer != nil {
		v = v.outer
	}
	return &v.waits
}

// Waits returns an account for work that is not an HTTP request.
func (r *Resource) Waits(ctx context.Context) Waits {
	w := Waits{ctx: ctx, redisLeft: r.cfg.RedisBudget}
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		w.span = span
	}
	return w
}

// Context returns the request's context.
func (w *Waits) Context() context.Context { return w.ctx }

// SetAttribute adds an attribute to the request's span, if that is recording.
func (w *Waits) SetAttribute(key, value string) {
	if w.span != nil {
		w.span.SetAttributes(attribute.String(key, value))
	}
}

// Redis begins a wait on Redis on behalf of layer. The context ends with what is left of the
// budget, and not with the request, since others may be waiting for the same call.
func (w *Waits) Redis(layer string) (ctx context.Context, done func(error)) {
	start := time.Now()
	ctx, end := w.begin("sluice.redis ", layer)
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), start.Add(w.redisLeft))
	return ctx, func(err error) {
		cancel()
		w.redisLeft -= time.Since(start)
		end(err)
	}
}

// Span begins a wait that the Redis budget does not cover, such as on "source".
func (w *Waits) Span(on string) (ctx context.Context, done func(error)) {
	return w.begin("sluice.", on)
}

func (w *Waits) begin(prefix, name string) (context.Context, func(error)) {
	if w.span == nil {
		return w.ctx, func(error) {}
	}
	ctx, span := w.span.TracerProvider().Tracer(scopeName).Start(w.ctx, prefix+name)
	return ctx, func(err error) {
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}
}

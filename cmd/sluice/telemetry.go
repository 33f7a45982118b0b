package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"
)

// telemetry is the process's OpenTelemetry set-up.
type telemetry struct {
	metrics http.Handler // in Prometheus's format
	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider // nil unless traces are exported
}

// startTelemetry sets the global providers. It exports only what an OTEL_* variable asks for.
func startTelemetry(ctx context.Context, logger *slog.Logger) (*telemetry, error) {
	sometimes := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		sometimes.Do(func() { logger.Warn("sluice: telemetry failed; this is logged at most once a minute", "error", err) })
	}))
	metricsProtocol, tracesProtocol := selectOTLPProtocol("METRICS", logger), selectOTLPProtocol("TRACES", logger)
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "sluice"), attribute.String("service.version", version()),
			attribute.String("service.instance.id", uuid.New().String())),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil { // service has the attributes that are valid
		logger.Warn("sluice: a part of OTEL_RESOURCE_ATTRIBUTES is ignored", "error", err)
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped)}
	if metricsProtocol != "" {
		exporter, err := newMetricExporter(ctx, metricsProtocol)
		if err != nil {
			return nil, err
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	t := &telemetry{
		metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}),
		meters:  sdkmetric.NewMeterProvider(options...),
	}
	otel.SetMeterProvider(t.meters)
	if tracesProtocol != "" {
		exporter, err := newSpanExporter(ctx, tracesProtocol)
		if err != nil {
			return nil, err
		}
		t.tracers = sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
		otel.SetTracerProvider(t.tracers)
		otel.SetTextMapPropagator(newPropagator(logger))
	}
	return t, nil
}

// stop sends what is waiting, unless the collector is slow. It comes before the layers are closed,
// which withdraws their series.
func (t *telemetry) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var err error
	if t.tracers != nil {
		err = t.tracers.Shutdown(ctx)
	}
	if err = errors.Join(err, t.meters.Shutdown(ctx)); err != nil {
		otel.Handle(err)
	}
}

// selectOTLPProtocol returns how a signal is to be exported, or "" if it is not. The specification's
// default, a collector on localhost, applies only once an exporter is named.
func selectOTLPProtocol(signal string, logger *slog.Logger) string {
	signalPrefix := "OTEL_EXPORTER_OTLP_" + signal + "_"
	hasEndpoint := cmp.Or(os.Getenv(signalPrefix+"ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")) != ""
	supported := []string{"otlp", "none"}
	if signal == "METRICS" {
		supported = append(supported, "prometheus")
	}
	exporters := readEnumVariable("OTEL_"+signal+"_EXPORTER", logger, supported...)
	isRequested := slices.Contains(exporters, "otlp") || len(exporters) == 0 && hasEndpoint
	if !isRequested || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return ""
	}
	for _, variable := range []string{signalPrefix + "PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"} {
		if protocols := readEnumVariable(variable, logger, "http/protobuf", "grpc"); len(protocols) > 0 {
			return protocols[0]
		}
	}
	return "http/protobuf"
}

// readEnumVariable returns the supported values in a comma-separated environment variable. As the
// OpenTelemetry specification requires, it ignores letter case, and logs and skips any other value.
func readEnumVariable(variable string, logger *slog.Logger, supported ...string) (values []string) {
	for value := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(os.Getenv(variable)), ",", " ")) {
		if slices.Contains(supported, value) {
			values = append(values, value)
		} else {
			logger.Warn("sluice: an unsupported value of "+variable+" is ignored", "value", value, "supported", supported)
		}
	}
	return values
}

// newPropagator handles W3C headers only. Those of other formats reach the upstream as any header does.
func newPropagator(logger *slog.Logger) propagation.TextMapPropagator {
	names := readEnumVariable("OTEL_PROPAGATORS", logger, "tracecontext", "baggage", "none")
	var propagators []propagation.TextMapPropagator
	if len(names) == 0 || slices.Contains(names, "tracecontext") {
		propagators = append(propagators, propagation.TraceContext{})
	}
	if len(names) == 0 || slices.Contains(names, "baggage") {
		propagators = append(propagators, propagation.Baggage{})
	}
	return propagation.NewCompositeTextMapPropagator(propagators...)
}

func newMetricExporter(ctx context.Context, protocol string) (sdkmetric.Exporter, error) {
	if protocol == "grpc" {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}

func newSpanExporter(ctx context.Context, protocol string) (sdktrace.SpanExporter, error) {
	if protocol == "grpc" {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

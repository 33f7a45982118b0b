// Package telemetry publishes values that are already kept in atomics as OpenTelemetry
// instruments, so that the request path never calls the metrics API.
package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Emit reports one value. Labels must come from a fixed set, never from a request.
type Emit func(value float64, labels ...attribute.KeyValue)

// Series describes one instrument.
type Series struct {
	Name, Unit, Help string
	// Counter marks a total that only grows. Otherwise it is a gauge.
	Counter bool
	Read    func(Emit)
}

// Value adapts a function that returns a single unlabelled number to Series.Read.
func Value[N ~int | ~int64 | ~uint64 | ~float64](read func() N) func(Emit) {
	return func(emit Emit) { emit(float64(read())) }
}

// Flag adapts a condition to Series.Read, as 1 or 0.
func Flag(read func() bool) func(Emit) {
	return Value(func() int {
		if read() {
			return 1
		}
		return 0
	})
}

// Observe publishes series under the label resource until stop is called. A provider's failure
// goes to OpenTelemetry's error handler: it must not keep the app from starting.
func Observe(meter metric.Meter, resource string, series ...Series) (stop func()) {
	var registered []metric.Registration
	for _, s := range series {
		r, err := register(meter, attribute.String("resource", resource), s)
		if err != nil {
			otel.Handle(err)
			continue
		}
		registered = append(registered, r)
	}
	return func() {
		for _, r := range registered {
			if err := r.Unregister(); err != nil {
				otel.Handle(err)
			}
		}
	}
}

func register(meter metric.Meter, resource attribute.KeyValue, s Series) (metric.Registration, error) {
	var instrument metric.Float64Observable
	var err error
	if s.Counter {
		instrument, err = meter.Float64ObservableCounter(s.Name, metric.WithUnit(s.Unit), metric.WithDescription(s.Help))
	} else {
		instrument, err = meter.Float64ObservableGauge(s.Name, metric.WithUnit(s.Unit), metric.WithDescription(s.Help))
	}
	if err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s.Read(func(value float64, labels ...attribute.KeyValue) {
			o.ObserveFloat64(instrument, value, metric.WithAttributes(append([]attribute.KeyValue{resource}, labels...)...))
		})
		return nil
	}, instrument)
}

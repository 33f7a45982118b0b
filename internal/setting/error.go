// Package setting describes the fields of the config structs: the tags that make a field a key of the
// gateway's YAML file, and the error that names an invalid field.
package setting

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Error reports an invalid field of a config struct.
type Error struct {
	// Path names the field, starting at the struct that was passed in, such as "Limits.Keys[0].Name".
	Path string
	// Err says what is wrong with the field.
	Err error

	// These let FormatYAML render Err again.
	format string
	args   []any
	scope  string // the start of Path to which each Field in args is relative
}

func (e *Error) Error() string { return e.Path + ": " + e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an *Error for the field at path. Pass the name of another field as a Field, and a
// suggested duration as a Duration, so that the message suits both Go and YAML.
func Errorf(path, format string, args ...any) error {
	return &Error{Path: path, Err: fmt.Errorf(format, args...), format: format, args: args}
}

// Field is an argument of Errorf that names a field, relative to the same struct as the error's path.
type Field string

// Duration is an argument of Errorf that the user may copy: 10*time.Minute in Go, 10m in YAML.
type Duration time.Duration

// String returns d as a Go expression.
func (d Duration) String() string {
	for _, unit := range slices.Backward(durationUnits) {
		if time.Duration(d) == unit.length {
			return unit.goName
		} else if time.Duration(d)%unit.length == 0 {
			return fmt.Sprintf("%d*%s", time.Duration(d)/unit.length, unit.goName)
		}
	}
	return fmt.Sprint(int64(d))
}

func (d Duration) formatYAML() string {
	for _, unit := range slices.Backward(durationUnits) {
		if time.Duration(d)%unit.length == 0 {
			return fmt.Sprintf("%d%s", time.Duration(d)/unit.length, unit.suffix)
		}
	}
	return time.Duration(d).String()
}

var durationUnits = []struct {
	length         time.Duration
	goName, suffix string
}{
	{time.Millisecond, "time.Millisecond", "ms"}, {time.Second, "time.Second", "s"}, {time.Minute, "time.Minute", "m"},
	{time.Hour, "time.Hour", "h"}, {24 * time.Hour, "24*time.Hour", "d"},
}

// Nest puts parent before the path of the *Error in err, which came from the struct in the field
// parent. It returns any other err, including nil, unchanged.
func Nest(parent string, err error) error {
	inner, ok := errors.AsType[*Error](err)
	if !ok {
		return err
	}
	nested := *inner
	nested.Path, nested.scope = parent+"."+inner.Path, parent+"."+inner.scope
	return &nested
}

// FormatYAML returns e.Err in the terms of the YAML file. getKey returns the key of a field's path.
func FormatYAML(e *Error, getKey func(path string) string) error {
	args := slices.Clone(e.args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case Field:
			args[i] = getKey(e.scope + string(arg))
		case Duration:
			args[i] = arg.formatYAML()
		}
	}
	return fmt.Errorf(e.format, args...)
}

type number interface{ ~int | ~int64 | ~float64 }

// CheckRange returns an *Error for the field at path unless minimum <= value <= maximum.
func CheckRange[N number](path string, value, minimum, maximum N) error {
	if value >= minimum && value <= maximum {
		return nil
	}
	return Errorf(path, "%v is out of range; use %v to %v", value, wrapBound(minimum), wrapBound(maximum))
}

// CheckMinimum returns an *Error for the field at path unless value >= minimum.
func CheckMinimum[N number](path string, value, minimum N) error {
	if value >= minimum {
		return nil
	}
	return Errorf(path, "%v is out of range; use at least %v", value, wrapBound(minimum))
}

// CheckMaximum returns an *Error for the field at path unless value <= maximum.
func CheckMaximum[N number](path string, value, maximum N) error {
	if value <= maximum {
		return nil
	}
	return Errorf(path, "%v is out of range; use at most %v", value, wrapBound(maximum))
}

func wrapBound(bound any) any {
	if d, ok := bound.(time.Duration); ok {
		return Duration(d)
	}
	return bound
}

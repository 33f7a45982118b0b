package negcache

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"time"
)

// boxed is a loader's value, or the result that there is none.
type boxed[T any] struct {
	value T
	found bool
}

// encode returns false for a value that a JSON round trip would change, such as one with unexported
// fields.
func (b boxed[T]) encode() (data []byte, ok bool) {
	if !b.found {
		return nil, true
	}
	data, err := json.Marshal(b.value)
	if err != nil {
		return nil, false
	}
	decoded, _, ok := decodeBoxed[T](data)
	return data, ok && valuesEqual(reflect.ValueOf(&b.value).Elem(), reflect.ValueOf(&decoded.value).Elem())
}

func decodeBoxed[T any](data []byte) (b boxed[T], size int, ok bool) {
	if len(data) == 0 {
		return b, 0, true
	}
	b.found = json.Unmarshal(data, &b.value) == nil
	return b, estimateSize(b.value), b.found
}

// valuesEqual is reflect.DeepEqual, except that times need only be the same instant.
func valuesEqual(a, b reflect.Value) bool {
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return !a.IsValid() && !b.IsValid()
	}
	if a.Type() == reflect.TypeFor[time.Time]() && a.CanInterface() {
		at, _ := reflect.TypeAssert[time.Time](a)
		bt, _ := reflect.TypeAssert[time.Time](b)
		return at.Equal(bt)
	}
	isEqual := true
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return valuesEqual(a.Elem(), b.Elem())
	case reflect.Struct:
		for i := 0; isEqual && i < a.NumField(); i++ {
			isEqual = valuesEqual(a.Field(i), b.Field(i))
		}
	case reflect.Slice, reflect.Array:
		isEqual = a.Len() == b.Len()
		for i := 0; isEqual && i < a.Len(); i++ {
			isEqual = valuesEqual(a.Index(i), b.Index(i))
		}
	case reflect.Map:
		isEqual = a.Len() == b.Len()
		for key, value := range a.Seq2() {
			isEqual = isEqual && valuesEqual(value, b.MapIndex(key))
		}
	case reflect.Func:
		return a.IsNil() && b.IsNil()
	default:
		return a.Equal(b)
	}
	return isEqual
}

// estimateSize returns the approximate number of bytes that value holds. Memory that is referenced twice
// counts once.
func estimateSize[T any](value T) int {
	seen := make(map[uintptr]bool)
	var measureReferenced func(reflect.Value) int
	measureValue := func(v reflect.Value) int { return int(v.Type().Size()) + measureReferenced(v) }
	measureReferenced = func(v reflect.Value) (size int) {
		switch v.Kind() {
		case reflect.Pointer, reflect.Map, reflect.Slice:
			if v.IsNil() || seen[v.Pointer()] || v.Type() == reflect.TypeFor[*time.Location]() {
				return 0
			}
			seen[v.Pointer()] = true
		}
		switch v.Kind() {
		case reflect.String:
			return v.Len()
		case reflect.Pointer, reflect.Interface:
			if !v.IsNil() {
				return measureValue(v.Elem())
			}
		case reflect.Struct:
			for _, field := range v.Fields() {
				size += measureReferenced(field)
			}
		case reflect.Slice, reflect.Array:
			if v.Kind() == reflect.Slice {
				size = v.Cap() * int(v.Type().Elem().Size())
			}
			for i := 0; i < v.Len() && v.Type().Elem().Kind() > reflect.Complex128; i++ {
				size += measureReferenced(v.Index(i))
			}
		case reflect.Map:
			for key, value := range v.Seq2() {
				size += 16 + measureValue(key) + measureValue(value)
			}
		}
		return size
	}
	return measureValue(reflect.ValueOf(&value).Elem())
}

// hashTypeShape returns a hash of t's fields. It is part of the Redis namespace, so that during a
// deployment no instance decodes a value of another version of the type.
func hashTypeShape(t reflect.Type) string {
	hash, seen := sha256.New(), make(map[reflect.Type]bool)
	var describe func(reflect.Type)
	describe = func(t reflect.Type) {
		_, _ = io.WriteString(hash, t.PkgPath()+t.String())
		if seen[t] {
			return
		}
		seen[t] = true
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			describe(t.Elem())
		case reflect.Struct:
			for field := range t.Fields() {
				if field.IsExported() || field.Anonymous {
					_, _ = io.WriteString(hash, field.Name+string(field.Tag))
					describe(field.Type)
				}
			}
		}
	}
	describe(t)
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

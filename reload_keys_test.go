package sluice

import (
	"reflect"
	"testing"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/internal/pool"
)

func TestEverySettingChangesItsLayersKey(t *testing.T) {
	checkKey(t, newLimiterKey)
	checkKey(t, newFingerprintKey)
	checkKey(t, newAbuseKey)
	checkKey(t, newGateKey)
	checkKey(t, newCacheKey)
	checkKey(t, newShedKey)
}

// checkKey sets each field of a config in turn, at any depth, and expects the key to change.
func checkKey[C any](t *testing.T, newKey func(C) pool.Key) {
	t.Helper()
	var cfg C
	var change func(path string, value reflect.Value)
	change = func(path string, value reflect.Value) {
		before := newKey(cfg)
		defer value.SetZero()
		var inner reflect.Value
		switch value.Kind() {
		case reflect.Struct:
			for field, fieldValue := range value.Fields() {
				if field.IsExported() && field.Name != "Resource" && field.Name != "Log" {
					change(path+"."+field.Name, fieldValue)
				}
			}
			return
		case reflect.Pointer:
			value.Set(reflect.New(value.Type().Elem()))
			inner = value.Elem()
		case reflect.Slice:
			value.Set(reflect.MakeSlice(value.Type(), 1, 1))
			inner = value.Index(0)
		case reflect.Func:
			value.Set(reflect.MakeFunc(value.Type(), nil))
		case reflect.Interface:
			value.Set(reflect.ValueOf(bloomgate.File("ids.txt")))
		case reflect.Bool:
			value.SetBool(true)
		case reflect.String:
			value.SetString("x")
		default:
			value.Set(reflect.ValueOf(1).Convert(value.Type()))
		}
		if newKey(cfg) == before {
			t.Errorf("%s is not part of its layer's key, so Renew would ignore a change to it", path)
		}
		if inner.IsValid() {
			change(path, inner)
		}
	}
	change(reflect.TypeFor[C]().String(), reflect.ValueOf(&cfg).Elem())
}

package cache

import (
	"reflect"
	"testing"
	"time"
)

func TestRecordVersions(t *testing.T) {
	current := record{
		stamp: 7, kind: absent, ageAtExpiry: time.Minute, vary: []string{"Accept"}, value: []byte("value"),
		policy: Policy{StaleIfError: 1, StaleWhileRevalidate: 2, Retention: 3, ForbidsStale: true, HasFixedTTL: true},
	}
	for data, expected := range map[string]record{
		string(current.encode()): current,
		"\x01\x00\x00\x00\x00\x00\x00\x00\x07\x00\x05\x09\x01\x06Accept\x05value": {
			stamp: 7, kind: present, ageAtExpiry: 5, vary: current.vary, value: current.value, policy: Policy{StaleIfError: 9, HasFixedTTL: true},
		},
	} {
		if got, ok := decodeRecord([]byte(data)); !ok || !reflect.DeepEqual(got, expected) {
			t.Errorf("version %d: decoded %+v (%t), expected %+v", data[0], got, ok, expected)
		}
		for length := range len(data) {
			if _, ok := decodeRecord([]byte(data[:length])); ok {
				t.Errorf("version %d: accepted the first %d bytes", data[0], length)
			}
		}
		if _, ok := decodeRecord([]byte("\x03" + data[1:])); ok {
			t.Error("accepted version 3")
		}
	}
}

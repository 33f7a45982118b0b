package bucket

import (
	"strings"
	"testing"
	"time"
)

func TestParseLimit(t *testing.T) {
	for text, expected := range map[string]Limit{
		"100/s": {100, time.Second, 0}, "600/m": {600, time.Minute, 0}, "17/30s": {17, 30 * time.Second, 0},
		" 5 / Minute ": {5, time.Minute, 0}, "9/1h30m": {9, 90 * time.Minute, 0}, "2/500ms": {2, 500 * time.Millisecond, 0},
		"3/1.5d": {3, 36 * time.Hour, 0}, "100/s burst 20": {100, time.Second, 20},
	} {
		if got, err := ParseLimit(text); got != expected || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, expected := range map[string]string{
		"": "not a rate", "100": "not a rate", "-1/s": "not a rate", "1.5/s": "not a rate", "1/30": "not a rate", "1/week": "not a rate",
		"0/s": "count", "99999999999999999999/s": "count", "1/0s": "period", "1/99999999999d": "period",
		"1/s burst 0": "burst", "1/d burst 100000": "ten years", "1000000000/1ms": "too fast",
	} {
		if _, err := ParseLimit(text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected an error with %q", text, err, expected)
		}
	}
}

func FuzzParseLimit(f *testing.F) {
	for _, seed := range []string{"100/s", "17/30s burst 3", "1/1h0m0.5s", "7/365.123456789d", "1/."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := ParseLimit(text)
		if err != nil {
			return
		}
		again, err := ParseLimit(l.String())
		if g := newGCRA(l); err != nil || g.burstDuration <= 0 || newGCRA(again) != g {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, l, again, err)
		}
	})
}

package httpcache

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func FuzzSplitList(f *testing.F) {
	for _, line := range []string{`a, b="c, d"`, `"a\", b`, `x="a, private`, `"\`, " ,, "} {
		f.Add(line, true)
		f.Add(line, false)
	}
	f.Fuzz(func(t *testing.T, line string, hasEscapes bool) {
		removeSeparators := func(text string) string { return strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), "") }
		members := slices.Collect(splitList([]string{line}, hasEscapes))
		if slices.Contains(members, "") || removeSeparators(strings.Join(members, ",")) != removeSeparators(line) {
			t.Errorf("%q was split into %q", line, members)
		}
	})
}

func FuzzParseDate(f *testing.F) {
	for _, text := range []string{"Sun, 06 Nov 1994 08:49:37 GMT", "sunday, 06-nov-94 08:49:37 gmt", "Sun Nov  6 08:49:37 1994", "0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		date := parseDate([]string{text})
		if expected, err := http.ParseTime(strings.ToUpper(strings.TrimSpace(text))); !date.IsZero() && (err != nil || !date.Equal(expected)) {
			t.Errorf("%q was parsed as %v, but by net/http as %v (error: %v)", text, date, expected, err)
		}
	})
}

func FuzzDecodeResponse(f *testing.F) {
	r := NewResponse(http.StatusOK, http.Header{"X-Deleted": {"a"}}, http.Header{"Etag": {`"a"`}, "Vary": {"A", "B"}, "Date": nil})
	r.Body = []byte("body")
	data, _ := EncodeResponse(r)
	f.Add(data)
	f.Add(data[:len(data)-1])
	f.Fuzz(func(t *testing.T, data []byte) {
		r, _, ok := DecodeResponse(data)
		if !ok {
			return
		}
		r.CopyHeader(make(http.Header), 0, StatusHit)
		BuildPreconditions(r)
		encoded, _ := EncodeResponse(r)
		if decoded, _, ok := DecodeResponse(encoded); !ok || decoded.Status != r.Status || !slices.Equal(decoded.Body, r.Body) {
			t.Errorf("%+v was decoded again as %+v", r, decoded)
		}
	})
}

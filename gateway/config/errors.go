package config

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/setting"
)

// Error is an error at one key of a config.
type Error struct {
	// File is empty for a config that was not read from one.
	File string
	// Line is zero if the error has no line in the file.
	Line int
	// Key is the whole path, such as "resources[0].limit.per_ip".
	Key string
	Err error
}

func (e *Error) Error() string {
	var text strings.Builder
	if e.File != "" {
		text.WriteString(e.File + ": ")
	}
	if e.File != "" && e.Line > 0 {
		fmt.Fprintf(&text, "line %d: ", e.Line)
	}
	if e.Key != "" {
		text.WriteString(e.Key + ": ")
	}
	return text.String() + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// At places err at key: on its line, or on that of the nearest section around it. A nil err stays nil.
func (f *File) At(key string, err error) error {
	if err == nil {
		return nil
	}
	enclosingKey := key
	for !f.Has(enclosingKey) && enclosingKey != "" {
		enclosingKey = enclosingKey[:max(strings.LastIndexAny(enclosingKey, ".["), 0)]
	}
	return &Error{File: f.Path, Line: f.lines[enclosingKey], Key: key, Err: err}
}

// Has reports whether key is written in the file.
func (f *File) Has(key string) bool { return f.lines[key] > 0 }

// HasZero reports whether key is written as 0, or is a section that is written as false.
func (f *File) HasZero(key string) bool { return f.zeroKeys[key] }

// AtResource places an error from the library's config for the resource at resourceKey, such as
// "resources[2]". A *sluice.FieldError is reworded with the file's keys.
func (f *File) AtResource(resourceKey string, err error) error {
	invalid, ok := errors.AsType[*sluice.FieldError](err)
	if !ok {
		return f.At(resourceKey, err)
	}
	findKey := func(path string) string { return setting.FindKey(reflect.TypeFor[sluice.Config](), path) }
	key := findKey(invalid.Path)
	err = setting.FormatYAML(invalid, func(path string) string {
		other := findKey(path)
		return other[strings.LastIndexByte(other, '.')+1:]
	})
	// The resource inherits the top-level keys that it does not have itself.
	if section, _, _ := strings.Cut(key, "."); f.Has(section) && !f.Has(joinKey(resourceKey, section)) {
		resourceKey = ""
	}
	return f.At(strings.TrimSuffix(joinKey(resourceKey, key), "."), err)
}

// suggestKey names the key that was probably meant, or else all of them.
func suggestKey(name string, keys []string) string {
	best, minDistance := "", min(3, len(name)/2+1)
	for _, key := range keys {
		if d := computeEditDistance(strings.ToLower(name), key); d < minDistance {
			best, minDistance = key, d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "check its indentation; the keys here are " + strings.Join(keys, ", ")
}

// computeEditDistance returns the Levenshtein distance.
func computeEditDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

package infer

import (
	"fmt"
	"math"
	"strings"

	"github.com/sluice/sluice/middleware"
)

// The defaults and limits of middleware.IDRule.MaxLen.
const (
	defaultMaxLength = 256
	highestMaxLength = 2048
)

// idType is a set of IDs. The zero value is the empty set.
type idType struct {
	isSet bool
	kind  middleware.IDKind
	// min and max bound an Int.
	min, max int64
	// maxLength bounds a String, in bytes. Zero means the default.
	maxLength int
	pattern   string
}

func newIntType(lowest int64) idType {
	return idType{isSet: true, kind: middleware.Int, min: lowest, max: math.MaxInt64}
}

func newStringType(maxLength int) idType {
	return idType{isSet: true, kind: middleware.String, maxLength: maxLength}
}

var uuidType = idType{isSet: true, kind: middleware.UUID}

// union returns the narrowest type that includes t and other.
func (t idType) union(other idType) idType {
	switch {
	case !t.isSet || t == other:
		return other
	case !other.isSet:
		return t
	case t.kind == middleware.Int && other.kind == middleware.Int:
		t.min, t.max = min(t.min, other.min), max(t.max, other.max)
		return t
	}
	if maxLength := max(t.maxLength, other.maxLength); maxLength > defaultMaxLength {
		return newStringType(maxLength)
	}
	return newStringType(0)
}

// listSettings returns the entries of the config's id section.
func (t idType) listSettings() []string {
	settings := []string{"type: " + t.kind.String()}
	if t.kind == middleware.Int && t.min != 1 {
		settings = append(settings, fmt.Sprint("min: ", t.min))
	}
	if t.kind == middleware.Int && t.max != math.MaxInt64 {
		settings = append(settings, fmt.Sprint("max: ", t.max))
	}
	if t.maxLength != 0 {
		settings = append(settings, fmt.Sprint("max_len: ", t.maxLength))
	}
	if t.pattern != "" {
		settings = append(settings, "pattern: "+quoteYAML(t.pattern))
	}
	return settings
}

func (t idType) describe() string {
	description := t.kind.String() + " IDs"
	if constraints := t.listSettings()[1:]; len(constraints) > 0 {
		description += " (" + strings.Join(constraints, ", ") + ")"
	}
	return description
}

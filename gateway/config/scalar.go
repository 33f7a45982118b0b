package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/ratelimit"
)

func (d *decoder) decodeScalar(node *yaml.Node, key string, to reflect.Value, tag reflect.StructTag) {
	if node.Kind != yaml.ScalarNode {
		d.addError(node, key, "write a single value here, in quotes if it starts with a bracket")
		return
	}
	text, ok := d.expandVariables(node, key)
	if !ok || text == "" && (tag.Get("enum") == "" || !strings.HasSuffix(key, "]")) {
		return // an empty value, as from ${NAME:-}, leaves the default; a list item has none
	}
	value, err := parseScalar(text, to.Type(), tag)
	if err != nil {
		d.addError(node, key, "%w", err)
		return
	}
	to.Set(reflect.ValueOf(value).Convert(to.Type()))
	if !to.IsZero() || !to.CanInt() && !to.CanFloat() || tag.Get("enum") != "" {
		return
	}
	// The layers read zero as their default, which is not what a written 0 says.
	d.file.zeroKeys[key] = true
	switch tag.Get("zero") {
	case "none":
		to.Set(reflect.ValueOf(-1).Convert(to.Type()))
	case "":
		d.addError(node, key, "it must be above zero; remove the key for the default")
	}
}

// parseScalar returns a value that converts to fieldType.
func parseScalar(text string, fieldType reflect.Type, tag reflect.StructTag) (any, error) {
	trimmed, kind := strings.TrimSpace(text), fieldType.Kind()
	choices := strings.Fields(tag.Get("enum"))
	if len(choices) > 0 {
		text = strings.ToLower(trimmed) // as in "type: UUID"
	}
	switch {
	case len(choices) > 0 && !slices.Contains(choices, text):
		return nil, fmt.Errorf("write one of %s", strings.Join(choices, ", "))
	case kind == reflect.String:
		return text, nil
	case len(choices) > 0:
		return slices.Index(choices, text), nil
	case fieldType == reflect.TypeFor[ratelimit.Limit]():
		return ratelimit.ParseLimit(trimmed)
	case trimmed != "" && trimmed == tag.Get("unlimited"):
		return time.Duration(math.MaxInt64), nil
	case fieldType == reflect.TypeFor[time.Duration]():
		return parseDuration(trimmed)
	case tag.Get("unit") == "bytes":
		return parseSize(trimmed)
	case kind == reflect.Bool:
		return parseBool(trimmed)
	case kind == reflect.Float64:
		return parseRatio(trimmed)
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(trimmed, "_", ""), 10, fieldType.Bits())
	if err != nil {
		return nil, errors.New("write a whole number, such as 1000")
	}
	if n < 0 && tag.Get("signed") == "" {
		return nil, errors.New("write a number that is not negative")
	}
	return n, nil
}

// parseDuration reads "250ms", "1h30m" or "7d". "off" and "never" are zero.
func parseDuration(text string) (time.Duration, error) {
	if text = strings.ReplaceAll(text, " ", ""); text == "off" || text == "never" {
		return 0, nil
	}
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			text = strconv.FormatUint(days*24, 10) + "h"
		}
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("write a duration with its unit, such as 250ms, 30s, 2m, 1h or 7d")
	}
	return duration, nil
}

func parseSize(text string) (uint64, error) {
	size, err := humanize.ParseBytes(text)
	// The library drops commas, which would read "1,5MB" as 15 MB.
	if err != nil || size > math.MaxInt || strings.Contains(text, ",") {
		return 0, errors.New("write a size, such as 64KiB, 1.5MiB or 2GB")
	}
	return size, nil
}

func parseRatio(text string) (float64, error) {
	number, isPercentage := strings.CutSuffix(text, "%")
	ratio, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || ratio < 0 || math.IsNaN(ratio) || math.IsInf(ratio, 0) {
		return 0, errors.New("write a number, such as 0.25 or 25%")
	}
	if isPercentage {
		ratio /= 100
	}
	return ratio, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("write true or false")
}

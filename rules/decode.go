package rules

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"
	"time"
)

// narrowingFields restrict which requests a rule matches, or for how long. Treating a blank one as
// absent would widen the rule: a deny for one address would deny every client.
var narrowingFields = []string{
	"resource", "pattern", "address", "user", "header", "header_value", "threshold", "time_window", "expires_at", "expires_in",
}

// UnmarshalJSON decodes one rule. Unknown fields, duplicate fields and blank conditions are errors
// that wrap ErrInvalid, because each would change what the rule matches.
func (r *Rule) UnmarshalJSON(data []byte) error {
	var rule Rule
	if err := rule.decodeObject(data); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	*r = rule
	return nil
}

// UnmarshalYAML applies the checks of UnmarshalJSON when a YAML library decodes the rule.
func (r *Rule) UnmarshalYAML(unmarshal func(any) error) error {
	var fields map[string]any
	if err := unmarshal(&fields); err != nil {
		return err
	}
	data, err := json.Marshal(fields, json.Deterministic(true))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return r.UnmarshalJSON(data)
}

func (r *Rule) decodeObject(data []byte) error {
	// Field names are case-insensitive, so duplicates are detected here and not by the decoder.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
		return fmt.Errorf("a rule is a JSON object, not %.40s", data)
	}
	var seenNames []string
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		name := strings.ToLower(token.String())
		if slices.Contains(seenNames, name) {
			return fmt.Errorf("duplicate field %q: keep one", name)
		}
		seenNames = append(seenNames, name)
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		if err := r.decodeField(name, value); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rule) decodeField(name string, value jsontext.Value) error {
	target := r.findField(name)
	switch {
	case target == nil:
		return fmt.Errorf("unknown field %.40q", name)
	case slices.Contains(narrowingFields, name) && isBlank(value):
		return fmt.Errorf("%s is blank: give a value, or remove the field", name)
	}
	if err := decodeValue(value, target); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// findField returns a pointer to the field with this JSON name, or nil.
func (r *Rule) findField(name string) any {
	switch name {
	case "id":
		return (*stringOrInteger)(&r.ID)
	case "note":
		return &r.Note
	case "rule_type":
		return &r.Type
	case "resource":
		return &r.Resource
	case "pattern":
		return (*stringOrInteger)(&r.Pattern)
	case "address":
		return &r.Address
	case "user":
		return (*stringOrInteger)(&r.User)
	case "header":
		return &r.Header
	case "header_value":
		return (*stringOrInteger)(&r.HeaderValue)
	case "threshold":
		return &r.Threshold
	case "time_window":
		return &r.TimeWindow
	case "per":
		return &r.Per
	case "action":
		return &r.Action
	case "limit":
		return &r.Limit
	case "burst":
		return &r.Burst
	case "ttl":
		return &r.TTL
	case "expires_at":
		return &r.ExpiresAt
	case "expires_in":
		return &r.ExpiresIn
	}
	return nil
}

// stringOrInteger is text that may be written as a JSON integer, as IDs and users often are.
type stringOrInteger string

func decodeValue(value jsontext.Value, target any) error {
	expected := "one string in quotes"
	switch target := target.(type) {
	case *Seconds:
		return target.UnmarshalJSON(value)
	case *time.Time:
		return decodeTime(value, target)
	case *int:
		expected = "a whole number"
	case *stringOrInteger:
		if len(bytes.Trim(value, "0123456789")) == 0 {
			*target = stringOrInteger(value)
			return nil
		}
	}
	if json.Unmarshal(value, target) != nil {
		return fmt.Errorf("give %s, not %.40s", expected, value)
	}
	return nil
}

// decodeTime reads RFC 3339, and the variants that strftime's %z and PostgreSQL print.
func decodeTime(value jsontext.Value, target *time.Time) error {
	var text string
	if json.Unmarshal(value, &text) == nil {
		text = strings.Replace(strings.Replace(text, " ", "T", 1), " ", "", 1)
		for _, zoneLayout := range []string{"Z07:00", "Z0700", "Z07"} {
			if parsed, err := time.Parse("2006-01-02T15:04:05"+zoneLayout, text); err == nil {
				*target = parsed
				return nil
			}
		}
	}
	return fmt.Errorf("give a date, a time and a zone, as in 2030-01-31T12:00:00Z, not %.40s", value)
}

func isBlank(value jsontext.Value) bool {
	var text string // null decodes as ""
	return json.Unmarshal(value, &text) == nil && strings.TrimSpace(text) == ""
}

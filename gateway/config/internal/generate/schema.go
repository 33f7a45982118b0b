package main

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/ratelimit"
)

// schema is the part of JSON Schema (draft 7, which every editor reads) that the config needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Maximum     *int               `json:"maximum,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterned   map[string]*schema `json:"patternProperties,omitempty"`
	Additional  *bool              `json:"additionalProperties,omitempty"`
}

const variable = `\$\{\w+`

func (c fieldComments) formatSchema() []byte {
	s := c.buildSchema(reflect.TypeFor[config.File](), "")
	s.Dialect, s.Title = "http://json-schema.org/draft-07/schema#", "Sluice gateway config"
	s.Patterned = map[string]*schema{`^(x-|\$schema$)`: {}}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // made of strings and booleans
	return text.Bytes()
}

func (c fieldComments) buildSchema(t reflect.Type, tag reflect.StructTag) *schema {
	// A pattern holds for strings only, so it is what lets a variable stand for a number.
	newScalar := func(pattern string, types ...string) *schema {
		return &schema{Type: append(types, "string"), Pattern: strings.TrimSuffix(variable+"|"+pattern, "|")}
	}
	const boolean = "^(true|false|yes|no|on|off)$"
	switch choices, flags := strings.Fields(tag.Get("enum")), tag.Get("flags"); {
	case len(choices) > 0:
		return &schema{AnyOf: []*schema{{Enum: choices}, newScalar("")}}
	case flags != "":
		return &schema{Type: []string{"array"}, Items: c.buildSchema(t, reflect.StructTag(`enum:"`+flags+`"`))}
	case tag.Get("unit") == "bytes":
		return newScalar(`^[\d.]+ ?([KMGTkmgt]i?)?[Bb]?$`, "integer")
	case t == reflect.TypeFor[ratelimit.Limit]():
		return newScalar(`^\d+ */`)
	case t == reflect.TypeFor[time.Duration]():
		words := strings.TrimSuffix("off|never|"+tag.Get("unlimited"), "|")
		s := newScalar(`^(0|`+words+`|([\d.]+ ?(ns|us|µs|ms|s|m|h|d) ?)+)$`, "integer")
		s.Maximum = new(0) // any other number needs its unit
		return s
	case t == reflect.TypeFor[config.URLs]():
		return &schema{Type: []string{"string", "array"}, Items: &schema{Type: []string{"string"}}}
	case t == reflect.TypeFor[*string]():
		return &schema{Type: []string{"string", "number", "boolean", "null"}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.buildSchema(t.Elem(), `toggle:"yes"`)
	case reflect.Struct:
		s := &schema{Type: []string{"object"}, Properties: make(map[string]*schema), Additional: new(false)}
		if tag.Get("toggle") != "" {
			s.Type, s.Pattern = []string{"object", "boolean", "string"}, variable+"|"+boolean
		}
		for _, key := range setting.ListKeys(t) {
			s.Properties[key.Key] = c.buildSchema(key.Type, key.Tag)
			s.Properties[key.Key].Description = c.describeKey(key)
			if key.Tag.Get("required") != "" {
				s.Required = append(s.Required, key.Key)
			}
		}
		return s
	case reflect.Slice:
		if t == reflect.TypeFor[config.JSON]() {
			return &schema{Type: []string{"object"}}
		}
		return &schema{Type: []string{"array"}, Items: c.buildSchema(t.Elem(), tag)}
	case reflect.Map:
		return &schema{Type: []string{"object"}}
	case reflect.Bool:
		return newScalar(boolean, "boolean")
	case reflect.Int, reflect.Int64:
		return newScalar(`^-?[\d_]+$`, "integer")
	case reflect.Float64:
		return newScalar(`^[\d.e-]+ ?%?$`, "number")
	}
	return &schema{Type: []string{"string", "number", "boolean"}}
}

package config

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// YAML does not allow braces in a bare value inside {…}, so before parsing the braces of each
// ${NAME} become private-use characters. Values are put in afterwards, and never meet the parser.
var (
	reference = regexp.MustCompile(`\$\{([A-Za-z_]\w*(?::-[^{}\n]*)?)\}`)
	masked    = regexp.MustCompile(`(\$?)\$\x{E000}(\w+)(:-[^\x{E001}]*)?\x{E001}`)
)

func maskReferences(text []byte) []byte {
	return reference.ReplaceAll(text, []byte("$$\uE000${1}\uE001"))
}

// expandVariables returns a scalar with its variables put in.
func (d *decoder) expandVariables(node *yaml.Node, key string) (text string, ok bool) {
	ok = true
	return masked.ReplaceAllStringFunc(node.Value, func(match string) string {
		parts := masked.FindStringSubmatch(match)
		escaped, name, fallback := parts[1] != "", parts[2], parts[3]
		if escaped {
			return "${" + name + fallback + "}"
		}
		value, set := os.LookupEnv(name)
		// A secret kept in a file usually ends in a newline that is no part of it.
		if value = strings.TrimRight(value, "\r\n"); value != "" {
			return value
		}
		if fallback == "" {
			state := "not set"
			if set {
				state = "empty"
			}
			ok = false
			d.addError(node, key, "the environment variable %s is %s; set it, or give a default as in ${%s:-value}", name, state, name)
		}
		return strings.TrimPrefix(fallback, ":-")
	}), ok
}

// JSON is a value that another package reads, in its own JSON form.
type JSON []byte

const maxDepth = 16

func (d *decoder) convertToJSON(node *yaml.Node, key string, depth int) []byte {
	if node = resolveAlias(node); d.exceedsValueLimit(node, key) {
		return nil
	}
	if depth > maxDepth {
		d.addError(node, key, "it is nested too deeply")
		return nil
	}
	var value any
	switch node.Kind {
	case yaml.MappingNode:
		object := make(map[string]json.RawMessage)
		for _, p := range d.listPairs(node, key, 0) {
			d.file.lines[joinKey(key, p.name.Value)] = p.name.Line
			object[p.name.Value] = d.convertToJSON(p.value, joinKey(key, p.name.Value), depth+1)
		}
		value = object
	case yaml.SequenceNode:
		list := []json.RawMessage{}
		for _, item := range node.Content {
			list = append(list, d.convertToJSON(item, key, depth+1))
		}
		value = list
	default:
		text, _ := d.expandVariables(node, key)
		// A bare number or boolean is one, also when it came from a variable.
		var scalar any
		if value = text; node.Style == 0 && json.Unmarshal([]byte(text), &scalar) == nil {
			switch scalar.(type) {
			case float64, bool:
				return []byte(text)
			}
		}
		if isNull(node) {
			value = nil
		}
	}
	encoded, _ := json.Marshal(value) // made of strings and valid JSON
	return encoded
}

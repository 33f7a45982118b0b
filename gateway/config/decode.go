package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/ratelimit"
)

// Aliases can multiply a short file; no real one comes near this many values.
const maxValues = 1_000_000

// decoder fills a File from YAML nodes. The YAML library's own decoding would not do: it cannot
// substitute variables by type, and its errors repeat values, which may be secret.
type decoder struct {
	file    *File
	skip    func(key string) bool // nil reads every key
	errs    []error
	visited int
}

func (d *decoder) addError(node *yaml.Node, key, format string, args ...any) {
	d.errs = append(d.errs, &Error{File: d.file.Path, Line: node.Line, Key: key, Err: fmt.Errorf(format, args...)})
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	for node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func (d *decoder) exceedsValueLimit(node *yaml.Node, key string) bool {
	if d.visited++; d.visited == maxValues {
		d.addError(node, key, "the file expands to over %d values; use fewer aliases", maxValues)
	}
	return d.visited >= maxValues
}

func (d *decoder) decodeValue(node *yaml.Node, key string, to reflect.Value, tag reflect.StructTag) {
	if node = resolveAlias(node); d.exceedsValueLimit(node, key) {
		return
	}
	switch {
	case to.Type() == reflect.TypeFor[JSON]():
		to.SetBytes(d.convertToJSON(node, key, 0))
	case to.Type() == reflect.TypeFor[*string](): // a value to compare with, which may be empty or null
		if to.Set(reflect.ValueOf(new(""))); isNull(node) {
			to.Elem().SetString("null")
		} else {
			d.decodeScalar(node, key, to.Elem(), tag)
		}
	case to.Kind() == reflect.Pointer, tag.Get("toggle") != "":
		d.decodeToggle(node, key, to)
	case isNull(node):
	case to.Kind() == reflect.Struct && to.Type() != reflect.TypeFor[ratelimit.Limit]():
		d.decodeSection(node, key, to)
	case to.Type() == reflect.TypeFor[URLs]() && node.Kind == yaml.ScalarNode:
		if text, ok := d.expandVariables(node, key); ok && text != "" {
			to.Set(reflect.ValueOf(URLs{text}))
		}
	case to.Kind() == reflect.Slice:
		d.decodeList(node, key, to, tag)
	case tag.Get("flags") != "":
		var indexes []int
		d.decodeList(node, key, reflect.ValueOf(&indexes).Elem(), reflect.StructTag(fmt.Sprintf("enum:%q", tag.Get("flags"))))
		for _, index := range indexes {
			to.SetUint(to.Uint() | 1<<index)
		}
	case to.Kind() == reflect.Map:
		to.Set(reflect.MakeMap(to.Type()))
		for _, p := range d.listPairs(node, key, 0) {
			item := reflect.New(to.Type().Elem()).Elem()
			d.decodeValue(p.value, joinKey(key, p.name.Value), item, tag)
			to.SetMapIndex(reflect.ValueOf(p.name.Value), item)
		}
	default:
		d.decodeScalar(node, key, to, tag)
	}
}

// decodeToggle reads a section that may also be true, for its defaults, or false.
func (d *decoder) decodeToggle(node *yaml.Node, key string, to reflect.Value) {
	section := to
	if to.Kind() == reflect.Pointer {
		to.Set(reflect.New(to.Type().Elem()))
		section = to.Elem()
	}
	switch {
	case isNull(node):
		d.addError(node, key, "it is empty; give its keys, or write true for the defaults or false for none")
	case node.Kind == yaml.ScalarNode:
		text, ok := d.expandVariables(node, key)
		if isEnabled, err := parseBool(text); ok && err != nil {
			d.addError(node, key, "give its keys (%s), or write true or false", strings.Join(listKeyNames(section.Type()), ", "))
		} else if !isEnabled {
			to.SetZero()
			d.file.zeroKeys[key] = true
		}
	default:
		d.decodeSection(node, key, section)
	}
}

func (d *decoder) decodeList(node *yaml.Node, key string, to reflect.Value, tag reflect.StructTag) {
	if node.Kind != yaml.SequenceNode {
		d.addError(node, key, `write a list, as [a, b] or with "- " before each item`)
		return
	}
	to.Set(reflect.MakeSlice(to.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		itemKey := fmt.Sprintf("%s[%d]", key, i)
		d.file.lines[itemKey] = item.Line
		if isNull(resolveAlias(item)) {
			d.addError(item, itemKey, "it is empty; remove it, or put quotes around the word null")
		}
		d.decodeValue(item, itemKey, to.Index(i), tag)
	}
}

func (d *decoder) decodeSection(node *yaml.Node, key string, to reflect.Value) {
	fields, keys := setting.ListKeys(to.Type()), listKeyNames(to.Type())
	if node.Kind != yaml.MappingNode {
		d.addError(node, key, `write "key: value" pairs here; the keys are %s`, strings.Join(keys, ", "))
		return
	}
	for _, p := range d.listPairs(node, key, 0) {
		name := p.name.Value
		switch i := slices.Index(keys, name); {
		case i >= 0 && d.skip != nil && d.skip(joinKey(key, name)):
		case i >= 0:
			d.file.lines[joinKey(key, name)] = p.name.Line
			d.decodeValue(p.value, joinKey(key, name), to.FieldByIndex(fields[i].Index), fields[i].Tag)
		case key == "" && (strings.HasPrefix(name, "x-") || name == "$schema"):
		case !plainKey.MatchString(name): // it may be the tail of a URL, and so of its password
			d.addError(p.name, key, `a key here is unknown; put a space after its colon, and quotes around a value that holds a comma`)
		default:
			d.addError(p.name, joinKey(key, name), "unknown key; %s", suggestKey(name, keys))
		}
	}
}

var plainKey = regexp.MustCompile(`^[\w -]{1,40}$`)

type pair struct{ name, value *yaml.Node }

// listPairs returns a mapping's entries, followed by those that "<<" merges in and it does not override.
func (d *decoder) listPairs(node *yaml.Node, key string, depth int) []pair {
	if node.Kind != yaml.MappingNode || depth > maxDepth {
		d.addError(node, key, `write "key: value" pairs here`)
		return nil
	}
	var own, merged []pair
	seen := make(map[string]int)
	for i := 0; i+1 < len(node.Content) && !d.exceedsValueLimit(node, key); i += 2 {
		p := pair{resolveAlias(node.Content[i]), resolveAlias(node.Content[i+1])}
		switch line, twice := seen[p.name.Value]; {
		case p.name.Value == "<<" && p.value.Kind == yaml.SequenceNode:
			for _, source := range p.value.Content {
				merged = append(merged, d.listPairs(resolveAlias(source), key, depth+1)...)
			}
		case p.name.Value == "<<":
			merged = append(merged, d.listPairs(p.value, key, depth+1)...)
		case twice:
			d.addError(p.name, joinKey(key, p.name.Value), "it is also set on line %d; keep one", line)
		default:
			seen[p.name.Value] = p.name.Line
			own = append(own, p)
		}
	}
	for _, p := range merged {
		if _, overridden := seen[p.name.Value]; !overridden {
			seen[p.name.Value] = p.name.Line
			own = append(own, p)
		}
	}
	return own
}

func listKeyNames(section reflect.Type) (names []string) {
	for _, key := range setting.ListKeys(section) {
		names = append(names, key.Key)
	}
	return names
}

func joinKey(key, name string) string { return strings.TrimPrefix(key+"."+name, ".") }

package setting

import (
	"reflect"
	"slices"
	"strings"
)

// Key is a struct field that the gateway's YAML file can set. These struct tags declare it:
//
//	key:"max_wait"      The key. A field with no key tag cannot be set from YAML.
//	key:",inline"       The keys of this struct belong to the struct that contains it.
//	from:"user.header"  The gateway computes the field from another key, which its errors then name.
//	doc:"…"             The description. The default is the first paragraph of the field's comment.
//	zero:"none"         A written 0 is stored as -1, which the layer reads as "none".
//	zero:"allowed"      A written 0 is stored. With no zero tag it is an error: it would mean the default.
//	signed:"yes"        The number may be negative.
//	unit:"bytes"        The integer is a size, such as 64KiB.
//	enum:"a b c"        The only values. An integer field stores the value's index.
//	flags:"a b c"       A list of these values. The integer field stores a bit for each index.
//	unlimited:"word"    The word that stands for the greatest duration.
//	toggle:"yes"        The section may also be written as true or false, as any pointer to a struct may.
//	required:"yes"      The JSON Schema requires the key. Validation is the struct's own job.
type Key struct {
	// Index leads from the struct that was passed to ListKeys, through any inline structs.
	reflect.StructField
	// Key is the YAML key.
	Key string
	// Owner is the struct that declares the field.
	Owner reflect.Type
}

// ListKeys returns the keys of a struct, in the order of their fields. A later field replaces an
// earlier one with the same key, so a struct can override a key of one that it inlines.
func ListKeys(structType reflect.Type) (keys []Key) {
	for field := range structType.Fields() {
		switch name := field.Tag.Get("key"); name {
		case "":
		case ",inline":
			for _, key := range ListKeys(field.Type) {
				key.Index = slices.Concat(field.Index, key.Index)
				keys = append(keys, key)
			}
		default:
			if i := slices.IndexFunc(keys, func(k Key) bool { return k.Key == name }); i >= 0 {
				keys[i] = Key{field, name, structType}
			} else {
				keys = append(keys, Key{field, name, structType})
			}
		}
	}
	return keys
}

// FindKey returns the YAML key of the field at path in structType: "limit.keys[0].name" for
// "Limits.Keys[0].Name". For a field with no key it returns the key of the enclosing section.
func FindKey(structType reflect.Type, path string) string {
	var keys []string
	for element := range strings.SplitSeq(path, ".") {
		for structType.Kind() == reflect.Pointer || structType.Kind() == reflect.Slice {
			structType = structType.Elem()
		}
		if structType.Kind() != reflect.Struct {
			break
		}
		name, _, _ := strings.Cut(element, "[")
		field, _ := structType.FieldByName(name)
		key := field.Tag.Get("key") + field.Tag.Get("from")
		if key == "" {
			break
		}
		if structType = field.Type; key != ",inline" {
			keys = append(keys, key+element[len(name):])
		}
	}
	return strings.Join(keys, ".")
}

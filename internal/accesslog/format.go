package accesslog

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Format describes a log that the built-in formats do not cover. The zero value uses those alone.
type Format struct {
	// Template describes a text line in the syntax of nginx's log_format: literal text and $variables.
	// A space matches one or more spaces. A variable ends at the first character of the text after
	// it, unless it is a time or is written $name... Variables that name no field are skipped.
	// Empty means the built-in text formats.
	Template string
	// Fields maps a field, such as "client", to the variable, JSON key or column header that holds it.
	Fields map[string]string
	// Location is the time zone of times that have none. Nil means UTC.
	Location *time.Location
}

type compiledFormat struct {
	names       nameTable
	textFormats []textFormat
	isCustom    bool // textFormats holds Format.Template
	location    *time.Location
}

func (f Format) compile() (*compiledFormat, error) {
	customNames := make(map[field]string)
	for _, name := range slices.Sorted(maps.Keys(f.Fields)) {
		index := slices.IndexFunc(fieldSpecs[:], func(spec fieldSpec) bool { return spec.name == name })
		if index <= 0 {
			return nil, fmt.Errorf("unknown log field %q: use time, date, client, user, request, method, path, query, status, host, referer, user_agent, forwarded_for or message", name)
		}
		if customNames[field(index)] = f.Fields[name]; normalizeName(f.Fields[name]) == "" {
			return nil, fmt.Errorf("log field %s is mapped to an empty name", name)
		}
	}
	compiled := &compiledFormat{names: newNameTable(customNames), textFormats: textFormats, location: f.Location}
	if f.Template != "" {
		custom, err := compileTemplate(f.Template, compiled.names)
		if err == nil {
			err = custom.listFields().checkRequired()
		}
		if err != nil {
			return nil, fmt.Errorf("log format: %w", err)
		}
		compiled.textFormats, compiled.isCustom = []textFormat{{name: "given", required: custom}}, true
	}
	return compiled, nil
}

// binding is what a variable, JSON key or column header stands for.
type binding struct {
	field field
	// rank orders the aliases of one field, from 1. The lowest wins.
	rank uint8
	// isParent is set for a JSON object that has fields inside.
	isParent bool
}

// nameTable is keyed by normalized name.
type nameTable map[string]binding

var builtinNames = newNameTable(nil)

// newNameTable returns the aliases of fieldSpecs, with those of each field in customNames replaced.
func newNameTable(customNames map[field]string) nameTable {
	table := make(nameTable)
	for f, spec := range fieldSpecs {
		// The request line would take precedence over a custom path.
		isReplaced := customNames[field(f)] != "" || field(f) == fieldRequest && customNames[fieldPath] != ""
		if !isReplaced {
			for i, alias := range strings.Fields(spec.aliases) {
				table.add(alias, field(f), i+1)
			}
		}
	}
	for f := range fieldCount {
		if name := customNames[f]; name != "" {
			table.add(name, f, 1)
		}
	}
	return table
}

func (t nameTable) add(name string, f field, rank int) {
	name = normalizeName(name)
	t[name] = binding{field: f, rank: uint8(rank), isParent: t[name].isParent}
	for parent, _, ok := strings.CutLast(name, "."); ok; parent, _, ok = strings.CutLast(parent, ".") {
		b := t[parent]
		b.isParent = true
		t[parent] = b
	}
}

var nameSeparators = strings.NewReplacer("_", "", "-", "", " ", "", "$", "")

func normalizeName(name string) string { return nameSeparators.Replace(strings.ToLower(name)) }

// fieldRanks holds, for each field, the rank of the alias that supplies it, or 0 if none does.
type fieldRanks [fieldCount]uint8

// accept reports whether b takes precedence over the aliases seen so far, and records it if so.
// It is an error for one alias to occur twice, because the two values may differ.
func (ranks *fieldRanks) accept(b binding) (bool, error) {
	switch current := ranks[b.field]; {
	case b.field == fieldNone || current != 0 && current < b.rank:
		return false, nil
	case current == b.rank:
		return false, fmt.Errorf("the field %s is given twice", fieldSpecs[b.field].name)
	}
	ranks[b.field] = b.rank
	return true, nil
}

// listMissing returns the names of the required fields that are absent.
func (ranks fieldRanks) listMissing() (names []string) {
	for _, alternatives := range [...][3]field{
		{fieldTime, fieldDate}, {fieldClient, fieldClientAndPort, fieldForwarded}, {fieldMethod, fieldRequest}, {fieldPath, fieldRequest}, {fieldStatus},
	} {
		if ranks[alternatives[0]]|ranks[alternatives[1]]|ranks[alternatives[2]] == 0 {
			names = append(names, fieldSpecs[alternatives[0]].name)
		}
	}
	return names
}

func (ranks fieldRanks) checkRequired() error {
	if missing := ranks.listMissing(); missing != nil {
		return fmt.Errorf("no field for %s: name it with --field %s=NAME", strings.Join(missing, ", "), missing[0])
	}
	return nil
}

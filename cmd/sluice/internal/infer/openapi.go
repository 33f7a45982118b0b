package infer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/sluice/sluice/middleware"
)

// parameterSegment matches a path segment that is one parameter, with an optional format suffix.
var parameterSegment = regexp.MustCompile(`^\{([^{}]+)\}(\.[a-z]\w{0,14}|\.\{[^{}]*format\})?$`)

// specReader adds the paths of an OpenAPI document to a tree.
type specReader struct {
	root node
	// These hold paths, for the draft's doubts.
	withoutMinimum, withoutType, withUnusablePattern map[string]bool
}

// FromOpenAPI infers a config from an OpenAPI 3 or Swagger 2 file, in JSON or YAML.
func FromOpenAPI(path string) (*Draft, error) {
	document, remoteRefCount, err := loadSpec(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if document.Paths.Len() == 0 {
		return nil, fmt.Errorf("%s: the document has no paths", path)
	}
	reader := specReader{withoutMinimum: map[string]bool{}, withoutType: map[string]bool{}, withUnusablePattern: map[string]bool{}}
	for _, template := range slices.Sorted(maps.Keys(document.Paths.Map())) {
		item := document.Paths.Value(template)
		if item == nil {
			continue
		}
		servers := document.Servers
		if len(item.Servers) > 0 {
			servers = item.Servers
		}
		reader.addPath(findBasePath(servers)+"/"+template, item)
	}

	d := &Draft{source: fmt.Sprintf("an OpenAPI document with %d paths", document.Paths.Len()), perIP: "100/s"}
	d.addDoubt("Set upstream to your API. The limit is a default: sluice replay suggests one from a log.")
	if basePath := findBasePath(document.Servers); basePath != "" {
		d.addDoubt("Routes start with %q, the path of the first server. Remove it if requests reach Sluice without it.", basePath)
	}
	if remoteRefCount > 0 {
		d.addDoubt("Remote references were not fetched: %d.", remoteRefCount)
	}
	d.addResources(&reader.root)
	addPaths := func(text string, paths map[string]bool) {
		if len(paths) > 0 {
			d.addDoubt("%s: %s.", text, abbreviateList(slices.Sorted(maps.Keys(paths))))
		}
	}
	addPaths("These integers have no minimum, and were taken to start at 1", reader.withoutMinimum)
	addPaths("These parameters have no single type, and were taken as strings", reader.withoutType)
	addPaths("These patterns are not valid in Go's syntax, and were left out", reader.withUnusablePattern)
	return d, nil
}

// findBasePath returns the path of the first server, with no trailing slash.
func findBasePath(servers openapi3.Servers) string {
	basePath, _ := servers.BasePath() // a malformed or document-relative URL has none
	return strings.TrimRight(basePath, "/")
}

func (r *specReader) addPath(template string, item *openapi3.PathItem) {
	// Some documents tell operations apart by a query or a fragment in the path.
	template, _, _ = strings.Cut(strings.ReplaceAll(template, "#", "?"), "?")
	n, prefix := &r.root, ""
	for segment := range strings.FieldsFuncSeq(template, func(c rune) bool { return c == '/' }) {
		prefix += "/" + segment
		switch groups := parameterSegment.FindStringSubmatch(segment); {
		case groups != nil:
			id, isEnum := r.readParameter(item, groups[1], fmt.Sprintf("%q", prefix))
			n.isIDPosition = n.isIDPosition || !isEnum
			n = n.addParameter(id)
		case strings.Contains(segment, "{"): // such as {name}:cancel
			n = n.addParameter(newStringType(0))
		default:
			n = n.addWord(segment)
		}
	}
	if item.Get != nil && item.Get.Responses != nil {
		if response := item.Get.Responses.Status(200); response != nil && response.Value != nil {
			if media := response.Value.Content.Get("application/json"); media != nil && media.Schema != nil {
				n.schema = media.Schema.Ref
			}
		}
	}
}

// readParameter returns the union of a path parameter's types in all operations, and whether it
// is an enumeration in all of them. label names it in doubts.
func (r *specReader) readParameter(item *openapi3.PathItem, name, label string) (id idType, isEnum bool) {
	shared := item.Parameters.GetByInAndName(openapi3.ParameterInPath, name)
	var parameters []*openapi3.Parameter
	for _, operation := range item.Operations() {
		parameters = append(parameters, cmp.Or(operation.Parameters.GetByInAndName(openapi3.ParameterInPath, name), shared))
	}
	if parameters == nil {
		parameters = append(parameters, shared)
	}
	isEnum = true
	for _, parameter := range parameters {
		schema := new(openapi3.Schema)
		// The styles "label" and "matrix" put a prefix before the value.
		if parameter != nil && parameter.Schema != nil && parameter.Schema.Value != nil && cmp.Or(parameter.Style, "simple") == "simple" {
			schema = parameter.Schema.Value
		}
		id, isEnum = id.union(r.readSchema(schema, label, 0)), isEnum && len(schema.Enum) > 0
	}
	return id, isEnum
}

func (r *specReader) readSchema(schema *openapi3.Schema, label string, depth int) (id idType) {
	const maxDepth = 4 // a schema may refer to itself
	alternatives := slices.Concat(schema.OneOf, schema.AnyOf)
	if len(schema.AllOf) > 0 {
		alternatives = schema.AllOf[:1] // the others can only narrow it
	}
	switch isInteger, isString := schema.Type.Includes("integer"), schema.Type.Includes("string"); {
	case isInteger && !isString:
		return r.readIntegerSchema(schema, label)
	case isString && !isInteger:
		return r.readStringSchema(schema, label)
	case len(alternatives) > 0 && depth < maxDepth:
		for _, alternative := range alternatives {
			if alternative != nil && alternative.Value != nil && !alternative.Value.Type.Is("null") {
				id = id.union(r.readSchema(alternative.Value, label, depth+1))
			}
		}
	}
	if !id.isSet {
		r.withoutType[label] = true
		return newStringType(0)
	}
	return id
}

func (r *specReader) readIntegerSchema(schema *openapi3.Schema, label string) idType {
	lowest, highest := math.Inf(-1), math.Inf(1)
	if schema.Format == "int32" {
		highest = math.MaxInt32
	}
	if schema.Min != nil {
		if lowest = math.Ceil(*schema.Min); schema.ExclusiveMin.IsTrue() {
			lowest = math.Floor(*schema.Min) + 1
		}
	}
	if schema.Max != nil {
		if highest = math.Floor(*schema.Max); schema.ExclusiveMax.IsTrue() {
			highest = math.Ceil(*schema.Max) - 1
		}
	}
	if bound := schema.ExclusiveMin.Value; bound != nil {
		lowest = max(lowest, math.Floor(*bound)+1)
	}
	if bound := schema.ExclusiveMax.Value; bound != nil {
		highest = min(highest, math.Ceil(*bound)-1)
	}
	// A float64 is not exact beyond 2^53, so such bounds are widened.
	const maxExact = 1 << 53
	id := newIntType(1)
	switch {
	case math.IsInf(lowest, -1):
		r.withoutMinimum[label] = true
	case lowest < -maxExact:
		id.min = math.MinInt64
	default:
		id.min = int64(min(lowest, maxExact))
	}
	if highest >= float64(max(id.min, 1)) && highest < maxExact { // a max of 0 would mean none
		id.max = int64(highest)
	}
	return id
}

func (r *specReader) readStringSchema(schema *openapi3.Schema, label string) idType {
	if strings.HasPrefix(schema.Format, "uuid") { // pydantic writes uuid4
		return uuidType
	}
	id := idType{isSet: true, kind: middleware.String}
	if schema.MaxLength != nil && *schema.MaxLength > 0 {
		// maxLength counts characters, and max_len counts bytes.
		id.maxLength = int(min(*schema.MaxLength, highestMaxLength/4)) * 4
	}
	if schema.Pattern == "" {
		return id
	}
	// JSON Schema searches for its pattern, and Sluice matches the whole ID.
	parsed, err := syntax.Parse(schema.Pattern, syntax.Perl)
	switch {
	case err != nil:
		r.withUnusablePattern[label] = true
	case parsed.Op == syntax.OpConcat && parsed.Sub[0].Op == syntax.OpBeginText && parsed.Sub[len(parsed.Sub)-1].Op == syntax.OpEndText:
		id.pattern = schema.Pattern
	default:
		id.pattern = ".*(?:" + schema.Pattern + ").*"
	}
	return id
}

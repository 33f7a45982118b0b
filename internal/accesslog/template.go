package accesslog

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxTimeBytes = 48
	// maxAttempts bounds backtracking on one line, which several $name... variables could make quadratic or worse.
	maxAttempts = 1024
)

// textFormat is a named template, and a second one for fields that may follow it.
type textFormat struct {
	name               string
	required, optional template
}

// newTextFormat compiles a built-in format.
func newTextFormat(name, required, optional string) textFormat {
	requiredTemplate, requiredErr := compileTemplate(required, builtinNames)
	optionalTemplate, optionalErr := compileTemplate(optional, builtinNames)
	if requiredErr != nil || optionalErr != nil {
		panic(fmt.Sprint("accesslog: built-in format ", name, requiredErr, optionalErr))
	}
	optionalTemplate.isOptional = true
	return textFormat{name, requiredTemplate, optionalTemplate}
}

// template is a compiled Format.Template.
type template struct {
	prefix    string
	variables []variable
	// isOptional lets the line depart from the template after any quoted variable.
	isOptional bool
}

type variable struct {
	binding
	name string
	// suffix is the literal text up to the next variable.
	suffix   string
	isQuoted bool
	// isExtensible lets the value contain the first byte of suffix.
	isExtensible bool
}

var (
	variableSyntax = regexp.MustCompile(`\$(?:(\w+)|\{(\w+)\})(\.\.\.)?`)
	templateForms  = strings.NewReplacer(`$uri$is_args$args`, `$request_uri`, `\t`, "\t", `\"`, `"`)
	spaceRun       = regexp.MustCompile(` +`)
)

func compileTemplate(text string, names nameTable) (template, error) {
	text = spaceRun.ReplaceAllString(templateForms.Replace(text), " ")
	literals := variableSyntax.Split(text, -1)
	t := template{prefix: literals[0]}
	var ranks fieldRanks
	for i, groups := range variableSyntax.FindAllStringSubmatch(text, -1) {
		v := variable{name: groups[1] + groups[2], suffix: literals[i+1]}
		if v.suffix == "" && i+2 < len(literals) {
			return t, fmt.Errorf("nothing separates $%s from the next variable: write one variable for both", v.name)
		}
		b := names[normalizeName(v.name)]
		if isPreferred, _ := ranks.accept(b); isPreferred { // a repeated variable has the same value
			v.binding = b
		}
		v.isQuoted = strings.HasSuffix(literals[i], `"`) && strings.HasPrefix(v.suffix, `"`)
		v.isExtensible = groups[3] != "" || b.field == fieldTime || b.field == fieldUserAgent || b.field == fieldRequest || b.field == fieldMessage
		t.variables = append(t.variables, v)
	}
	return t, nil
}

func (t *template) listFields() (ranks fieldRanks) {
	for _, v := range t.variables {
		ranks[v.field] = v.rank
	}
	return ranks
}

// matcher applies templates to one line.
type matcher struct {
	times    *timeParser
	record   record
	attempts int
	// failed is the variable at which the template that got furthest stopped matching, and
	// failedRemaining is the length of the text from there.
	failed          *variable
	failedRemaining int
}

// match fills m.record from text, and returns the text after the template.
func (m *matcher) match(t *template, text string) (rest string, ok bool) {
	if text, ok = cutLiteral(text, t.prefix); !ok {
		return "", false
	}
	m.attempts = 0
	return m.matchVariables(t, t.variables, text)
}

func (m *matcher) matchVariables(t *template, variables []variable, text string) (string, bool) {
	if len(variables) == 0 {
		return text, true
	}
	v := &variables[0]
	for end := v.findEnd(text, 0); end >= 0 && m.attempts < maxAttempts; end = v.findEnd(text, end+1) {
		m.attempts++
		if m.storeValue(v, text[:end]) {
			rest, ok := cutLiteral(text[end:], v.suffix)
			if ok {
				rest, ok = m.matchVariables(t, variables[1:], rest)
			}
			if ok || t.isOptional && v.isQuoted {
				return rest, true
			}
		}
		if !v.isExtensible || v.isQuoted || end == len(text) || v.field == fieldTime && end > maxTimeBytes {
			break
		}
	}
	if len(text) < m.failedRemaining {
		m.failed, m.failedRemaining = v, len(text)
	}
	return "", false
}

// storeValue reports whether value is possible for v. The fields that it validates are those that
// tell formats apart; convertRecord validates the rest.
func (m *matcher) storeValue(v *variable, value string) bool {
	switch {
	case v.field == fieldNone:
		return true
	case v.field == fieldTime && m.record[fieldDate] == "":
		if _, ok := m.times.parse(value); !ok {
			return false
		}
	case v.field == fieldHost && !v.isQuoted && !isHostAndPort(value):
		return false
	case v.isQuoted || v.field == fieldUser:
		value = unescape(value)
	}
	m.record[v.field] = value
	return true
}

// findEnd returns the first index from start at which v's value can end in text, or -1.
func (v *variable) findEnd(text string, start int) int {
	terminator := byte(' ')
	if v.suffix != "" {
		terminator = v.suffix[0]
	} else if v.isExtensible && v.field != fieldTime {
		return len(text)
	}
	for {
		offset := strings.IndexByte(text[start:], terminator)
		if offset < 0 && v.suffix == "" {
			return len(text)
		} else if offset < 0 {
			return -1
		}
		end := start + offset
		isEscaped := terminator == '"' && end > 0 && text[end-1] == '\\' && (end-len(strings.TrimRight(text[:end], `\`)))%2 == 1
		continuesList := terminator == ' ' && end > 0 && text[end-1] == ',' // "192.0.2.1, 10.0.0.1"
		if !isEscaped && !continuesList {
			return end
		}
		start = end + 1
	}
}

// cutLiteral removes literal from the start of text. A space in literal matches one or more.
func cutLiteral(text, literal string) (string, bool) {
	index := 0
	for i := range len(literal) {
		if index == len(text) || text[index] != literal[i] {
			return "", false
		}
		for index++; literal[i] == ' ' && index < len(text) && text[index] == ' '; {
			index++
		}
	}
	return text[index:], true
}

// unescape decodes nginx's \xHH, and the C-style escapes of Apache and Go.
func unescape(text string) string {
	if strings.IndexByte(text, '\\') < 0 {
		return text
	}
	var decoded strings.Builder
	for text != "" {
		char, isMultibyte, rest, err := strconv.UnquoteChar(text, '"')
		switch {
		case text[0] != '\\' || err != nil:
			decoded.WriteByte(text[0])
			rest = text[1:]
		case isMultibyte:
			decoded.WriteRune(char)
		default:
			decoded.WriteByte(byte(char))
		}
		text = rest
	}
	return decoded.String()
}

package idfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Almost any text is a valid string ID. Without the checks in this file, a login page or another
// tool's output would load as a list, and every real ID would get a 404.

var errNotAList = errors.New("not a list of IDs")

// documentTypes recognize other kinds of document by the start of a line.
var documentTypes = []struct {
	name  string
	start *regexp.Regexp
}{
	{"HTML", regexp.MustCompile(`(?i)^<(!doctype html|(html|head|body|meta|title|script|div|h1|p|pre|a|br)[\s>/])`)},
	{"XML", regexp.MustCompile(`^<([?!]|[A-Za-z][\w:.-]*(\s[^>]*)?/?>|[A-Za-z][\w:.-]*\s+[\w:]+=)`)},
	{"JSON", regexp.MustCompile(`^(\{\s*("|\}|$)|\[\s*(["{\[\]]|$|-?\d+\s*(,|\]$)))`)},
}

// errorMessage matches what servers and proxies send in place of a resource.
var errorMessage = regexp.MustCompile(`(?i)^(error\b.*[: ].*|(http\S* )?[45]\d\d:? [a-z]+ ?.*|error|null|` +
	`(.* )?(unauthori[sz]ed|unauthenticated|forbidden|denied|not found|not allowed|unavailable|bad (gateway|request)|server error|too many requests|` +
	`timed? ?out|(sign|log) in|no healthy upstream|(invalid|missing|expired) (api )?(token|key|credentials)|authentication (required|failed))([ .:!].*)?)$`)

// checkContent returns an error if head, the start of a file, belongs to another kind of document.
func checkContent(head string) error {
	content := strings.TrimLeft(head, " \t\n")
	number := 1 + strings.Count(head[:len(head)-len(content)], "\n")
	line, rest, _ := strings.Cut(content, "\n")
	line = strings.TrimSpace(line)
	kind := findDocumentType(line)
	switch {
	case kind != "":
	case strings.ContainsRune(line, 0):
		kind = "binary data, or UTF-16 with no byte order mark"
	case strings.TrimSpace(rest) == "" && errorMessage.MatchString(line):
		kind = "an error message"
	default:
		return nil
	}
	return fmt.Errorf("line %d: %.60q is %s, %w: supply one ID a line, or CSV", number, line, kind, errNotAList)
}

func findDocumentType(line string) string {
	if line == "" || !strings.ContainsAny(line[:1], "<{[") {
		return ""
	}
	for _, documentType := range documentTypes {
		if documentType.start.MatchString(line) {
			return documentType.name
		}
	}
	return ""
}

var listMarker = regexp.MustCompile(`^([-*•]|\d+[.)])\s`)

// checkStringID returns an error if line, a valid string ID, more probably holds an ID and other
// text. The error continues a sentence that starts with the line.
func checkStringID(line string, f Format) error {
	if line[0] == '"' || line[0] == '#' {
		return nil // quoted by the user; or a comment, which is harmless as an extra ID
	}
	first, _ := utf8.DecodeRuneInString(line)
	last, _ := utf8.DecodeLastRuneInString(line)
	hasSpace := strings.Contains(line, " ")
	var cause string
	switch kind := findDocumentType(line); {
	case kind != "":
		cause = "is " + kind
	case strings.Contains(line, "|") || strings.Contains(line, "│"):
		cause = "has fields separated by |"
	case hasSpace && strings.Contains(line, "  "):
		cause = "has fields aligned with spaces"
	case hasSpace && (strings.Contains(line, " #") || strings.Contains(line, " // ") || strings.Contains(line, " -- ")):
		cause = "ends in a comment"
	case hasSpace && listMarker.MatchString(line):
		cause = "starts with a list marker"
	case strings.ContainsRune("'`‘“„=", first) && strings.ContainsRune("'`’”“\"", last):
		cause = "is enclosed in quotes that are not plain double quotes"
	default:
		return nil
	}
	if f.MatchesPattern != nil && f.MatchesPattern(line) {
		return nil
	}
	return fmt.Errorf("%s: keep only the ID, or name the ID column; if all of it is the ID, put it in double quotes or set the ID's pattern", cause)
}

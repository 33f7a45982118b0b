package changefeed

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// whereToken matches a string literal, a placeholder, a number, a plain or quoted identifier
	// with the parenthesis that makes it a call, a cast with its type, a comment opener, or any
	// other character.
	whereToken = regexp.MustCompile(`'(?:[^'\\]|'')*'|\$\d+|\?\d*|\d+(?:\.\d+)?|(?:"[^"\\]*"|\x60[^\x60]*\x60|[\pL_][\pL\d_$]*)(?:\s*\()?|::\s*\w+|--|/\*|\S`)
	// relativeTime matches the string literals that PostgreSQL converts to the current time.
	relativeTime = regexp.MustCompile(`(?i)\b(now|today|tomorrow|yesterday)\b`)

	whereKeywords = strings.Fields("and or not is null true false in like ilike between distinct from case when then else end escape")
	// These functions depend only on their arguments, in all three databases.
	pureFunctions = strings.Fields("coalesce nullif ifnull lower upper length char_length trim abs")
)

// findInvisibleToken returns the first token of a SQL condition that could make its result change
// while the row does not, or "" if there is none. It accepts only what it knows to be safe: the
// table's columns, constants, placeholders, operators and a few functions.
func findInvisibleToken(where string, columns []string) string {
	isColumn := func(name string) bool {
		return slices.ContainsFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
	}
	for _, token := range whereToken.FindAllString(where, -1) {
		word, isCall := strings.CutSuffix(strings.ToLower(token), "(")
		word = strings.TrimSpace(word)
		var isVisible bool
		switch first := token[0]; {
		case len(token) == 1 && strings.ContainsAny(token, "()=<>!+-*/%,|&~?"), first >= '0' && first <= '9':
			isVisible = true
		case len(token) > 1 && (first == '$' || first == '?' || first == ':'):
			isVisible = true
		case len(token) > 1 && first == '\'':
			isVisible = !relativeTime.MatchString(token)
		case len(token) > 1 && (first == '"' || first == '`'):
			isVisible = !isCall && isColumn(token[1:len(token)-1])
		case isCall:
			isVisible = slices.Contains(whereKeywords, word) || slices.Contains(pureFunctions, word)
		default:
			isVisible = slices.Contains(whereKeywords, word) || isColumn(word)
		}
		if !isVisible {
			return token
		}
	}
	return ""
}

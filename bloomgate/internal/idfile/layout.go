package idfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Titles and notes above the header may take this many lines.
const maxTitleLines = 20

// layout says where a CSV file has its IDs. With no separator, the file has one ID a line.
type layout struct {
	separator            rune
	index, width         int
	header               []string
	skipBytes, skipLines int
}

// findLayout looks for the header in the start of a file.
func findLayout(head string, f Format) (layout, error) {
	name := cmp.Or(strings.TrimSpace(f.Column), "id")
	position, err := strconv.Atoi(name)
	numbered := err == nil && position > 0
	var l layout
	var widest []string
	for line := range strings.Lines(head) {
		if l.skipLines > maxTitleLines {
			break
		}
		above := l
		l.skipBytes, l.skipLines = l.skipBytes+len(line), l.skipLines+1
		l.separator, l.header = splitWidest(line)
		l.width = len(l.header)
		if countUsedFields(l.header) == 0 || strings.HasPrefix(line, "sep=") {
			continue
		}
		if numbered {
			if l.index = position - 1; l.index >= l.width || !isTitle(l.header[l.index], f) {
				l.skipBytes, l.skipLines, l.header = above.skipBytes, above.skipLines, nil
			}
			return l, nil
		}
		if l.index, err = findColumn(l.header, name); err != nil {
			return l, fmt.Errorf("line %d: %w", l.skipLines, err)
		} else if l.index >= 0 && (f.Column != "" || countUsedFields(l.header) > 1) {
			return l, nil
		}
		if l.width > len(widest) {
			widest = l.header
		}
		// A line that may hold an ID is not skipped as a title, unless a named column leaves no doubt.
		if (f.Column == "" || !wordsAreIDs(f)) && slices.ContainsFunc(l.header, func(field string) bool { return isID(field, f) }) {
			break
		}
	}
	if f.Column == "" || widest == nil && strings.Trim(head, separators+" \r\n") == "" {
		return layout{}, nil
	}
	return l, newMissingColumnError(name, widest)
}

// findColumn returns the index of the column headed name, or -1.
func findColumn(header []string, name string) (int, error) {
	isName := func(field string) bool { return strings.EqualFold(strings.TrimSpace(field), name) }
	index := slices.IndexFunc(header, isName)
	if index >= 0 && slices.ContainsFunc(header[index+1:], isName) {
		return index, fmt.Errorf("two columns are headed %q: give the column's number instead", name)
	}
	return index, nil
}

func newMissingColumnError(name string, header []string) error {
	return fmt.Errorf("no column is headed %q: the file starts with %.100q; give one of its headers, or the column's number", name, strings.Join(header, ", "))
}

// wordsAreIDs reports whether a title could not be told from an ID.
func wordsAreIDs(f Format) bool { return isID("title", f) }

func isID(field string, f Format) bool {
	_, err := f.Canonical(strings.TrimSpace(field))
	return err == nil
}

// isTitle tells a title or header from a damaged ID, which has digits.
func isTitle(text string, f Format) bool {
	return !wordsAreIDs(f) && strings.ContainsFunc(text, unicode.IsLetter) && !strings.ContainsFunc(text, unicode.IsDigit)
}

// splitWidest splits a line at the separator that gives the most fields.
func splitWidest(line string) (separator rune, fields []string) {
	separator = ','
	for _, candidate := range separators + "|" {
		if record := splitRecord(line, candidate); len(record) > len(fields) {
			separator, fields = candidate, record
		}
	}
	return separator, fields
}

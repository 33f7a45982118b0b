package idfile

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// idHeader matches the usual names of an ID column.
var idHeader = regexp.MustCompile(`(?i)(ids?|keys?|number|no|pk|code)\W*$`)

// readLines reads a list with one ID on each line.
func readLines(in io.Reader, f Format, yield func(string) bool) error {
	lines := newLineScanner(in)
	var (
		hasIDs, hasIDHeader bool
		titleCount          int
		firstTitleErr       error
	)
	acceptsWords := wordsAreIDs(f)
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(lines.Text())
		raw, isSingle := parseSingleField(line)
		if raw == "" && isSingle || isRowCount(line) {
			continue
		}
		id, err := f.Canonical(raw)
		switch {
		case isSingle && err == nil:
			if acceptsWords {
				if err := checkStringID(line, f); err != nil {
					return fmt.Errorf("line %d: %.60q %w", number, line, err)
				}
			}
			if hasIDs = true; !yield(id) {
				return nil
			}
		case err != nil && line[0] == '#':
		case !isSingle:
			return fmt.Errorf("line %d: %.60q has several fields or a stray quote: name the ID column, or put the ID in double quotes", number, line)
		case hasIDs || !isTitle(raw, f):
			return newInvalidIDError(number, raw, err)
		default:
			titleCount, hasIDHeader = titleCount+1, idHeader.MatchString(raw)
			firstTitleErr = cmp.Or(firstTitleErr, newInvalidIDError(number, raw, err))
		}
	}
	// Text with no IDs after it is an empty list only if it ends in a column header. Otherwise it
	// is a message, or IDs of another kind.
	if titleCount > maxTitleLines || titleCount > 0 && !hasIDs && !hasIDHeader {
		return firstTitleErr
	}
	return lines.Err()
}

// parseSingleField returns line without its quotes and empty trailing fields, and whether exactly
// one field remains.
func parseSingleField(line string) (string, bool) {
	line = strings.TrimRight(line, separators+" ")
	if !strings.HasPrefix(line, `"`) {
		return line, !strings.ContainsAny(line, separators)
	}
	fields := splitRecord(line, ',')
	if len(fields) != 1 {
		return line, false
	}
	return fields[0], true
}

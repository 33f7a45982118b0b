// Package idfile reads lists of IDs: one a line, a column of a CSV file, or a table printed by a
// SQL client. It never skips a line that could be an ID, and content that is ambiguous or is not a
// list is an error.
package idfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/textfile"
)

// headBytes is how much of the start of a file is examined to determine its layout.
const headBytes = 64 << 10

// Format says how to read a list.
type Format struct {
	// Column is the header of the ID column, or its number from 1. Empty means one ID a line,
	// unless the file has several columns and one is headed "id".
	Column string
	// Canonical validates an ID and returns its canonical form.
	Canonical func(raw string) (string, error)
	// MatchesPattern reports whether raw matches an ID pattern that the user configured. Such a line
	// is read as an ID even if it resembles several fields, as "auth0|42" does. Nil means no pattern.
	MatchesPattern func(raw string) bool
}

// Read passes each ID to yield until it returns false. An error names the line at fault.
func Read(r io.Reader, f Format, yield func(id string) bool) error {
	decoded, err := textfile.NewReader(r)
	if err != nil {
		return err
	}
	text := &lineEnds{r: decoded}
	err = readText(bufio.NewReaderSize(text, headBytes), f, yield)
	if text.err != nil && !errors.Is(text.err, io.EOF) && !errors.Is(err, errNotAList) {
		return text.err // a read error explains a truncated last line better than the line does
	}
	return err
}

func readText(in *bufio.Reader, f Format, yield func(string) bool) error {
	peeked, _ := in.Peek(headBytes) // lineEnds returns any error again on the next read
	head := string(peeked)
	if err := checkContent(head); err != nil {
		return err
	}
	if headerLine := findTableHeader(head); headerLine > 0 {
		return readTable(in, headerLine, f, yield)
	}
	l, err := findLayout(head, f)
	switch {
	case err != nil:
		return err
	case l.separator == 0:
		return readLines(in, f, yield)
	}
	return readColumn(in, l, f, yield)
}

func newLineScanner(in io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 2*maxLineBytes)
	return lines
}

func newInvalidIDError(line int, raw string, cause error) error {
	return fmt.Errorf("line %d: %.60q is not an ID: %w", line, raw, cause)
}

package idfile

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

var (
	// tableRule matches a horizontal line of a table: "----+----", "+----+" or "| --- |".
	tableRule = regexp.MustCompile(`^[+|: ]*-{2,}[-+|: ]*$`)
	rowCount  = regexp.MustCompile(`^(\(\d+ rows?\)|\d+ rows? in set \(.*\))$`)
)

// isRowCount reports whether line is the footer that psql or mysql prints after a result.
func isRowCount(line string) bool {
	return strings.HasSuffix(line, ")") && rowCount.MatchString(line)
}

// findTableHeader returns the number of the header line if head is a table as psql, mysql or
// Markdown format it, and otherwise 0.
func findTableHeader(head string) int {
	var previous string
	number := 0
	for line := range strings.Lines(head) {
		line = strings.TrimRight(line, " \n")
		number++
		switch isRule := tableRule.MatchString(line); {
		case isRule && previous == "" && line[0] == '+':
			return number + 1
		// psql indents the header; without that, a word above a line of dashes could be an ID.
		case isRule && previous != "" && (previous[0] == ' ' && len(line) >= len(strings.TrimSpace(previous)) || strings.Contains(previous, "|")):
			return number - 1
		case previous != "":
			return 0
		}
		previous = line
	}
	return 0
}

// readTable reads the ID column of a table whose header is on line headerLine.
func readTable(in io.Reader, headerLine int, f Format, yield func(string) bool) error {
	var (
		header    []string
		index     int
		hasBorder bool
	)
	lines := newLineScanner(in)
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(lines.Text())
		if number == headerLine {
			hasBorder = strings.HasPrefix(line, "|")
			header = splitCells(line, hasBorder)
			var err error
			if index, err = findTableColumn(header, f); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
		isRule := number == headerLine+1 || hasBorder && strings.HasPrefix(line, "+")
		if number <= headerLine || line == "" || isRule && tableRule.MatchString(line) || isRowCount(line) {
			continue
		}
		cells := []string{line}
		if len(header) > 1 || hasBorder {
			cells = splitCells(line, hasBorder)
		}
		if len(cells) != len(header) {
			return fmt.Errorf("line %d has %d cells and the header has %d: select only the ID column, or export CSV", number, len(cells), len(header))
		}
		raw := strings.TrimSpace(cells[index])
		id, err := f.Canonical(raw)
		if err != nil {
			return newInvalidIDError(number, raw, err)
		}
		if !yield(id) {
			return nil
		}
	}
	return lines.Err()
}

func splitCells(line string, hasBorder bool) []string {
	if hasBorder {
		line = strings.TrimSuffix(strings.TrimPrefix(line, "|"), "|")
	}
	return strings.Split(line, "|")
}

func findTableColumn(header []string, f Format) (int, error) {
	name := cmp.Or(strings.TrimSpace(f.Column), "id")
	if position, err := strconv.Atoi(name); err == nil && position > 0 && position <= len(header) {
		return position - 1, nil
	}
	if f.Column == "" && len(header) == 1 {
		return 0, nil
	}
	index, err := findColumn(header, name)
	if index < 0 {
		return 0, newMissingColumnError(name, header)
	}
	return index, err
}

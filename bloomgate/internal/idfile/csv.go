package idfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const separators = ",;\t"

// readColumn reads the ID column of a CSV file.
func readColumn(in *bufio.Reader, l layout, f Format, yield func(string) bool) error {
	if _, err := in.Discard(l.skipBytes); err != nil {
		return err
	}
	records := newRecordReader(in, l.separator)
	for {
		fields, line, err := records.read()
		line += l.skipLines
		if errors.Is(err, io.EOF) {
			return nil
		}
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w: put the field in double quotes, and double those in it", line, parseErr.Err)
		}
		if err != nil {
			return err
		}
		fieldCount, raw := countUsedFields(fields), ""
		if l.index < len(fields) {
			raw = strings.TrimSpace(fields[l.index])
		}
		id, err := f.Canonical(raw)
		switch {
		case fieldCount == 0, fieldCount == 1 && isRowCount(fields[0]):
		case err != nil && (strings.HasPrefix(fields[0], "#") && fieldCount == 1 || slices.Equal(fields, l.header)):
		case fieldCount > l.width:
			// The ID may have moved to another column.
			return fmt.Errorf("line %d has %d fields and the first row has %d: put fields that hold %q in double quotes", line, fieldCount, l.width, l.separator)
		case raw == "":
			return fmt.Errorf("line %d has no ID in column %d: fill it in or remove the line", line, l.index+1)
		case err != nil:
			return newInvalidIDError(line, raw, err)
		case !yield(id):
			return nil
		}
	}
}

// countUsedFields returns the number of fields without the empty ones at the end.
func countUsedFields(fields []string) int {
	n := len(fields)
	for n > 0 && strings.TrimSpace(fields[n-1]) == "" {
		n--
	}
	return n
}

// recordReader accepts a quote inside an unquoted field, as in `5" nail`. It cannot use
// csv.Reader.LazyQuotes for the whole file, because an unclosed quote would then consume the
// following records without an error.
type recordReader struct {
	strict *csv.Reader
	// unparsed holds the input from the start of the next record.
	unparsed bytes.Buffer
}

func newRecordReader(in io.Reader, separator rune) *recordReader {
	r := new(recordReader)
	r.strict = newCSVReader(io.TeeReader(in, &r.unparsed), separator)
	return r
}

// read returns the next record and the number of its first line.
func (r *recordReader) read() (fields []string, line int, err error) {
	start := r.strict.InputOffset()
	fields, err = r.strict.Read()
	text := r.unparsed.Next(int(r.strict.InputOffset() - start))
	if err == nil {
		line, _ = r.strict.FieldPos(0)
		return fields, line, nil
	}
	parseErr, ok := errors.AsType[*csv.ParseError](err)
	if !ok {
		return nil, 0, err
	}
	if errors.Is(err, csv.ErrBareQuote) {
		lazy := newCSVReader(bytes.NewReader(text), r.strict.Comma)
		lazy.LazyQuotes = true
		// A last field that includes the line's end has an unclosed quote.
		if fields, lazyErr := lazy.Read(); lazyErr == nil && !strings.HasSuffix(fields[len(fields)-1], "\n") {
			return fields, parseErr.StartLine, nil
		}
	}
	return nil, parseErr.StartLine, err
}

func newCSVReader(r io.Reader, separator rune) *csv.Reader {
	records := csv.NewReader(r)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord = separator, -1, true
	records.TrimLeadingSpace = separator != '\t'
	return records
}

// splitRecord returns the fields of line, or nil if it has an unclosed quote.
func splitRecord(line string, separator rune) []string {
	fields, _, _ := newRecordReader(strings.NewReader(line), separator).read()
	return fields
}

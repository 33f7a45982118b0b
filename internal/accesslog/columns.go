package accesslog

import (
	"encoding/csv"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const w3cHeaderPrefix = "#Fields:"

// columnLayout is the header of a CSV, TSV or W3C extended log.
type columnLayout struct {
	header    string
	separator rune
	fields    []field // by column
	// isW3C means that times are in UTC, and that rows may be separated by tabs or spaces.
	isW3C bool
	// isCloudFront means that values are percent-encoded.
	isCloudFront bool
}

// parseHeader returns nil and no error if line does not resemble a header.
func parseHeader(line string, names nameTable) (*columnLayout, error) {
	layout := &columnLayout{header: line}
	var headers []string
	if text, isW3C := strings.CutPrefix(line, w3cHeaderPrefix); isW3C {
		headers = strings.Fields(text)
		layout.isW3C, layout.isCloudFront = true, slices.Contains(headers, "x-edge-location")
	} else {
		for _, separator := range "\t,;|" {
			if cells := splitRow(strings.TrimPrefix(line, "#"), separator, nil); len(cells) > len(headers) {
				headers, layout.separator = cells, separator
			}
		}
	}
	var ranks fieldRanks
	knownCount := 0
	layout.fields = make([]field, len(headers))
	for i, header := range headers {
		b := names[normalizeName(header)]
		isPreferred, err := ranks.accept(b)
		if err != nil {
			return nil, fmt.Errorf("header: %w", err)
		}
		if isPreferred { // it overwrites any earlier column for the field
			layout.fields[i], knownCount = b.field, knownCount+1
		}
	}
	if knownCount < 2 && !layout.isW3C {
		return nil, nil
	}
	if err := ranks.checkRequired(); err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	return layout, nil
}

func (p *parser) parseRow(line string, e *Entry) error {
	layout := p.columns
	separator := layout.separator
	if layout.isW3C {
		if separator = ' '; strings.Contains(line, "\t") {
			separator = '\t'
		}
	}
	if line == layout.header || strings.Trim(line, string(separator)+" ") == "" {
		return errMetadata
	}
	// With more or fewer cells than headers, any cell could be in the wrong column.
	if p.cells = splitRow(line, separator, p.cells[:0]); len(p.cells) != len(layout.fields) {
		return fmt.Errorf("the row has %d fields and the header has %d", len(p.cells), len(layout.fields))
	}
	var r record
	for i, f := range layout.fields {
		r[f] = strings.TrimSpace(p.cells[i])
	}
	if layout.isW3C && r[fieldDate] != "" {
		r[fieldTime] += "Z"
	}
	if layout.isCloudFront {
		r[fieldPath], r[fieldQuery] = strings.ReplaceAll(r[fieldPath], "%25", "%"), strings.ReplaceAll(r[fieldQuery], "%25", "%")
		for _, f := range [...]field{fieldUserAgent, fieldReferer, fieldForwarded} {
			if decoded, err := url.PathUnescape(r[f]); err == nil {
				r[f] = decoded
			}
		}
	}
	return p.convertRecord(&r, e)
}

// splitRow appends the cells of line to cells.
func splitRow(line string, separator rune, cells []string) []string {
	if !strings.Contains(line, `"`) {
		return slices.AppendSeq(cells, strings.SplitSeq(line, string(separator)))
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = separator, true, separator != '\t'
	parsed, _ := reader.Read() // the caller checks the number of cells
	return append(cells, parsed...)
}

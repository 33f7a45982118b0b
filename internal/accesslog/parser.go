package accesslog

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// maxEnvelopeDepth allows, for example, a syslog prefix inside Docker's JSON.
const maxEnvelopeDepth = 2

var (
	// errMetadata marks a header or a comment, which is skipped and not counted.
	errMetadata      = errors.New("metadata")
	errReturn        = errors.New("it holds a carriage return: end each line with a line feed")
	errUnknownFormat = errors.New("not in a known log format: describe it with --format")
	errNoMatch       = errors.New("it does not match the given format")
)

var colorCode = regexp.MustCompile("\x1b\\[[0-9;]*m")

// parser parses the lines of one file. Each line is recognized on its own, so a file may mix
// formats; only a header row applies to the lines after it.
type parser struct {
	format     *compiledFormat
	times      timeParser
	matcher    matcher
	hasRequest bool

	columns *columnLayout // nil before a header
	cells   []string

	keyCache [64]cachedKey
	keyIndex int
	keyPath  []byte
}

func newParser(format *compiledFormat) *parser {
	p := &parser{format: format, times: timeParser{location: format.location}}
	p.matcher.times = &p.times
	return p
}

// parseLine overwrites e with the request in line, which is not empty.
func (p *parser) parseLine(line string, e *Entry) error {
	switch {
	case strings.IndexByte(line, '\r') >= 0: // servers escape it, so this is several lines
		return errReturn
	case p.columns != nil && line[0] != '#':
		return p.parseRow(line, e)
	}
	message := strings.TrimSpace(line)
	if message == "" {
		return errMetadata
	}
	err := p.parseMessage(message, e, 0)
	if err == nil {
		p.hasRequest = true
		return nil
	}
	if !p.hasRequest && line[0] != '{' || strings.HasPrefix(line, w3cHeaderPrefix) {
		if columns, headerErr := parseHeader(line, p.format.names); headerErr != nil {
			p.columns = nil
			return headerErr
		} else if columns != nil {
			p.columns = columns
			return errMetadata
		}
	}
	if line[0] == '#' || strings.HasPrefix(line, "sep=") {
		return errMetadata
	}
	return err
}

// parseMessage parses a line as text or JSON. depth counts the envelopes removed from it.
func (p *parser) parseMessage(line string, e *Entry, depth int) error {
	if strings.IndexByte(line, '\x1b') >= 0 {
		line = colorCode.ReplaceAllString(line, "")
	}
	isJSON := strings.HasPrefix(line, "{")
	if isJSON && !p.format.isCustom {
		return p.parseJSON(line, e, depth)
	}
	failure, ok := p.parseText(line, e)
	switch {
	case ok || errors.Is(failure.cause, errNoRequest):
		return failure.cause
	case line == "[" || strings.HasPrefix(line, `[{"`):
		return errJSONArray
	case isJSON:
		return p.parseJSON(line, e, depth)
	}
	for i := range envelopeFormats {
		p.matcher.record = record{}
		if _, ok := p.matcher.match(&envelopeFormats[i].required, line); ok && depth < maxEnvelopeDepth {
			err := p.parseMessage(p.matcher.record[fieldMessage], e, depth+1)
			if !errors.Is(err, errUnknownFormat) && !errors.Is(err, errNoMatch) {
				return err
			}
		}
	}
	return failure.toError(p.format.isCustom)
}

// textFailure describes how the closest text format failed on a line.
type textFailure struct {
	formatName string
	// cause is set if the template matched and a field is invalid. Otherwise variable is where
	// matching stopped, or nil if the line resembles no format.
	cause    error
	variable *variable
}

// parseText tries each text format. It builds no error message, since it fails on every line that
// has an envelope.
func (p *parser) parseText(line string, e *Entry) (failure textFailure, ok bool) {
	m := &p.matcher
	m.failed, m.failedRemaining = nil, len(line)+1
	for i := range p.format.textFormats {
		format, previous := &p.format.textFormats[i], m.failed
		m.record = record{}
		rest, ok := m.match(&format.required, line)
		if ok {
			m.match(&format.optional, rest)
			err := p.convertRecord(&m.record, e)
			if err == nil || errors.Is(err, errNoRequest) {
				return textFailure{cause: err}, err == nil
			}
			if failure.cause == nil {
				failure = textFailure{formatName: format.name, cause: err}
			}
		} else if failure.cause == nil && m.failed != previous && (p.format.isCustom || m.resemblesFormat(line)) {
			failure = textFailure{formatName: format.name, variable: m.failed}
		}
	}
	return failure, false
}

// resemblesFormat reports whether the last template matched more than arbitrary words would.
func (m *matcher) resemblesFormat(line string) bool {
	matched := line[:len(line)-m.failedRemaining]
	return m.record[fieldTime] != "" && strings.Contains(matched, "[") || m.failed.field == fieldTime && strings.HasSuffix(matched, " [")
}

func (f textFailure) toError(isCustom bool) error {
	switch {
	case f.cause != nil:
		return fmt.Errorf("in the %s format, %w", f.formatName, f.cause)
	case isCustom && f.variable != nil:
		return fmt.Errorf("%w at $%s", errNoMatch, f.variable.name)
	case isCustom:
		return errNoMatch
	case f.variable == nil:
		return errUnknownFormat
	case f.variable.field == fieldTime:
		return fmt.Errorf("in the %s format, %w", f.formatName, errTime)
	}
	return fmt.Errorf("it departs from the %s format at $%s", f.formatName, f.variable.name)
}

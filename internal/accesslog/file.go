package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/sluice/sluice/internal/textfile"
)

const (
	maxLine  = 64 << 10
	maxShown = 300
)

var errTooLong = fmt.Errorf("longer than %d bytes", maxLine)

// file is one log being read.
type file struct {
	name   string
	lines  *bufio.Reader
	number int64
	parser *parser

	// reached is how far in time the file has come: the earlier of its last two lines, so that
	// one line with a wild time does not count.
	reached, last int64
	shift         int64 // added to each time since the file started over
	lateRun       int
}

type countingReader struct {
	io.Reader
	total *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.total.Add(int64(n))
	return n, err
}

func newFile(name string, raw io.Reader, format *compiledFormat) (*file, error) {
	text, err := textfile.NewReader(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &file{name: name, lines: bufio.NewReaderSize(text, maxLine), parser: newParser(format)}, nil
}

// next reads the next request into e and returns the size of its line, or io.EOF.
func (f *file) next(e *Entry, stats *Stats) (size int, err error) {
	for {
		raw, err := f.lines.ReadSlice('\n')
		// Tabs are kept, since they may separate empty columns.
		line := string(bytes.Trim(raw, " \r\n"))
		var fault error
		for errors.Is(err, bufio.ErrBufferFull) {
			fault = errTooLong
			_, err = f.lines.ReadSlice('\n')
		}
		f.number++
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return 0, fmt.Errorf("%s, line %d: %w", f.name, f.number, err)
		case line == "" && err != nil:
			return 0, io.EOF
		case line == "":
			continue
		case fault == nil:
			fault = f.parser.parseLine(line, e)
		}
		if fault != nil && errors.Is(fault, errMetadata) {
			continue
		}
		stats.Lines++
		switch {
		case fault == nil:
			if f.parser.times.isZoneAssumed {
				stats.NoTimeZone++
			}
			if !e.Addr.IsValid() {
				stats.NoClient++
			}
			return len(line), nil
		case errors.Is(fault, errNoRequest):
			stats.NoRequest++
		default:
			if stats.Unreadable++; stats.FirstUnreadable == nil {
				stats.FirstUnreadable = &BadLine{File: f.name, Line: f.number, Text: line[:min(len(line), maxShown)], Cause: fault.Error()}
			}
		}
	}
}

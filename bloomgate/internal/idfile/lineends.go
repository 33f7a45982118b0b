package idfile

import (
	"fmt"
	"io"
)

const maxLineBytes = 1 << 20

// lineEnds turns CR and CRLF into LF, bounds the length of a line, and repeats the first error.
type lineEnds struct {
	r       io.Reader
	err     error
	afterCR bool
	line    int
	length  int
}

func (l *lineEnds) Read(p []byte) (int, error) {
	if l.err != nil {
		return 0, l.err
	}
	var n int
	n, l.err = l.r.Read(p)
	out := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\n' && l.afterCR:
		case c == '\n' || c == '\r':
			out, l.line, l.length = append(out, '\n'), l.line+1, 0
		default:
			out, l.length = append(out, c), l.length+1
		}
		l.afterCR = c == '\r'
	}
	if l.length > maxLineBytes {
		l.err = fmt.Errorf("line %d is longer than 1 MiB: put one ID or record on each line", l.line+1)
	}
	return len(out), l.err
}

// Package textfile decodes the text files that users supply: ID lists, access logs and rules.
package textfile

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const gzipMagic = "\x1f\x8b"

// NewReader returns the content of r, decompressed if it is gzip, and without a byte order mark.
// UTF-16 with a byte order mark is converted to UTF-8; any other bytes are unchanged.
func NewReader(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	magic, err := buffered.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if r = buffered; string(magic) == gzipMagic {
		if r, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop)), nil
}

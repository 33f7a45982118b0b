package http1

import (
	"errors"
	"io"
	"net/http/httputil"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"
)

const maxTrailerNameCount = 100

// BodyStream is a request body that is still arriving. Its methods may be called from any
// goroutine, even after the request has completed.
type BodyStream interface {
	io.Reader
	// GetTrailer returns the trailer, once Read has returned io.EOF.
	GetTrailer() Fields
	// GetError returns the error of a failed Read, or nil.
	GetError() error
}

// Body reads the body of one message. It returns io.EOF with the last bytes where it can, and
// io.ErrUnexpectedEOF for a truncated body.
type Body struct {
	reader    *Reader
	remaining int64     // or Chunked or UntilClose
	chunks    io.Reader // nil unless the body is chunked
	trailer   Fields
	// hasTrailer is set if anything but CRLF followed the last chunk.
	hasTrailer bool
	err        error
}

// OpenBody returns the body that follows a head. length may be Chunked or UntilClose.
func (r *Reader) OpenBody(length int64) Body {
	body := Body{reader: r, remaining: length}
	switch length {
	case 0:
		body.err = io.EOF
	case Chunked:
		body.chunks = httputil.NewChunkedReader(r.Reader)
	}
	return body
}

// Read implements io.Reader.
func (b *Body) Read(p []byte) (n int, err error) {
	switch {
	case b.err != nil:
		return 0, b.err
	case b.remaining == UntilClose:
		n, err = b.reader.Read(p)
	case b.remaining == Chunked:
		if n, err = b.chunks.Read(p); errors.Is(err, io.EOF) {
			err = b.readTrailer()
		}
	default:
		n, err = b.reader.Read(p[:min(int64(len(p)), b.remaining)])
		if b.remaining -= int64(n); b.remaining == 0 {
			err = io.EOF
		} else if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	b.err = err
	return n, err
}

// readTrailer returns io.EOF if it succeeds.
func (b *Body) readTrailer() error {
	next, err := b.reader.Peek(2)
	if string(next) == "\r\n" {
		_, _ = b.reader.Discard(2) // they are buffered
		return io.EOF
	}
	var parsed fasthttp.ResponseHeader // a request's trailer has the same syntax
	if b.hasTrailer = true; err == nil {
		err = b.reader.parse(parsed.ReadTrailer)
	}
	switch {
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	case err != nil:
		return err
	case len(parsed.PeekTrailerKeys()) > maxTrailerNameCount:
		return ErrMalformed
	}
	for _, key := range parsed.PeekTrailerKeys() {
		name := string(key)
		if !httpguts.ValidHeaderFieldName(name) {
			return ErrMalformed
		}
		for _, value := range parsed.PeekAllTrailer(name) {
			b.trailer = append(b.trailer, name, string(value))
		}
	}
	return io.EOF
}

// GetTrailer returns the trailer, once Read has returned io.EOF.
func (b *Body) GetTrailer() Fields { return b.trailer }

// IsAtMessageBoundary reports whether another message can safely be read from the connection. That
// is not so after a trailer: parsers disagree on whether a bare LF ends one, so a proxy in front
// may have seen the next message as part of it.
func (b *Body) IsAtMessageBoundary() bool {
	return errors.Is(b.err, io.EOF) && b.remaining != UntilClose && !b.hasTrailer
}

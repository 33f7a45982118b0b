// Package peek reads a small request body ahead of the handler, which still gets all of it.
package peek

import (
	"bytes"
	"io"
	"net/http"
)

// MaxBody is the longest body that is read ahead.
const MaxBody = 64 << 10

// Body returns the request's whole body, or false if it is too long, of unknown length, awaits
// "100 Continue" or breaks off.
func Body(r *http.Request) (body []byte, whole bool) {
	if r.ContentLength == 0 {
		return nil, true
	}
	if earlier, ok := r.Body.(*replay); ok {
		return earlier.data, earlier.err == nil
	}
	if r.Body == nil || r.ContentLength < 0 || r.ContentLength > MaxBody || r.Header.Get("Expect") != "" {
		return nil, false
	}
	// Middleware that decompresses leaves a body longer than ContentLength.
	data, err := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
	again := &replay{data: data, err: err, rest: r.Body}
	if err == nil && len(data) > MaxBody {
		again.err = io.ErrShortBuffer
	}
	again.unread.Reset(data)
	r.Body = again
	return data, again.err == nil
}

type replay struct {
	data   []byte
	unread bytes.Reader
	err    error // why data is not the whole body; io.ErrShortBuffer if rest has more
	rest   io.ReadCloser
}

func (r *replay) Read(p []byte) (int, error) {
	switch {
	case r.unread.Len() > 0 || r.err == nil:
		return r.unread.Read(p)
	case r.err == io.ErrShortBuffer: //nolint:errorlint // set above, never wrapped
		return r.rest.Read(p)
	}
	// net/http reports a cut-off body only once, and then a clean end.
	return 0, r.err
}

func (r *replay) Close() error { return r.rest.Close() }

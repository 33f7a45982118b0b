// Package contentcoding decodes the small response bodies that Sluice inspects.
package contentcoding

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	brotli "github.com/molecule-man/go-brrr"

	"github.com/sluice/sluice/internal/headerval"
)

const (
	maxCodingCount    = 4
	maxZstdWindowSize = 8 << 20 // RFC 9659, section 3
)

// Decode undoes the codings that the Content-Encoding values list: gzip, deflate, br and zstd.
// It returns false for any other coding, for corrupt data, and for a result over maxSize bytes.
func Decode(contentEncoding []string, body []byte, maxSize int) (decoded []byte, ok bool) {
	codings := slices.Collect(headerval.Elements(contentEncoding))
	if len(codings) > maxCodingCount {
		return nil, false
	}
	for _, coding := range slices.Backward(codings) {
		if body, ok = decodeOnce(strings.ToLower(coding), body, maxSize); !ok {
			return nil, false
		}
	}
	return body, len(body) <= maxSize
}

func decodeOnce(coding string, body []byte, maxSize int) (decoded []byte, ok bool) {
	var reader io.Reader
	var err error
	switch encoded := bytes.NewReader(body); coding {
	case "identity":
		return body, true
	case "gzip", "x-gzip":
		reader, err = gzip.NewReader(encoded)
	case "deflate":
		reader, err = zlib.NewReader(encoded)
	case "br":
		reader = brotli.NewReader(encoded)
	case "zstd":
		// With a concurrency of 1 the decoder starts no goroutine, so it needs no Close.
		reader, err = zstd.NewReader(encoded, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindowSize))
	default:
		return nil, false
	}
	if err == nil {
		decoded, err = io.ReadAll(io.LimitReader(reader, int64(maxSize)+1))
	}
	return decoded, err == nil && len(decoded) <= maxSize
}

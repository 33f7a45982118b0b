package contentcoding

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	brotli "github.com/molecule-man/go-brrr"
)

func encode(coding string, body []byte) []byte {
	var encoded bytes.Buffer
	var writer io.WriteCloser
	switch coding {
	case "gzip":
		writer = gzip.NewWriter(&encoded)
	case "deflate":
		writer = zlib.NewWriter(&encoded)
	case "br":
		writer, _ = brotli.NewWriter(&encoded, 4)
	case "zstd":
		writer, _ = zstd.NewWriter(&encoded)
	}
	_, _ = writer.Write(body)
	_ = writer.Close()
	return encoded.Bytes()
}

func TestDecode(t *testing.T) {
	body := []byte(strings.Repeat(`{"id":7}`, 100))
	for _, codings := range [][]string{nil, {"gzip"}, {"deflate"}, {"br"}, {"zstd"}, {"gzip", "br"}} {
		encoded, header := body, []string{strings.ToUpper(strings.Join(codings, ", "))}
		for _, coding := range codings {
			encoded = encode(coding, encoded)
		}
		if decoded, ok := Decode(header, encoded, len(body)); !ok || !bytes.Equal(decoded, body) {
			t.Errorf("%v: got %.20q, %v", codings, decoded, ok)
		}
		if _, ok := Decode(header, encoded, len(body)-1); ok {
			t.Errorf("%v: a result over maxSize was accepted", codings)
		}
		if _, ok := Decode(header, encoded[:len(encoded)-1], len(body)); ok && codings != nil {
			t.Errorf("%v: truncated data was accepted", codings)
		}
	}
	if _, ok := Decode([]string{"compress"}, body, len(body)); ok {
		t.Error("an unknown coding was accepted")
	}
}

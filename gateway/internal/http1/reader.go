package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/sluice/sluice/internal/headerval"
)

// Lengths of bodies that have no Content-Length.
const (
	Chunked    = -1
	UntilClose = -2
)

const (
	initialBufferSize = 4 << 10
	// maxFieldCount bounds the linear searches in Fields.
	maxFieldCount = 1000
)

// Errors in a message. They omit its content, which may hold credentials.
var (
	ErrMalformed           = errors.New("malformed HTTP/1.1 message")
	ErrHeadTooLarge        = errors.New("HTTP header exceeds the size limit or has over 1000 fields")
	ErrUnsupportedEncoding = errors.New("unsupported Transfer-Encoding")
	ErrUnsupportedVersion  = errors.New("unsupported HTTP version")
)

// Reader reads the messages of one connection. Its buffer grows to fit the largest head.
type Reader struct {
	*bufio.Reader
	source      source
	maxHeadSize int
}

// source records the connection's last error, which fasthttp does not always wrap.
type source struct {
	reader io.Reader
	unread []byte // the content of a buffer that was too small
	err    error
}

func (s *source) Read(p []byte) (n int, err error) {
	if len(s.unread) > 0 {
		n = copy(p, s.unread)
		s.unread = s.unread[n:]
		return n, nil
	}
	n, s.err = s.reader.Read(p)
	return n, s.err
}

// NewReader returns a reader that refuses a head of more than maxHeadSize bytes.
func NewReader(reader io.Reader, maxHeadSize int) *Reader {
	r := &Reader{source: source{reader: reader}, maxHeadSize: maxHeadSize}
	r.Reader = bufio.NewReaderSize(&r.source, min(initialBufferSize, maxHeadSize))
	return r
}

// parse calls one of fasthttp's parsers, which need the whole head in the buffer.
func (r *Reader) parse(read func(*bufio.Reader) error) error {
	for r.source.err = nil; ; {
		err := read(r.Reader)
		if err == nil {
			return nil
		}
		_, isBufferFull := errors.AsType[*fasthttp.ErrSmallBuffer](err)
		switch {
		case r.source.err != nil:
			return r.source.err
		case errors.Is(err, fasthttp.ErrUnsupportedTransferEncoding):
			return ErrUnsupportedEncoding
		case !isBufferFull:
			return ErrMalformed
		case r.Size() >= r.maxHeadSize:
			return ErrHeadTooLarge
		}
		r.source.unread, _ = r.Peek(r.Buffered())
		r.Reader = bufio.NewReaderSize(&r.source, min(4*r.Size(), r.maxHeadSize))
	}
}

// headParser holds fasthttp's memory, and collects the strings that are copied out of it.
type headParser struct {
	request    fasthttp.RequestHeader
	response   fasthttp.ResponseHeader
	text       []byte
	endOffsets []int // in text, of each string
}

var headParsers = sync.Pool{New: func() any {
	p := new(headParser)
	p.response.SetNoDefaultContentType(true)
	return p
}}

func acquireHeadParser() *headParser {
	p, _ := headParsers.Get().(*headParser)
	p.text, p.endOffsets = p.text[:0], p.endOffsets[:0]
	return p
}

func (p *headParser) addPair(first, second []byte) {
	p.text = append(append(p.text, first...), second...)
	p.endOffsets = append(p.endOffsets, len(p.text)-len(second), len(p.text))
}

// copyStrings returns what addPair collected, in two allocations that are never reused. A layer
// that keeps a string therefore cannot see it change.
func (p *headParser) copyStrings() []string {
	text, copies, start := string(p.text), make([]string, len(p.endOffsets)), 0
	for i, end := range p.endOffsets {
		copies[i], start = text[start:end], end
	}
	return copies
}

// RequestHead is a request's first line and header.
type RequestHead struct {
	Method, Target, Host string
	// Fields omits Host and Transfer-Encoding.
	Fields Fields
	// ContentLength is Chunked, or the length of the body.
	ContentLength int64
	IsHTTP10      bool
	// KeepsAlive reports whether the client allows another request on the connection.
	KeepsAlive bool
}

// ReadRequestHead reads a request up to its body, and refuses one whose framing is ambiguous.
func (r *Reader) ReadRequestHead() (head RequestHead, err error) {
	p := acquireHeadParser()
	defer headParsers.Put(p)
	parsed := &p.request
	parsed.DisableNormalizing() // only the second pass, in AllInOrder, needs canonical names
	if err := r.parse(parsed.Read); err != nil {
		return head, err
	}
	if head.IsHTTP10 = !parsed.IsHTTP11(); head.IsHTTP10 && string(parsed.Protocol()) != "HTTP/1.0" {
		return head, ErrUnsupportedVersion
	}
	p.addPair(parsed.Method(), parsed.RequestURI())
	p.addPair(nil, parsed.Host())
	var hasLength, hasEncoding bool
	parsed.EnableNormalizing()
	for name, value := range parsed.AllInOrder() { // All would rewrite cookies and drop repeated fields
		switch string(name) {
		case "Host":
			continue
		case "Transfer-Encoding":
			hasEncoding = true
			continue
		case "Content-Length":
			hasLength = true
		}
		if bytes.IndexByte(name, ' ') >= 0 { // the only invalid byte that fasthttp allows in a name
			return head, ErrMalformed
		}
		p.addPair(name, value)
	}
	switch head.ContentLength = max(int64(parsed.ContentLength()), 0); {
	case len(p.endOffsets) > 4+2*maxFieldCount:
		return head, ErrHeadTooLarge
	case hasEncoding && hasLength:
		return head, ErrMalformed
	case hasEncoding && parsed.ContentLength() != Chunked: // "identity"
		return head, ErrUnsupportedEncoding
	case hasEncoding:
		head.ContentLength = Chunked
	}
	copies := p.copyStrings()
	head.Method, head.Target, head.Host, head.Fields = copies[0], copies[1], copies[3], copies[4:]
	if head.KeepsAlive = !parsed.ConnectionClose(); head.IsHTTP10 {
		options := head.Fields.Values("Connection")
		head.KeepsAlive = headerval.Has(options, "keep-alive") && !headerval.Has(options, "close")
	}
	return head, nil
}

// ResponseHead is a response's status and header.
type ResponseHead struct {
	Status int
	Fields Fields
	// ContentLength is Chunked, UntilClose or the declared length, even if no body follows.
	ContentLength int64
	// KeepsAlive reports whether the server allows another request on the connection.
	KeepsAlive bool
}

// ReadResponseHead reads a final or interim response up to its body.
func (r *Reader) ReadResponseHead() (ResponseHead, error) {
	p := acquireHeadParser()
	defer headParsers.Put(p)
	parsed := &p.response
	if err := r.parse(parsed.Read); err != nil {
		return ResponseHead{}, err
	}
	for name, value := range parsed.All() {
		if bytes.IndexByte(name, ' ') < 0 {
			p.addPair(name, value)
		}
	}
	switch {
	case len(p.endOffsets) > 2*maxFieldCount:
		return ResponseHead{}, ErrHeadTooLarge
	case parsed.StatusCode() < 100, !strings.HasPrefix(string(parsed.Protocol()), "HTTP/1."):
		return ResponseHead{}, ErrMalformed
	}
	return ResponseHead{
		Status: parsed.StatusCode(), Fields: p.copyStrings(),
		ContentLength: int64(parsed.ContentLength()), KeepsAlive: !parsed.ConnectionClose(),
	}, nil
}

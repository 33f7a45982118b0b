// Package http1 reads and writes HTTP/1.x messages, for the gateway's connections to clients and to
// upstreams. fasthttp parses heads and trailers, and net/http parses chunks.
//
// Messages are never relayed as raw bytes. Each is parsed and written anew, so the next hop cannot
// find a message boundary that the gateway did not.
package http1

import (
	"iter"
	"net/http"
	"slices"
	"strconv"
)

// Fields is a header or a trailer as alternating canonical names and values. For the few fields of
// a typical message, a linear search costs less than building a map.
type Fields []string

// ConvertHeader returns the fields of header.
func ConvertHeader(header http.Header) Fields {
	fields := make(Fields, 0, 2*len(header))
	for name, values := range header {
		for _, value := range values {
			fields = append(fields, name, value)
		}
	}
	return fields
}

// All yields each name with its value. The value is a slice of length and capacity 1 that shares
// f's memory, so that it can go into an http.Header without an allocation.
func (f Fields) All() iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		for i := 0; i+1 < len(f); i += 2 {
			if !yield(f[i], f[i+1:i+2:i+2]) {
				return
			}
		}
	}
}

// Get returns the first value of the field name, or "".
func (f Fields) Get(name string) string {
	for fieldName, value := range f.All() {
		if fieldName == name {
			return value[0]
		}
	}
	return ""
}

// Values returns every value of the field name, or nil.
func (f Fields) Values(name string) (values []string) {
	for fieldName, value := range f.All() {
		switch {
		case fieldName != name:
		case values == nil:
			values = value
		default:
			values = append(values, value[0])
		}
	}
	return values
}

// Filter returns a copy of f with the fields whose name isKept accepts.
func (f Fields) Filter(isKept func(name string) bool) (kept Fields) {
	for name, value := range f.All() {
		if isKept(name) {
			kept = append(kept, name, value[0])
		}
	}
	return kept
}

// AddTo adds the fields to header.
func (f Fields) AddTo(header http.Header) {
	for name, value := range f.All() {
		AddValue(header, name, value)
	}
}

// AddValue adds value after header's values for name. It does not write to their slice, which
// other responses may share.
func AddValue(header http.Header, name string, value []string) {
	if earlier := header[name]; len(earlier) > 0 {
		value = slices.Concat(earlier, value)
	}
	header[name] = value
}

// AppendTo appends the field lines to output.
func (f Fields) AppendTo(output []byte) []byte {
	for name, value := range f.All() {
		output = AppendField(output, name, value[0])
	}
	return output
}

// AppendField appends one field line to output. name and value must be valid.
func AppendField(output []byte, name, value string) []byte {
	return append(append(append(append(output, name...), ": "...), value...), "\r\n"...)
}

// AppendContentLength appends a Content-Length field line to output.
func AppendContentLength(output []byte, length int64) []byte {
	return append(strconv.AppendInt(append(output, "Content-Length: "...), length, 10), "\r\n"...)
}

// AppendStatusLine appends the first line of a response to output.
func AppendStatusLine(output []byte, status int) []byte {
	output = strconv.AppendInt(append(output, "HTTP/1.1 "...), int64(status), 10)
	return append(append(append(output, ' '), http.StatusText(status)...), "\r\n"...)
}

// AppendResponseHead appends a complete response head to output.
func AppendResponseHead(output []byte, status int, fields Fields) []byte {
	return append(fields.AppendTo(AppendStatusLine(output, status)), "\r\n"...)
}

// AppendChunkSize appends the line that precedes a chunk of size bytes to output.
func AppendChunkSize(output []byte, size int) []byte {
	return append(strconv.AppendInt(output, int64(size), 16), "\r\n"...)
}

// AppendLastChunk appends the end of a chunked body to output.
func AppendLastChunk(output []byte, trailer Fields) []byte {
	return append(trailer.AppendTo(AppendChunkSize(output, 0)), "\r\n"...)
}

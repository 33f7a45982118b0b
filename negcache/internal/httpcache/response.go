package httpcache

import (
	"encoding/binary"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/headerval"
	"github.com/sluice/sluice/negcache/internal/cache"
)

// Response is a stored response. It must not be changed once it is shared.
type Response struct {
	Status int
	Body   []byte

	// fields are the handler's changes to the header. Earlier middleware sets its own again on a hit.
	fields []field

	// Derived from fields.
	etag               string
	lastModified, date time.Time // zero if missing or invalid
	cacheStatusOnHit   []string
}

type operation uint8

// The operations are stored in Redis, as these numbers.
const (
	setField    operation = iota // with no values, it stops net/http from adding the header
	appendField                  // after the values that earlier middleware set
	deleteField
)

type field struct {
	name      string
	values    []string
	operation operation
}

// unstoredHeaders are the hop-by-hop and proxy headers (section 3.1), and those that describe one request.
var unstoredHeaders = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Te", "Transfer-Encoding", "Upgrade",
	"Proxy-Authenticate", "Proxy-Authentication-Info", "Proxy-Authorization",
	"Age", "Sluice-Layer", "Server-Timing", "Traceparent", "Traceresponse", "Request-Id", "X-Request-Id", "X-Correlation-Id", "X-Trace-Id",
	"Ratelimit", "Ratelimit-Policy", "X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset",
}

// NewResponse records the difference between the header after the handler and before, a shallow copy
// from before it ran.
func NewResponse(status int, before, after http.Header) *Response {
	r := &Response{Status: status}
	isStored := func(name string) bool {
		return !slices.Contains(unstoredHeaders, http.CanonicalHeaderKey(name)) && !headerval.Has(after["Connection"], name)
	}
	for name, values := range after {
		if !isStored(name) || isUnchanged(name, before, after) {
			continue
		}
		f, old := field{name: name}, before[name]
		// A first value could come from Add or from Set. Only for these two lists would it be wrong to
		// replace what earlier middleware sets for a later request.
		isList := len(old) > 0 || name == "Vary" || name == cacheStatusHeader
		if isList && len(values) > len(old) && slices.Equal(values[:len(old)], old) {
			values, f.operation = values[len(old):], appendField
		}
		f.values = slices.Clip(slices.Clone(values))
		r.fields = append(r.fields, f)
	}
	for name := range before {
		if _, exists := after[name]; !exists && isStored(name) {
			r.fields = append(r.fields, field{name: name, operation: deleteField})
		}
	}
	r.indexFields()
	return r
}

// isUnchanged compares the slices by identity, because a handler may set the value that earlier
// middleware happened to set for this request.
func isUnchanged(name string, before, after http.Header) bool {
	old, existed := before[name]
	values := after[name]
	return existed && len(values) == len(old) && (len(old) == 0 || &values[0] == &old[0])
}

func (r *Response) getValues(name string) []string {
	for _, f := range r.fields {
		if strings.EqualFold(f.name, name) {
			return f.values
		}
	}
	return nil
}

func (r *Response) indexFields() {
	if tags := r.getValues("Etag"); len(tags) == 1 {
		r.etag = tags[0]
	}
	r.lastModified, r.date = parseDate(r.getValues("Last-Modified")), parseDate(r.getValues("Date"))
	r.cacheStatusOnHit = appendMember(r.getValues(cacheStatusHeader), StatusHit)
}

// HasDeclaredLength reports whether body is as long as Content-Length says, if there is one.
func (r *Response) HasDeclaredLength(body []byte) bool {
	length := r.getValues("Content-Length")
	return len(length) == 0 || length[0] == strconv.Itoa(len(body))
}

// CopyHeader puts r's fields in header, with Age and a member of Cache-Status. The values are shared
// between responses, and have no spare capacity.
func (r *Response) CopyHeader(header http.Header, age time.Duration, status CacheStatus) {
	for i := range r.fields {
		r.fields[i].applyTo(header)
	}
	header["Age"] = headerval.Number(int(min(max(age, 0), maxDelta) / time.Second))
	if &status[0] == &StatusHit[0] {
		header[cacheStatusHeader] = r.cacheStatusOnHit
	} else {
		status.AppendTo(header)
	}
}

func (f *field) applyTo(header http.Header) {
	switch {
	case f.operation == deleteField:
		delete(header, f.name)
	case f.operation == appendField && len(header[f.name]) > 0:
		header[f.name] = slices.Concat(header[f.name], f.values)
	default:
		header[f.name] = f.values
	}
}

// DescribeBody adds the headers that net/http would derive from r.Body, for a HEAD request.
func (r *Response) DescribeBody(header http.Header) {
	if len(r.Body) == 0 {
		return
	}
	if _, exists := header["Content-Length"]; !exists {
		header["Content-Length"] = headerval.Number(len(r.Body))
	}
	if _, exists := header["Content-Type"]; !exists && len(header["Content-Encoding"]) == 0 {
		header.Set("Content-Type", http.DetectContentType(r.Body))
	}
}

// EstimateSize returns the approximate number of bytes that r holds.
func (r *Response) EstimateSize() int {
	size := 144 + cap(r.Body)
	for _, f := range r.fields {
		size += 48 + len(f.name)
		for _, value := range f.values {
			size += 16 + len(value)
		}
	}
	return size
}

// EncodeResponse returns r in the form that DecodeResponse reads.
func EncodeResponse(r *Response) (data []byte, ok bool) {
	data = binary.AppendUvarint(binary.AppendUvarint(nil, uint64(r.Status)), uint64(len(r.fields)))
	for _, f := range r.fields {
		data = append(cache.AppendStrings(cache.AppendString(data, f.name), f.values), byte(f.operation))
	}
	return cache.AppendString(data, r.Body), true
}

// DecodeResponse returns a response, whose body shares data, and its size in memory.
func DecodeResponse(data []byte) (r *Response, size int, ok bool) {
	in := cache.NewReader(data)
	r = &Response{Status: int(in.ReadUint())}
	for range in.ReadCount() {
		r.fields = append(r.fields, field{name: string(in.ReadBytes()), values: in.ReadStrings(), operation: operation(in.ReadUint())})
	}
	r.Body = in.ReadBytes()
	r.indexFields()
	return r, r.EstimateSize() + len(data) - len(r.Body), in.IsDone() && r.Status >= 200 && r.Status < 600
}

package httpcache

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// bodyHeaders describe the stored bytes, so a 304 does not update them (section 3.2).
var bodyHeaders = []string{"Content-Length", "Content-Encoding", "Content-Range", "Content-Type"}

// HasValidator reports whether a conditional request can validate r.
func (r *Response) HasValidator() bool {
	return r.Status == http.StatusOK && (r.etag != "" || !r.lastModified.IsZero())
}

// BuildPreconditions returns the request headers that validate r (section 4.3.1), in place of the
// client's own. If r is nil, they only remove the client's.
func BuildPreconditions(r *Response) http.Header {
	preconditions := http.Header{"If-None-Match": nil, "If-Modified-Since": nil}
	if r != nil && r.etag != "" {
		preconditions.Set("If-None-Match", r.etag)
	}
	if r != nil && !r.lastModified.IsZero() {
		preconditions.Set("If-Modified-Since", r.getValues("Last-Modified")[0])
	}
	return preconditions
}

// MergeNotModified turns header, that of a 304 to r's preconditions, into the header of the whole
// response (section 3.2). before is as in NewResponse. If the 304 has the validator of another
// representation, it returns false: the result must then not be stored (section 4.3.4).
func (r *Response) MergeNotModified(before, header http.Header) (isSelected bool) {
	update := NewResponse(http.StatusNotModified, before, header)
	isSelected = r.isSelectedBy(update)
	isFixed := func(name string) bool {
		name = http.CanonicalHeaderKey(name)
		return slices.Contains(bodyHeaders, name) || !isSelected && (name == "Etag" || name == "Last-Modified")
	}
	for _, f := range update.fields {
		if old, existed := before[f.name]; isFixed(f.name) && existed {
			header[f.name] = old
		} else if isFixed(f.name) {
			delete(header, f.name)
		}
	}
	for _, f := range r.fields {
		// The old Date would make the result as old as r.
		if isFixed(f.name) || len(update.getValues(f.name)) == 0 && !strings.EqualFold(f.name, "Date") {
			f.applyTo(header)
		}
	}
	return isSelected
}

// isSelectedBy compares the validators of a 304 with r's. A 304 with none can only mean r, whose
// validators were the only ones in the request.
func (r *Response) isSelectedBy(update *Response) bool {
	if opaqueTag, isWeak := strings.CutPrefix(update.etag, "W/"); opaqueTag != "" && r.etag != "" {
		return r.etag == opaqueTag || isWeak && r.etag == update.etag
	}
	return update.lastModified.IsZero() || r.lastModified.IsZero() || update.lastModified.Equal(r.lastModified)
}

// IsOutdatedBy reports whether head, a 200 response to HEAD, describes another representation than r
// (section 4.3.5).
func (r *Response) IsOutdatedBy(head *Response) bool {
	length := head.getValues("Content-Length")
	return head.etag != "" && head.etag != r.etag || !head.lastModified.IsZero() && !head.lastModified.Equal(r.lastModified) ||
		len(length) > 0 && length[0] != strconv.Itoa(len(r.Body))
}

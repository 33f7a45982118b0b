package httpcache

import (
	"bytes"
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/negcache/internal/cache"
)

// IsNotModified reports whether the request's preconditions call for a 304 (section 4.3.2).
func (r *Response) IsNotModified(request cache.HeaderReader) bool {
	if r.Status != http.StatusOK {
		return false
	}
	if tags := request.Values("If-None-Match"); len(tags) > 0 {
		for tag := range splitList(tags, false) {
			if tag == "*" || r.etag != "" && strings.TrimPrefix(tag, "W/") == strings.TrimPrefix(r.etag, "W/") {
				return true
			}
		}
		return false
	}
	lines := request.Values("If-Modified-Since")
	if len(lines) != 1 {
		return false
	}
	since, modifiedAt := parseDate(lines), cmp.Or(r.lastModified, r.date)
	return !modifiedAt.IsZero() && !modifiedAt.After(since)
}

// WriteNotModified sends a 304, without the headers that describe the body (RFC 9110, section 15.4.5).
func WriteNotModified(w http.ResponseWriter) {
	for _, name := range bodyHeaders {
		delete(w.Header(), name)
	}
	w.WriteHeader(http.StatusNotModified)
}

// ServeRange sends a 206 or a 416 for the request's Range (RFC 9110, section 14.2). w must already have
// r's header. It returns false, and writes nothing, if the Range must be ignored.
func (r *Response) ServeRange(w http.ResponseWriter, request cache.HeaderReader) bool {
	lines, header := request.Values("Range"), w.Header()
	if len(lines) != 1 || strings.EqualFold(header.Get("Accept-Ranges"), "none") || !r.matchesIfRange(request.Values("If-Range")) {
		return false
	}
	// Content-Encoding would apply to a whole multipart body, and not to its parts.
	unit, ranges, _ := strings.Cut(lines[0], "=")
	if !strings.EqualFold(unit, "bytes") || strings.Contains(ranges, ",") && len(header["Content-Encoding"]) > 0 {
		return false
	}
	header.Del("Content-Digest") // it is of the whole body
	header.Del("Content-Md5")
	http.ServeContent(w, &http.Request{Method: http.MethodGet, Header: http.Header{"Range": {"bytes=" + ranges}}}, "", time.Time{}, bytes.NewReader(r.Body))
	return true
}

// matchesIfRange accepts only a strong validator (RFC 9110, section 13.1.5). Last-Modified is strong if
// it is at least a second before Date (section 8.8.2.2), which http.ServeContent does not check.
func (r *Response) matchesIfRange(lines []string) bool {
	switch {
	case len(lines) == 0:
		return true
	case strings.HasPrefix(lines[0], `"`):
		return lines[0] == r.etag
	}
	return !r.lastModified.IsZero() && r.lastModified.Equal(parseDate(lines)) && r.date.After(r.lastModified)
}

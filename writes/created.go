package writes

import (
	"bytes"
	"mime"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/contentcoding"
	"github.com/sluice/sluice/middleware"
)

// findCreatedIDs returns the IDs that the response names as new. isComplete is false if it names
// none, or lists items of which some have no readable ID.
func (w *write) findCreatedIDs(body []byte) (ids []string, isComplete bool) {
	for location := range w.visit.ResponseLocations() {
		_, located := w.visit.Resource().Locate(location)
		ids = append(ids, located...)
	}
	if !w.mayBodyNameID() {
		return ids, len(ids) > 0
	}
	bodyIDs, unreadableCount := w.readIDs(decodeBody(w.visit.Response().Header(), body), w.visit.Status() == http.StatusCreated)
	ids = append(ids, bodyIDs...)
	return ids, len(ids) > 0 && unreadableCount == 0
}

// mayBodyNameID leaves out a sibling's 200, which is the response to a search by POST.
func (w *write) mayBodyNameID() bool {
	scope, status := w.visit.Scope(), w.visit.Status()
	return scope == middleware.Collection && status/100 == 2 || scope == middleware.Sibling && status == http.StatusCreated
}

func isJSON(header http.Header) bool {
	kind, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return kind == "application/json" || strings.HasSuffix(kind, "+json") && !strings.Contains(kind, "stream")
}

// decodeBody returns a body that it cannot decode as it is: middleware further out may have set
// Content-Encoding, and have yet to compress.
func decodeBody(header http.Header, body []byte) []byte {
	if decoded, ok := contentcoding.Decode(header["Content-Encoding"], body, maxHeldBody); ok {
		return decoded
	}
	return body
}

// readIDs reads one item or, if allowsArray is set, an array of them. unreadableCount counts the items of an
// array that had no readable ID.
func (w *write) readIDs(body []byte, allowsArray bool) (ids []string, unreadableCount int) {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if !gjson.ValidBytes(body) {
		return nil, 0
	}
	doc := gjson.ParseBytes(body)
	path := w.log.CreatedID()
	if path == "" {
		path = "id"
		if data := doc.Get("data"); data.Exists() && !doc.Get("id").Exists() {
			doc = data
		} else if id, ok := w.parseID(data.Get("id")); ok {
			ids = append(ids, id) // the outer "id" may be the envelope's own
		}
	}
	found := doc.Get(path)
	if doc.IsArray() && !found.Exists() {
		found = doc.Get("#.[" + path + "]")
	}
	if !found.IsArray() {
		if id, ok := w.parseID(found); ok {
			ids = append(ids, id)
		}
		return ids, 0
	}
	if !allowsArray && w.log.CreatedID() == "" {
		return ids, 0
	}
	for _, item := range found.Array() {
		if item.IsArray() {
			item = item.Get("0")
		}
		if id, ok := w.parseID(item); ok {
			ids = append(ids, id)
		} else {
			unreadableCount++
		}
	}
	return ids, unreadableCount
}

// parseID never goes through a float, which would round a large ID to its neighbour.
func (w *write) parseID(value gjson.Result) (string, bool) {
	text := value.Str
	if value.Type == gjson.Number && !strings.ContainsAny(value.Raw, ".eE") {
		// Where IDs are strings, a number found by guessing is more likely the row's key than
		// the slug that the route takes.
		if w.visit.Resource().ItemKind() == middleware.Int || w.log.CreatedID() != "" {
			text = value.Raw
		}
	}
	id, err := w.visit.QualifyID(text)
	return id, err == nil
}

package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/internal/contentcoding"
)

// A "not found" is short; a longer body is not looked at.
const maxAbsentBody = 64 << 10

// Absent recognizes an answer that says "not found" without a 404. Every part that is set must hold.
type Absent struct {
	// Status is the response's status. Zero means 200.
	Status int `key:"status"`
	// Header names a response header to compare with Equals.
	Header string `key:"header"`
	// JSON is a path into the body, such as "error.code", to compare with Equals.
	JSON string `key:"json"`
	// Equals is the value's text; "null" matches JSON's null. Nil means that the
	// value is there and not null. With neither of the two above, it is the whole body.
	Equals *string `key:"equals"`
	// Contains is text in the body.
	Contains string `key:"contains"`
}

// Check reports a rule that could never hold, or that every ordinary answer would meet.
func (a *Absent) Check() error {
	switch status := cmp.Or(a.Status, http.StatusOK); {
	case status < http.StatusOK || status >= http.StatusInternalServerError:
		return errors.New("give a status from 200 to 499: a failure never means absent")
	case a.Header != "" && a.JSON != "":
		return errors.New("give header or json, not both")
	case status == http.StatusOK && *a == Absent{Status: a.Status}:
		return errors.New("every 200 would count as absent; add json, header, equals or contains")
	}
	return nil
}

// matches reports whether response, to a GET or HEAD, says "not found". It returns the bytes that it
// has read from the body.
func (a *Absent) matches(response *upstream.Response, method string) (isAbsent bool, consumed []byte, err error) {
	if response.Status != cmp.Or(a.Status, http.StatusOK) || method != http.MethodGet && method != http.MethodHead {
		return false, nil, nil
	}
	if a.Header != "" {
		if values := response.Fields.Values(http.CanonicalHeaderKey(a.Header)); len(values) == 0 || a.Equals != nil && values[0] != *a.Equals {
			return false, nil, nil
		}
	}
	if a.JSON == "" && a.Contains == "" && !a.comparesWholeBody() {
		return true, nil, nil
	}
	contentType := response.Fields.Get("Content-Type")
	if method == http.MethodHead || response.ContentLength > maxAbsentBody || strings.Contains(contentType, "stream") || strings.Contains(contentType, "ndjson") {
		return false, nil, nil
	}
	if consumed, err = io.ReadAll(io.LimitReader(response.Body, maxAbsentBody+1)); err != nil || len(consumed) > maxAbsentBody {
		return false, consumed, err
	}
	response.ContentLength = int64(len(consumed)) // so that it is not flushed as a stream
	body, isDecoded := contentcoding.Decode(response.Fields.Values("Content-Encoding"), consumed, maxAbsentBody)
	return isDecoded && a.matchesBody(body), consumed, nil
}

func (a *Absent) comparesWholeBody() bool { return a.Header == "" && a.JSON == "" && a.Equals != nil }

func (a *Absent) matchesBody(body []byte) bool {
	switch {
	case !bytes.Contains(body, []byte(a.Contains)):
		return false
	case a.comparesWholeBody():
		return string(bytes.TrimSpace(body)) == *a.Equals
	}
	return a.JSON == "" || gjson.ValidBytes(body) && a.matchesValue(gjson.GetBytes(body, a.JSON))
}

func (a *Absent) matchesValue(value gjson.Result) bool {
	switch {
	case a.Equals == nil:
		return value.Type != gjson.Null
	case value.Type == gjson.Null:
		return value.Exists() && *a.Equals == "null"
	}
	return value.String() == *a.Equals
}

package forwardauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/gateway/internal/frontend"
	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/middleware"
)

// The errors never quote a header's value, which may hold a secret and is shown to the client.
var (
	errUntrustedPeer = errors.New("the peer's address is not in trusted_proxies")
	errInvalidMethod = errors.New("X-Forwarded-Method is not an HTTP method; expected a token such as GET")
	errInvalidHost   = errors.New("X-Forwarded-Host is not a host; expected a value such as api.example.com")
	errInvalidURI    = errors.New("X-Forwarded-Uri is not a request target; expected an encoded path and query, such as /shops/7?page=2")
	errInvalidClient = errors.New("X-Forwarded-For is missing or does not end with an IP address; the proxy must set it to the client's address")
)

// originalRequest is the middleware.RequestSource of the request that the proxy received. Its peer and
// header are those of the proxy's own request, so the layers find the client in X-Forwarded-For.
type originalRequest struct {
	middleware.RequestSource
	request *middleware.Request
	url     url.URL
	target  string
}

// parse fills in request from the X-Forwarded headers of authRequest.
func (o *originalRequest) parse(authRequest, request *middleware.Request) error {
	header := authRequest.Header
	method, methodErr := getSingleValue(header, "X-Forwarded-Method")
	host, hostErr := getSingleValue(header, "X-Forwarded-Host")
	target, targetErr := getSingleValue(header, "X-Forwarded-Uri")
	if err := cmp.Or(methodErr, hostErr, targetErr); err != nil {
		return err
	}
	parsed, isValid := frontend.ParseTarget(target)
	switch {
	case !httpguts.ValidHeaderFieldName(method): // both are tokens
		return errInvalidMethod
	case !httpguts.ValidHostHeader(host) || strings.Contains(host, ","):
		return errInvalidHost
	case !isValid || target[0] != '/' || strings.Contains(target, "#"): // some origins would drop a fragment, and read another ID
		return errInvalidURI
	case !endsWithAddress(header.Values("X-Forwarded-For")):
		return errInvalidClient // or all clients would share the proxy's limits
	}
	*o = originalRequest{RequestSource: authRequest.RequestSource, request: request, url: parsed, target: target}
	*request = middleware.Request{Method: method, Host: host, URL: &o.url, Header: header, RequestSource: o}
	// Proxies remove the body and its framing headers. Only a GET or HEAD with no Content-Type is taken to have none.
	if method != http.MethodGet && method != http.MethodHead || header.Values("Content-Type") != nil {
		request.ContentLength = -1
	}
	return nil
}

// getSingleValue refuses a repeated header, because one of its values may be the client's own.
func getSingleValue(header middleware.HeaderReader, name string) (string, error) {
	switch values := header.Values(name); {
	case len(values) > 1:
		return "", fmt.Errorf("%s has %d values; the proxy must replace the client's header, not add to it", name, len(values))
	case len(values) == 0 || values[0] == "":
		return "", fmt.Errorf("%s is missing; the proxy must set it from the original request", name)
	default:
		return values[0], nil
	}
}

func endsWithAddress(lines []string) bool {
	if len(lines) == 0 {
		return false
	}
	lastLine := lines[len(lines)-1]
	return address.Parse(strings.TrimSpace(lastLine[strings.LastIndexByte(lastLine, ',')+1:])).IsValid()
}

// PeekBody reports a body that may exist as incomplete, so that no layer takes two requests for identical.
func (o *originalRequest) PeekBody() (body []byte, isComplete bool) {
	return nil, o.request.ContentLength == 0
}

// LocalPort returns zero, because the port that received the original request is unknown.
func (*originalRequest) LocalPort() int { return 0 }

func (o *originalRequest) HTTPRequest() *http.Request {
	converted := *o.RequestSource.HTTPRequest()
	converted.Method, converted.Host, converted.ContentLength = o.request.Method, o.request.Host, o.request.ContentLength
	converted.URL, converted.RequestURI = &o.url, o.target
	return &converted
}

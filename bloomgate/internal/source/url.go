package source

import (
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// URLConfig locates a list on an HTTP server.
type URLConfig struct {
	URL, Column string
	Header      http.Header
	Transport   http.RoundTripper
}

// NewURLSpec describes the list that c locates.
func NewURLSpec(c URLConfig) Spec {
	u, err := url.Parse(c.URL) // err would repeat the URL, which may hold a secret
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return Spec{Err: setting.Errorf("Source", "the URL is malformed; use one such as https://example.com/ids.txt")}
	}
	return Spec{IsList: true, Open: func(_ context.Context, res *middleware.Resource) (*Reader, error) {
		return &Reader{Scan: func(ctx context.Context, yield func(string) bool) error {
			if err := c.fetchPages(ctx, res, u, yield); err != nil {
				return fmt.Errorf("the list at %s: %w", u.Host, redactURL(err))
			}
			return nil
		}}, nil
	}}
}

func redactURL(err error) error {
	wrapper, ok := errors.AsType[*url.Error](err)
	switch {
	case !ok:
		return err
	case strings.Contains(wrapper.Err.Error(), "Location header"):
		return errors.New("the server redirects to a malformed URL")
	}
	return wrapper.Err
}

// maxPages bounds the pages of one list.
const maxPages = 10_000

// fetchPages reads first, and then each page that a Link header names as the next (RFC 8288).
func (c URLConfig) fetchPages(ctx context.Context, res *middleware.Resource, first *url.URL, yield func(string) bool) error {
	isStopped, visited := false, make(map[string]bool)
	for page := first; ; {
		visited[page.String()] = true
		next, err := c.fetchPage(ctx, res, page, func(id string) bool {
			isStopped = !yield(id)
			return !isStopped
		})
		switch {
		case err != nil && page != first:
			return fmt.Errorf("page %d: %w", len(visited), redactURL(err))
		case err != nil || next == nil || isStopped:
			return err
		case next.Scheme != first.Scheme || next.Host != first.Host:
			return fmt.Errorf(`Link rel="next" leads to %s://%s: every page must be on the list's own scheme and host`, next.Scheme, next.Host)
		}
		if next.User, page = first.User, next; visited[page.String()] || len(visited) == maxPages {
			return fmt.Errorf(`Link rel="next" of page %d repeats a page, or exceeds the limit of %d pages`, len(visited), maxPages)
		}
	}
}

var (
	linkValue = regexp.MustCompile(`<([^>]*)>((?:[^,"]|"(?:[^"\\]|\\.)*")*)`)
	linkParam = regexp.MustCompile(`;\s*([^\s=;]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^\s;]*)`)
)

// findNextPage returns the target of the Link with rel="next", or nil if there is none.
func findNextPage(header http.Header, base *url.URL) (*url.URL, error) {
	for _, link := range linkValue.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		for _, param := range linkParam.FindAllStringSubmatch(strings.ToLower(link[2]), -1) {
			if param[1] != "rel" || !slices.Contains(strings.Fields(strings.Trim(param[2], `"`)), "next") {
				continue
			}
			next, err := base.Parse(link[1])
			if err != nil { // err would repeat the URL
				return nil, errors.New(`Link rel="next" has a malformed URL`)
			}
			return next, nil
		}
	}
	return nil, nil
}

func (c URLConfig) fetchPage(ctx context.Context, res *middleware.Resource, page *url.URL, yield func(string) bool) (next *url.URL, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, page.String(), nil)
	if err != nil {
		return nil, err
	}
	if c.Header != nil {
		request.Header, request.Host = c.Header.Clone(), c.Header.Get("Host")
	}
	request.Close = true // loads are minutes apart
	client := http.Client{Transport: c.Transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		page = next.URL // the base of a relative Link
		return c.checkRedirect(next, via)
	}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	isFramed := response.ContentLength >= 0 || response.ProtoMajor > 1 || response.Uncompressed ||
		slices.Contains(response.TransferEncoding, "chunked")
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("response status is %d, not 200", response.StatusCode)
	case !isFramed:
		return nil, errors.New("response has no Content-Length and is not chunked, so truncation is undetectable: make the server send either")
	case strings.HasSuffix(mediaType, "json") || strings.HasSuffix(mediaType, "xml") || mediaType == "text/html" && res.IDKind() == middleware.String:
		// The lines of a login page would be valid string IDs.
		return nil, fmt.Errorf("response is %s: serve one ID a line as text/plain, or text/csv", mediaType)
	}
	if err := readList(response.Body, res, c.Column, yield); err != nil {
		return nil, err
	}
	return findNextPage(response.Header, page)
}

// checkRedirect removes secrets: net/http would forward custom headers, and the URL as Referer.
func (c URLConfig) checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("more than 10 redirects")
	}
	next.Close = true
	next.Header.Del("Referer")
	if first := via[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		for name := range c.Header {
			next.Header.Del(name)
		}
	}
	return nil
}

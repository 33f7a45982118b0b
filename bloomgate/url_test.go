package bloomgate_test

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
)

func TestURLPagesAndContent(t *testing.T) {
	t.Parallel()
	pages := map[string]struct{ body, link, contentType string }{
		"/list/1":     {body: "1\n", link: `</list/3>; title="a, b; rel=next"; rel="last", <2?after=1,2>; REL="prefetch next"`},
		"/list/2":     {body: "2\n", link: `</list/1>; rel=prev, <http://HOST/list/3>; rel=next`},
		"/list/3":     {body: "3\n", link: `</list/2>; rel=prev`},
		"/loop":       {body: "1\n", link: `</loop>; rel=next`},
		"/other-host": {body: "1\n", link: `<https://HOST/list/3?s3cret>; rel=next`},
		"/broken":     {body: "1\n", link: `</login?s3cret>; rel=next`},
		"/login":      {body: "<!DOCTYPE html>\n<title>Sign in</title>\n", contentType: "text/html"},
		"/denied":     {body: "Unauthorized\n"},
		"/xml":        {body: "<ids/>\n", contentType: "application/xml"},
		"/problem":    {body: `{"title":"no"}`, contentType: "application/problem+json"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "s3cret" || r.Header.Get("X-Key") != "s3cret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		page := pages[r.URL.Path]
		w.Header().Set("Content-Type", cmp.Or(page.contentType, "text/plain"))
		w.Header().Set("Link", strings.ReplaceAll(page.link, "HOST", r.Host))
		_, _ = w.Write([]byte(page.body))
	}))
	defer server.Close()
	newConfig := func(path string) bloomgate.Config {
		return bloomgate.Config{Source: bloomgate.URL(strings.Replace(server.URL, "//", "//user:s3cret@", 1)+path).Header("X-Key", "s3cret")}
	}
	in := startInstance(t, intResource, newConfig("/list/1"))
	in.expectVerdict(pass, "1", "2", "3")
	in.expectVerdict(absent, "4")
	for path, expected := range map[string]string{
		"/loop": "repeats a page", "/other-host": "own scheme and host", "/broken": "page 2",
		"/login": "html", "/denied": "unauthorized", "/xml": "xml", "/problem": "json",
	} {
		for _, resource := range []middleware.Config{intResource, stringResource} {
			err := newInstance(t, resource, -1).openGate(newConfig(path))
			if err == nil || !strings.Contains(strings.ToLower(err.Error()), expected) || strings.Contains(err.Error(), "s3cret") {
				t.Errorf("%s: got %v, expected %q and no secret", path, err, expected)
			}
		}
	}
}

package negcache_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
)

// step is one request for /shops/7. Headers are written "Name: value", separated by " | ". In a value,
// {N} is the HTTP date N seconds after the scenario's start. An expected "Name: -" must be missing.
type step struct {
	at      int  // seconds since the start; the clock never moves back
	isWrite bool // publish a change to the ID first
	method  string
	request string

	// origin is the origin's status and header, such as "200 | ETag: x". If it is empty, the request
	// must not reach the origin. The body is "body N", where N is the index of the step.
	origin    string
	duration  int    // seconds that the origin takes
	forwarded string // headers that the origin must receive
	// concurrent runs while the origin is handling this step.
	concurrent *step

	expected string // status and headers, as in origin; empty means any
	body     string // empty means any, and "-" none
}

// scenarios are named after the clause that they test.
type scenarios map[string][]step

var datePlaceholder = regexp.MustCompile(`\{-?\d+\}`)

type scenarioRunner struct {
	t       *testing.T
	site    *site
	handler http.Handler
	start   time.Time
	current *step
	index   int
}

// runScenarios runs each scenario on a new cache, behind each adapter.
func runScenarios(t *testing.T, cfg negcache.Config, all scenarios) {
	t.Parallel()
	for name, steps := range all {
		for _, adapter := range []string{"gin", "http"} {
			t.Run(name+"/"+adapter, func(t *testing.T) {
				r := &scenarioRunner{t: t}
				r.site = newSite(t, setup{Config: cfg}, func(c *gin.Context) { r.serveOrigin(c.Writer, c.Request) })
				r.handler, r.start = r.site, r.site.clock.Now().Truncate(time.Second).Add(time.Second)
				if adapter == "http" {
					router := middleware.NewRouter(middleware.Pipeline{Resource: r.site.res, Layers: []middleware.Layer{r.site.cache}})
					r.handler = router.WrapHandler(http.HandlerFunc(r.serveOrigin))
				}
				for r.index = range steps {
					r.runStep(steps[r.index])
				}
			})
		}
	}
}

// parseMessage returns the status, if text starts with one, and the header.
func (r *scenarioRunner) parseMessage(text string) (status int, header http.Header) {
	text = datePlaceholder.ReplaceAllStringFunc(text, func(placeholder string) string {
		seconds, _ := strconv.Atoi(strings.Trim(placeholder, "{}"))
		return r.start.Add(time.Duration(seconds) * time.Second).UTC().Format(http.TimeFormat)
	})
	header = make(http.Header)
	for line := range strings.SplitSeq(text, " | ") {
		if name, value, isHeader := strings.Cut(line, ": "); isHeader {
			header.Add(name, value)
		} else {
			status, _ = strconv.Atoi(line)
		}
	}
	return status, header
}

func (r *scenarioRunner) checkHeader(description string, actual, expected http.Header) {
	for name, values := range expected {
		if got, expected := cmp.Or(strings.Join(actual[name], ", "), "-"), strings.Join(values, ", "); got != expected {
			r.t.Errorf("step %d: %s %s is %q, expected %q", r.index, description, name, got, expected)
		}
	}
}

func (r *scenarioRunner) runStep(s step) {
	if at := r.start.Add(time.Duration(s.at) * time.Second); at.After(r.site.clock.Now()) {
		r.site.clock.Set(at)
	}
	if s.isWrite {
		r.site.publishChange("7")
	}
	request, response := httptest.NewRequest(cmp.Or(s.method, http.MethodGet), "/shops/7", nil), httptest.NewRecorder()
	_, request.Header = r.parseMessage(s.request)
	r.current = &s
	r.handler.ServeHTTP(response, request)

	if s.origin != "" && r.current != nil {
		r.t.Errorf("step %d did not reach the origin", r.index)
	}
	status, header := r.parseMessage(s.expected)
	if status != 0 && response.Code != status {
		r.t.Errorf("step %d: status %d, expected %d", r.index, response.Code, status)
	}
	r.checkHeader("response header", response.Header(), header)
	if body := cmp.Or(response.Body.String(), "-"); s.body != "" && body != s.body {
		r.t.Errorf("step %d: body %q, expected %q", r.index, body, s.body)
	}
}

func (r *scenarioRunner) serveOrigin(w http.ResponseWriter, request *http.Request) {
	s := r.current
	if s.origin == "" {
		r.t.Errorf("step %d reached the origin", r.index)
		return
	}
	_, forwarded := r.parseMessage(s.forwarded)
	r.checkHeader("forwarded header", request.Header, forwarded)
	if s.concurrent != nil {
		r.runStep(*s.concurrent)
	}
	r.current = nil
	r.site.clock.Advance(time.Duration(s.duration) * time.Second)
	status, header := r.parseMessage(s.origin)
	for name, values := range header {
		w.Header()[name] = values
	}
	w.WriteHeader(status)
	switch {
	case status == http.StatusNotModified:
		_ = http.NewResponseController(w).Flush() // as a proxy may
	case status != http.StatusNoContent && request.Method != http.MethodHead:
		_, _ = io.WriteString(w, "body "+strconv.Itoa(r.index))
	}
}

// expectLifetime returns steps which show that a response is fresh for the given number of seconds, less
// the jitter of up to 10%.
func expectLifetime(origin string, seconds int) []step {
	return []step{{origin: origin}, {at: seconds * 89 / 100, body: "body 0"}, {at: seconds, origin: "200"}}
}

// expectNoReuse returns steps which show that a response is not served again.
func expectNoReuse(origin string) []step {
	return []step{{origin: origin}, {origin: "200", forwarded: "If-None-Match: -", body: "body 1"}}
}

package middleware

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/headerval"
)

// LayerHeader is the response header that Config.Explain adds.
const LayerHeader = "Sluice-Layer"

// Rejection is what Config.Reject or Config.HTTPReject is asked to write.
type Rejection struct {
	Outcome Outcome
	Status  int
	// Detail is a sentence that is safe to show to the client.
	Detail string
	// RetryAfter is zero when trying again would not help.
	RetryAfter time.Duration
}

// problem is one outcome's response, made once so that a rejection allocates nothing.
type problem struct {
	detail string
	body   []byte
	layer  []string
}

// Header values are shared between responses.
var (
	problemType = []string{"application/problem+json"}
	noStore     = []string{"no-store"}
)

var overLimitProblem = problem{detail: tooMany, body: Problem(http.StatusTooManyRequests, tooMany)}

func newProblems(ids idParser) (problems [numOutcomes]problem) {
	for _, o := range Outcomes() {
		p := problem{detail: outcomes[o].detail, layer: []string{o.Layer()}}
		if o.Invalid() {
			p.detail = ids.explain(o)
		}
		p.body = Problem(outcomes[o].status, p.detail)
		problems[o] = p
	}
	return problems
}

// Problem returns an RFC 9457 problem document, to be sent as application/problem+json.
func Problem(status int, detail string) []byte {
	body, _ := json.Marshal(struct { // strings and an int always encode
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
	}{"about:blank", http.StatusText(status), status, detail})
	return append(body, '\n')
}

// Reject ends the request with o's response. In shadow mode it counts the rejection and runs the
// next layer instead. Either way the calling layer is done.
func (v *Visit) Reject(o Outcome, retryAfter time.Duration, shadow bool) {
	if shadow {
		v.countShadowed(o)
		v.Next()
		return
	}
	v.writeRejection(o, outcomes[o].status, &v.res.problems[o], retryAfter)
}

func (v *Visit) writeRejection(o Outcome, status int, p *problem, retryAfter time.Duration) {
	v.Answer(o)
	v.AllowCrossOrigin()
	response := v.Response()
	header := response.Header()
	header["Cache-Control"] = noStore
	if retryAfter > 0 {
		header["Retry-After"] = headerval.Wait(retryAfter)
	}
	response.WriteHeader(status)
	v.callReject(Rejection{Outcome: o, Status: status, Detail: p.detail, RetryAfter: retryAfter})
	if !response.Written() {
		header["Content-Type"] = problemType
		_, _ = response.Write(p.body) // the client may have disconnected
	}
}

// Answer ends the request at o. The calling layer then writes to Response itself.
func (v *Visit) Answer(o Outcome) {
	v.outcome, v.endedIn = o, v.label
	v.setLayerHeader(o)
	v.exchange.limit.setHeaders(v.Response().Header())
}

func (v *Visit) setLayerHeader(o Outcome) {
	if v.explains {
		v.Response().Header()[LayerHeader] = v.res.problems[o].layer
	}
}

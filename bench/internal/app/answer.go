package app

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
)

// Peers send Sluice's bodies and headers, and with the same care not to allocate.
var (
	problems = map[int][]byte{
		http.StatusBadRequest:      middleware.Problem(http.StatusBadRequest, "the ID must be a whole number"),
		http.StatusNotFound:        middleware.Problem(http.StatusNotFound, "nothing has this ID"),
		http.StatusTooManyRequests: middleware.Problem(http.StatusTooManyRequests, "too many requests from this address; try again later"),
	}
	jsonType    = []string{"application/json"}
	problemType = []string{"application/problem+json"}
	noStore     = []string{"no-store"}
	oneSecond   = []string{"1"}
)

// Answer is WriteResult for gin.
func Answer(c *gin.Context, body []byte, err error) { WriteResult(c.Writer, body, err) }

// WriteResult writes the result of a lookup.
func WriteResult(w http.ResponseWriter, body []byte, err error) {
	switch {
	case err == nil:
		header := w.Header()
		header["Content-Type"] = jsonType
		if len(body) > 2048 { // net/http finds the length of a shorter body itself
			header["Content-Length"] = []string{strconv.Itoa(len(body))}
		}
		_, _ = w.Write(body)
	case errors.Is(err, ErrNoShop):
		writeRejection(w, http.StatusNotFound)
	default:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func writeRejection(w http.ResponseWriter, status int) {
	header := w.Header()
	header["Content-Type"] = problemType
	if status != http.StatusNotFound {
		header["Cache-Control"] = noStore
	}
	if status == http.StatusTooManyRequests {
		header["Retry-After"] = oneSecond
	}
	w.WriteHeader(status)
	_, _ = w.Write(problems[status])
}

// Quota is a limiter's verdict.
type Quota struct {
	Allowed   bool
	Remaining int
	Reset     time.Duration
}

// QuotaHeaders returns a function that sets the rate-limit headers.
func (a *App) QuotaHeaders() func(http.Header, Quota) {
	numbers := make([][]string, a.Rate+1)
	for n := range numbers {
		numbers[n] = []string{strconv.Itoa(n)}
	}
	return func(header http.Header, q Quota) {
		header["X-Ratelimit-Limit"] = numbers[a.Rate]
		header["X-Ratelimit-Remaining"] = numbers[q.Remaining]
		header["X-Ratelimit-Reset"] = numbers[(q.Reset+time.Second-1)/time.Second]
	}
}

package ratelimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/ratelimit"
)

func Example() {
	limiter, err := ratelimit.New(ratelimit.Config{PerIP: ratelimit.PerHour(2)})
	if err != nil {
		panic(err)
	}
	defer limiter.Close()

	r := gin.New()
	r.GET("/ping", limiter.Handler())
	for range 3 {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/ping", nil))
		fmt.Println(w.Code, "remaining:", w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 remaining: 1
	// 200 remaining: 0
	// 429 remaining: 0
}

package middleware_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
)

func Example() {
	shops, err := middleware.New(middleware.Config{Route: "/shops/:id", ID: middleware.IDRule{Max: 100_000}})
	if err != nil {
		panic(err)
	}
	defer shops.Close()

	r := gin.New()
	r.Use(shops.Handler(middleware.Validator{}))
	r.GET("/shops/:id", func(c *gin.Context) { c.String(http.StatusOK, "a shop") })

	response := httptest.NewRecorder()
	r.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/shops/-1", nil))
	fmt.Print(response.Body)
	// Output: {"type":"about:blank","title":"Bad Request","status":400,"detail":"the ID must be from 1 to 100000"}
}

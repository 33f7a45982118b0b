package abuse_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/middleware"
)

func Example() {
	shops, err := middleware.New(middleware.Config{Route: "/shops/:id"})
	if err != nil {
		panic(err)
	}
	defer shops.Close()
	guard, err := abuse.New(context.Background(), abuse.Config{Resource: shops, Detector: abuse.DetectorOff})
	if err != nil {
		panic(err)
	}
	defer guard.Close()

	r := gin.New()
	r.Use(guard.Handler())
	r.GET("/shops/:id", func(c *gin.Context) { c.Status(http.StatusNotFound) })

	for id := 1; id <= 200; id++ {
		r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, fmt.Sprint("/shops/", id), nil))
	}
	for _, block := range guard.Blocks() {
		fmt.Println(block.Client, block.Reason, block.Until.Sub(block.Since))
	}
	// Output: 192.0.2.1 miss_budget 1m0s
}

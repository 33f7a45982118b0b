package rules_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/rules"
)

func Example() {
	ctx := context.Background()
	engine, err := rules.New(ctx, rules.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()

	r := gin.New()
	r.Use(engine.Handler())
	r.GET("/", func(c *gin.Context) { c.Status(http.StatusOK) })
	get := func() {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)) // from 192.0.2.1
		fmt.Println(w.Code)
	}

	get()
	_, err = engine.Put(ctx, rules.Rule{Action: rules.Deny, Address: "192.0.2.0/24", ExpiresIn: 3600})
	fmt.Println(err)
	get()
	// Output:
	// 200
	// <nil>
	// 403
}

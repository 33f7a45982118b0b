package bloomgate_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
)

func Example() {
	shops, err := middleware.New(middleware.Config{Route: "/shops/:id"})
	if err != nil {
		log.Fatal(err)
	}
	gate, err := bloomgate.New(context.Background(), bloomgate.Config{
		Resource: shops,
		// Every write passes through the gate, so it need not ask the handler about unknown IDs.
		Authoritative: true,
		// With a database: bloomgate.SQL(db, "shops", "id")
		Source: bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
			yield("1")
			return nil
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer shops.Close()
	defer gate.Close()

	r := gin.New()
	r.Use(gate.Handler())
	r.GET("/shops/:id", func(c *gin.Context) { c.Status(http.StatusOK) })
	r.POST("/shops", func(c *gin.Context) { c.JSON(http.StatusCreated, gin.H{"id": 2}) })

	for _, call := range [][2]string{{"GET", "/shops/1"}, {"GET", "/shops/2"}, {"POST", "/shops"}, {"GET", "/shops/2"}} {
		response := httptest.NewRecorder()
		r.ServeHTTP(response, httptest.NewRequest(call[0], call[1], nil))
		fmt.Println(call[0], call[1], response.Code)
	}
	// Output:
	// GET /shops/1 200
	// GET /shops/2 404
	// POST /shops 201
	// GET /shops/2 200
}

package sluice_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/shed"
)

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	if _, err := db.Exec("CREATE TABLE shops (id INTEGER PRIMARY KEY); INSERT INTO shops VALUES (1)"); err != nil {
		panic(err)
	}

	shops, err := sluice.New(ctx, sluice.Config{
		Route:   "/shops/:id",
		PerIP:   ratelimit.PerMinute(3),
		Known:   bloomgate.SQL(db, "shops", "id"),
		Public:  true,
		Explain: true,
	})
	if err != nil {
		panic(err)
	}
	defer func() { _ = shops.Close() }()

	r := gin.New()
	r.Use(shops.Handlers()...)
	r.GET("/shops/:id", func(c *gin.Context) { c.String(http.StatusOK, "a shop") })

	for _, id := range []string{"1", "-1", "2", "3", "4"} {
		response := httptest.NewRecorder()
		r.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/shops/"+id, nil))
		fmt.Println(id, response.Code, response.Header().Get("Sluice-Layer"))
	}
	// Output:
	// 1 200 origin
	// -1 400 validate
	// 2 404 bloomgate
	// 3 404 bloomgate
	// 4 429 ratelimit
}

func ExampleFieldError() {
	_, err := sluice.New(context.Background(), sluice.Config{Shed: &shed.Config{Breaker: &shed.Breaker{Window: 30}}})
	if invalid, ok := errors.AsType[*sluice.FieldError](err); ok {
		fmt.Println(invalid.Path)
		fmt.Println(invalid.Err)
	}
	// Output:
	// Shed.Breaker.Window
	// 30ns is out of range; use at least 10*time.Millisecond
}

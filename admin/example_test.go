package admin_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin"
)

func Example() {
	shops, err := sluice.New(context.Background(), sluice.Config{Route: "/shops/:id"})
	if err != nil {
		log.Fatal(err)
	}
	dashboard, err := admin.New(admin.Config{Stacks: []*sluice.Stack{shops}, Token: "a long random token"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = shops.Close() }()
	defer dashboard.Close()

	r := gin.New()
	r.Use(shops.Handlers()...)
	r.Any("/sluice/*path", gin.WrapH(http.StripPrefix("/sluice", dashboard)))

	request := httptest.NewRequest(http.MethodPost, "/sluice/v1/resources/shops/changed", strings.NewReader(`{"ids": ["42"]}`))
	request.Header.Set("Authorization", "Bearer a long random token")
	response := httptest.NewRecorder()
	r.ServeHTTP(response, request)
	fmt.Print(response.Body)
	// Output: {"announced":1}
}

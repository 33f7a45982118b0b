package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/gateway/config"
)

func Example() {
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()

	file, err := config.Parse("", []byte(`
upstream: `+api.URL+`
explain: true
resources:
  - route: /shops/:id
`))
	if err != nil {
		panic(err)
	}
	g, err := gateway.New(context.Background(), gateway.Config{File: file})
	if err != nil {
		panic(err)
	}
	defer g.Close()

	for _, path := range []string{"/shops/-1", "/shops/7", "/shops/7"} {
		answer := httptest.NewRecorder()
		g.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(path, answer.Code, answer.Header().Get("Sluice-Layer"))
	}
	// Output:
	// /shops/-1 400 validate
	// /shops/7 404 origin
	// /shops/7 404 negcache
}

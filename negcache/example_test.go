package negcache_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
)

func Example() {
	shops, err := middleware.New(middleware.Config{Route: "/shops/:id"})
	if err != nil {
		panic(err)
	}
	defer shops.Close()
	cache, err := negcache.New(context.Background(), negcache.Config{Resource: shops})
	if err != nil {
		panic(err)
	}
	defer cache.Close()

	r := gin.New()
	r.Use(cache.Handler())
	r.GET("/shops/:id", func(c *gin.Context) {
		fmt.Println("asking the database")
		c.Status(http.StatusNotFound)
	})
	for range 3 {
		r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/shops/7", nil))
	}
	// Output: asking the database
}

func ExampleLoader() {
	ctx := context.Background()
	shops, err := middleware.New(middleware.Config{Route: "/shops/:id"})
	if err != nil {
		panic(err)
	}
	defer shops.Close()
	names, err := negcache.NewLoader(ctx, negcache.LoaderConfig[string]{
		Resource: shops,
		TTL:      30 * time.Minute,
		LoadMany: func(_ context.Context, ids []string) (map[string]string, error) {
			fmt.Println("loading", ids)
			return map[string]string{"1": "Bakery"}, nil
		},
	})
	if err != nil {
		panic(err)
	}
	defer names.Close()

	fmt.Println(names.GetMany(ctx, []string{"1", "2"}))
	_, err = names.Get(ctx, "2")
	fmt.Println(err)
	// Output:
	// loading [1 2]
	// map[1:Bakery] <nil>
	// negcache: not found
}

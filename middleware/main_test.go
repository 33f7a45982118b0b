package middleware_test

import (
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func resource(t testing.TB, cfg middleware.Config) *middleware.Resource {
	t.Helper()
	res, err := middleware.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	return res
}

type layer func(*middleware.Visit)

func (l layer) Serve(v *middleware.Visit) { l(v) }

// peek is a layer that looks and goes on.
func peek(look func(*middleware.Visit)) layer {
	return func(v *middleware.Visit) { look(v); v.Next() }
}

func engine(handlers ...gin.HandlerFunc) *gin.Engine {
	r := gin.New()
	r.Use(handlers...)
	for _, route := range []string{"/shops", "/shops/search", "/shops/:shop", "/shops/:shop/reviews/:id", "/users/:id", "/t/:tenant/shops/:id"} {
		r.Any(route, func(c *gin.Context) {
			switch c.Query("origin") {
			case "404":
				c.Status(404)
			case "marked":
				middleware.VisitOf(c).MarkAbsent()
			case "panic":
				panic("origin")
			}
		})
	}
	return r
}

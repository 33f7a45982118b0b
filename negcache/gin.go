package negcache

import (
	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/writes"
)

// Handler returns the cache as gin middleware that also publishes writes.
func (c *Cache) Handler() gin.HandlerFunc {
	return c.cfg.Resource.Handler(c, writes.NewDetector(c.log))
}

// MarkAbsent says that the handler's response means "not found", whatever its status below 500.
// It is then cached like a 404, and replayed as it was.
func MarkAbsent(c *gin.Context) {
	if v := middleware.VisitOf(c); v != nil {
		v.MarkAbsent()
	}
}

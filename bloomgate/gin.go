package bloomgate

import (
	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/writes"
)

// Handler returns the gate as gin middleware that also publishes writes.
func (g *Gate) Handler() gin.HandlerFunc { return g.res.Handler(g, writes.NewDetector(g.log)) }

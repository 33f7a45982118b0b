package abuse

import "github.com/gin-gonic/gin"

// Handler returns the layer alone as gin middleware.
func (g *Guard) Handler() gin.HandlerFunc { return g.res.Handler(g) }

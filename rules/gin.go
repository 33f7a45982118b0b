package rules

import "github.com/gin-gonic/gin"

// Handler returns the engine as middleware for Config.Resource. To serve another resource, use
// that resource's Handler(engine).
func (e *Engine) Handler() gin.HandlerFunc { return e.res.Handler(e) }

package fingerprint

import "github.com/gin-gonic/gin"

// Handler returns the limiter as gin middleware for its resource's requests.
func (l *Limiter) Handler() gin.HandlerFunc { return l.res.Handler(l) }

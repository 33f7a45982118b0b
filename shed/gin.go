package shed

import "github.com/gin-gonic/gin"

// Handler returns the shedder as gin middleware for its resource's requests.
func (s *Shedder) Handler() gin.HandlerFunc { return s.res.Handler(s) }

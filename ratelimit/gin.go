package ratelimit

import (
	"fmt"
	"slices"

	"github.com/gin-gonic/gin"
)

// Handler returns the limiter as gin middleware for its resource's requests.
func (l *Limiter) Handler() gin.HandlerFunc {
	// New cannot refuse this: a limiter that stacks share takes the user from each stack.
	if l.cfg.PerUser != (Limit{}) && !l.res.HasUsers() {
		l.res.Logger().Warn("sluice: PerUser limits nobody: give ratelimit.Config a Resource with User or UserHeader")
	}
	return l.res.Handler(l)
}

// FindGinOnlyField returns the name of a callback that only gin can call, and that of its unset
// net/http counterpart. Both are empty if there is none.
func (l *Limiter) FindGinOnlyField() (ginField, httpField string) {
	if l.cfg.ExemptFunc != nil && l.cfg.HTTPExemptFunc == nil {
		return "ExemptFunc", "HTTPExemptFunc"
	}
	if i := slices.IndexFunc(l.cfg.Keys, func(k KeyLimit) bool { return k.Key != nil && k.HTTPKey == nil }); i >= 0 {
		return fmt.Sprintf("Keys[%d].Key", i), "HTTPKey"
	}
	return "", ""
}

package sluice

import "github.com/gin-gonic/gin"

// Handlers returns the middleware for r.Use, which must come before the routes. It leaves alone the
// routes that belong to no resource.
func (a *App) Handlers() []gin.HandlerFunc { return []gin.HandlerFunc{a.router.Handler()} }

// Handlers is App.Handlers for this resource alone.
func (s *Stack) Handlers() []gin.HandlerFunc { return []gin.HandlerFunc{s.router.Handler()} }

// CheckRoutes returns an error for each resource whose Route matches none of engine's routes. Call it
// once the routes are added. Without the call, the first request logs the same as a warning, provided
// that engine is the handler of its http.Server.
func (a *App) CheckRoutes(engine *gin.Engine) error { return a.router.CheckGinRoutes(engine) }

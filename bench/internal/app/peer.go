package app

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"uuid"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/bench/internal/shop"
)

// Peer is a stack put together from other libraries.
type Peer struct {
	// Valid is a check on the ID beyond parsing it. Nil means none.
	Valid func(number int64, text string) bool
	Allow func(ctx context.Context, client string) (Quota, error)
	// Repeated counts a fingerprint. Nil means that the peer has none.
	Repeated func(ctx context.Context, client, id string) (bool, error)
	// Get asks the filter, the cache and the origin, and returns a body or ErrNoShop.
	Get func(ctx context.Context, id string) ([]byte, error)
	// Drop forgets a cached shop.
	Drop func(ctx context.Context, id string) error
}

// Mount serves the shop API through p, in one handler a route.
func (a *App) Mount(p Peer) {
	setHeaders := a.QuotaHeaders()
	admit := func(c *gin.Context) (id string, ok bool) {
		number, id, ok := a.parse(c.Param("id"))
		if !ok || p.Valid != nil && !p.Valid(number, id) {
			writeRejection(c.Writer, http.StatusBadRequest)
			return "", false
		}
		ctx, client, repeated := c.Request.Context(), c.ClientIP(), false
		quota, err := p.Allow(ctx, client)
		if err == nil && quota.Allowed && p.Repeated != nil {
			repeated, err = p.Repeated(ctx, client, id)
		}
		setHeaders(c.Writer.Header(), quota)
		switch {
		case err != nil:
			// Failing open would let a peer that has lost Redis pass for a fast one.
			Answer(c, nil, err)
		case !quota.Allowed || repeated:
			writeRejection(c.Writer, http.StatusTooManyRequests)
		default:
			return id, true
		}
		return "", false
	}
	a.Engine.GET(shop.Route, func(c *gin.Context) {
		if id, ok := admit(c); ok {
			body, err := p.Get(c.Request.Context(), id)
			Answer(c, body, err)
		}
	})
	a.Engine.PUT(shop.Route, func(c *gin.Context) {
		if id, ok := admit(c); ok {
			a.Origin.Put(c)
			if err := p.Drop(c.Request.Context(), id); err != nil {
				Answer(c, nil, err)
			}
		}
	})
}

// parse returns an ID in the spelling that the filters hold.
func (a *App) parse(raw string) (number int64, id string, ok bool) {
	if a.UUID {
		_, err := uuid.Parse(raw)
		return 0, strings.ToLower(raw), len(raw) == 36 && err == nil
	}
	number, err := strconv.ParseInt(raw, 10, 64)
	return number, strings.TrimLeft(raw, "+0"), err == nil && number > 0
}

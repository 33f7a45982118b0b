package sluice_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
)

func TestRowThatAWorkerCommitsAfterA202IsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newTable(3)
		engine := serve(func(c *gin.Context) {
			if c.Request.Method == put {
				c.Status(http.StatusAccepted)
			} else {
				db.handle(c)
			}
		}, newStack(t, sluice.Config{Route: "/shops/:id", Explain: true, Known: db.source(), Gate: exact, Log: noLag}))
		expect(t, engine, put, "/shops/9", "202 origin")
		expect(t, engine, get, "/shops/9", "404 origin")
		expect(t, engine, get, "/shops/9", "404 negcache")
		time.Sleep(4 * time.Second)
		db.rows.Store("9", true)
		expect(t, engine, get, "/shops/9", "200 origin")
	})
}

func TestRoutersStray404IsNotShared(t *testing.T) {
	db, isRouted := newTable(3), false
	source := bloomgate.FuncWithLookup(func(_ context.Context, yield func(string) bool) error {
		yield("1")
		return nil
	}, func(_ context.Context, ids []string) ([]string, error) { return ids, nil })
	engine := serve(func(c *gin.Context) {
		if isRouted {
			db.handle(c)
		} else {
			c.String(http.StatusNotFound, "no route")
		}
	}, newStack(t, sluice.Config{Route: "/shops/:id", Explain: true, Public: true, Known: source, Log: noLag}))
	expect(t, engine, get, "/shops/1", "404 origin")
	isRouted = true
	expect(t, engine, get, "/shops/1", "200 origin", "peer", "198.51.100.2:1")
}

package main

import (
	"net/http"

	"github.com/sluice/sluice/bench/internal/app"
	"github.com/sluice/sluice/bench/internal/shop"
)

const muxPattern = "/shops/{id}"

// serveBareMux is the ceiling without gin: a ServeMux with a constant response.
func serveBareMux(a *app.App) error {
	body, mux := a.Row(a.ID(shop.Count/2)).JSON(), http.NewServeMux()
	mux.HandleFunc(muxPattern, func(w http.ResponseWriter, _ *http.Request) { app.WriteResult(w, body, nil) })
	a.Handler = mux
	return nil
}

// serveWrappedMux has every layer in front of a ServeMux.
func serveWrappedMux(a *app.App) error {
	stack, err := fullStack(a, gateAndCache(a))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+muxPattern, func(w http.ResponseWriter, r *http.Request) {
		body, err := a.Origin.LoadJSON(r.Context(), r.PathValue("id"))
		app.WriteResult(w, body, err)
	})
	mux.HandleFunc("PUT "+muxPattern, a.Origin.ServeUpdate)
	a.Handler, a.RedisFailures = stack.WrapHandler(mux), func() uint64 { return stack.Resource().Stats().RedisFailures }
	return nil
}

// Server is one contender, or the origin behind one. The harness starts it.
package main

import "github.com/sluice/sluice/bench/internal/app"

func main() {
	app.Main(map[string]func(*app.App) error{
		"bare":               bare,
		"bare-headers":       bareWithHeaders,
		"bare-mux":           serveBareMux,
		"sluice-mux":         serveWrappedMux,
		"unprotected":        unprotected,
		"reverse-proxy":      reverseProxy,
		"textbook":           textbook,
		"textbook-pipelined": pipelinedTextbook,
		"local-mix":          localMix,
		"sluice":             everyLayer,
		"sluice-loader":      typedLoader,
		"sluice-private":     privateAnswers,
		"sluice-local":       localMixLayers,
		"null-cache":         nullCache,
		"bloom":              bloomOnly,
		"both":               bloomAndNullCache,
	})
}

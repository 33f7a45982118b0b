package admin

import (
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/sluice/sluice"
)

func (h *Handler) routes(metrics http.Handler) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", serveFile)
	mux.HandleFunc("GET /ui/", serveFile)
	mux.HandleFunc("POST /session", h.access.setPass)
	mux.HandleFunc("DELETE /session", h.access.setPass)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeOK(w) })
	mux.HandleFunc("GET /readyz", h.ready)
	if metrics != nil {
		mux.Handle("GET /metrics", metrics)
	}
	mux.Handle("GET /v1/overview", answer(h, h.overview))

	mux.Handle("POST /v1/resources/{name}/changed", onStack(h, changed))
	mux.Handle("POST /v1/resources/{name}/rebuild", onStack(h, rebuild))
	mux.Handle("POST /v1/resources/{name}/reset", onStack(h, reset))
	mux.Handle("GET /v1/resources/{name}/explain", onStack(h, explain))

	mux.Handle("GET /v1/resources/{name}/blocks", onGuard(h, listBlocks))
	mux.Handle("DELETE /v1/resources/{name}/blocks", onGuard(h, liftBlock))
	mux.Handle("GET /v1/resources/{name}/model", onGuard(h, showModel))
	mux.Handle("PUT /v1/resources/{name}/model", onGuard(h, loadModel))
	mux.Handle("POST /v1/resources/{name}/model/rollback", onGuard(h, rollBackModel))

	mux.Handle("GET /v1/rules", onRules(h, listRules))
	mux.Handle("POST /v1/rules", onRules(h, h.putRules))
	mux.Handle("PUT /v1/rules", onRules(h, h.replaceRules))
	mux.Handle("DELETE /v1/rules/{id}", onRules(h, deleteRule))
	return mux
}

// ServeHTTP implements http.Handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", pagePolicy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")

	if !strings.HasPrefix(r.URL.Path, "/") { // a prefix was stripped with its slash, or is all there was
		asked, _, _ := strings.Cut(r.RequestURI, "?")
		if r.URL.Path == "" && asked != "" && !strings.HasSuffix(asked, "/") {
			// The page's links are relative, so its URL must end in a slash.
			header.Set("Location", "./"+path.Base(asked)+"/")
			w.WriteHeader(http.StatusTemporaryRedirect)
			return
		}
		r = r.WithContext(r.Context())
		r.URL = &url.URL{Path: "/" + r.URL.Path, RawPath: "/" + r.URL.RawPath, RawQuery: r.URL.RawQuery}
	}

	if err := h.access.check(r); err != nil {
		if h.access.hasToken {
			header.Set("WWW-Authenticate", `Bearer realm="sluice"`)
			if r.URL.Path == "/" {
				serveSignIn(w)
				return
			}
		}
		writeError(w, err)
		return
	}
	if _, pattern := h.mux.Handler(r); pattern == "" {
		w = unrouted{w}
	}
	h.mux.ServeHTTP(w, r)
}

// unrouted turns the mux's own 404 and 405 into problem documents.
type unrouted struct{ http.ResponseWriter }

func (u unrouted) WriteHeader(status int) {
	writeError(u.ResponseWriter, refuse(status, "the admin API has nothing for this method and path"))
}

func (unrouted) Write(text []byte) (int, error) { return len(text), nil }

// ready names no resource, because it needs no token.
func (h *Handler) ready(w http.ResponseWriter, _ *http.Request) {
	for _, s := range h.current.Load().stacks {
		if !s.Ready() {
			writeError(w, refuse(http.StatusServiceUnavailable, "a filter is still loading, or is not in sync with the fleet"))
			return
		}
	}
	writeOK(w)
}

func writeOK(w http.ResponseWriter) {
	_, _ = io.WriteString(w, "ok\n") // the client may have left
}

func (s *subjects) stack(name string) (*sluice.Stack, error) {
	if stack := stackNamed(s.stacks, name); stack != nil {
		return stack, nil
	}
	var names []string
	for _, stack := range s.stacks {
		names = append(names, stack.Resource().Name())
	}
	return nil, refuse(http.StatusNotFound, "no resource is named %.128q; the resources are: %s", name, strings.Join(names, ", "))
}

// onStack is answer for a path that names a resource.
func onStack[T any](h *Handler, serve func(*http.Request, *sluice.Stack) (T, error)) http.Handler {
	return answer(h, func(r *http.Request) (none T, _ error) {
		s, err := h.current.Load().stack(r.PathValue("name"))
		if err != nil {
			return none, err
		}
		return serve(r, s)
	})
}

func lacks(s *sluice.Stack, what string) error {
	return refuse(http.StatusConflict, "the resource %s has no %s", s.Resource().Name(), what)
}

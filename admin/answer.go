package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/sluice/sluice/middleware"
)

const maxBodyBytes = 8 << 20

// refusal is an error whose text is meant for the caller.
type refusal struct {
	status int
	detail string
}

func (r *refusal) Error() string { return r.detail }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

func writeError(w http.ResponseWriter, err error) {
	// Other errors come from Redis or a database, and may quote an address or a password.
	r := &refusal{http.StatusServiceUnavailable, "the request could not be carried out; the server's log has the cause"}
	errors.As(err, &r)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(r.status)
	_, _ = w.Write(middleware.Problem(r.status, r.detail)) // the client may have left
}

// answer adapts a function of the API to HTTP. Every change is logged.
func answer[T any](h *Handler, serve func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		value, err := serve(r)
		var body []byte
		if err == nil {
			body, err = json.Marshal(value)
		}
		if err != nil {
			if _, meant := errors.AsType[*refusal](err); !meant {
				h.logger.Error("sluice: an admin request failed", "method", r.Method, "path", r.URL.Path, "error", err)
			}
			writeError(w, err)
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			h.logger.Log(r.Context(), auditLevel(r), "sluice: admin change", "method", r.Method, "path", r.URL.Path, "peer", r.RemoteAddr)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(append(body, '\n')) // the client may have left
	}
}

// auditLevel keeps announces, which an app may send for each write, out of the usual log.
func auditLevel(r *http.Request) slog.Level {
	if strings.HasSuffix(r.Pattern, "/changed") {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is over %d MiB: send it in parts", maxBodyBytes>>20)
	} else if err != nil {
		return nil, refuse(http.StatusBadRequest, "the body was cut short")
	}
	return body, nil
}

// readJSON is strict, so that a misspelt field is not a change that silently does nothing.
func readJSON[T any](r *http.Request, example string) (value T, err error) {
	body, err := readBody(r)
	if err != nil {
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&value); err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		err = errors.New("more follows the first value")
	}
	if err != nil {
		return value, refuse(http.StatusBadRequest, "%.300v (the body is JSON such as %s)", err, example)
	}
	return value, nil
}

package admin

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"path"
	"strings"
)

//go:embed ui
var ui embed.FS

// signInPage stands alone, because every other file needs the token.
//
//go:embed signin.html
var signInPage string

const (
	basePolicy = "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	pagePolicy = basePolicy + "; script-src 'self'; style-src 'self'; img-src 'self'"
)

var signInPolicy = basePolicy + "; img-src data:; script-src " + inlineHash("script") + "; style-src " + inlineHash("style")

func inlineHash(tag string) string {
	// Browsers hash the text with its line ends made LF, whatever a checkout did to them.
	_, text, _ := strings.Cut(strings.ReplaceAll(signInPage, "\r\n", "\n"), "<"+tag+">")
	text, _, _ = strings.Cut(text, "</"+tag+">")
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// fileTypes is fixed because the mime package asks the system, which can be wrong about .js.
var fileTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
	"":      "text/plain; charset=utf-8",
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Path[1:]
	if name == "" {
		name = "ui/index.html"
	}
	content, err := ui.ReadFile(name)
	if err != nil {
		writeError(w, refuse(http.StatusNotFound, "no such file"))
		return
	}
	w.Header().Set("Content-Type", fileTypes[path.Ext(name)])
	_, _ = w.Write(content) // the client may have left
}

func serveSignIn(w http.ResponseWriter) {
	w.Header().Set("Content-Security-Policy", signInPolicy)
	w.Header().Set("Content-Type", fileTypes[".html"])
	w.WriteHeader(http.StatusUnauthorized)
	_, _ = io.WriteString(w, signInPage) // the client may have left
}

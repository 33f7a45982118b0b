package admin

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/address"
)

// CheckListen returns an error if a Handler with this token must not listen on addr, a host and
// port: with no token, only loopback will do.
func CheckListen(addr, token string) error {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return fmt.Errorf("admin: give a host and a port to listen on, such as 127.0.0.1:8081: %w", err)
	}
	if token == "" && !loopback(host) {
		return fmt.Errorf("admin: %s is open to other machines and no token is set: set one, or listen on 127.0.0.1", addr)
	}
	return checkToken(token)
}

func checkToken(token string) error {
	if token != strings.TrimSpace(token) || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("admin: Token must be printable ASCII with no space at either end: look for a stray newline")
	}
	return nil
}

func loopback(host string) bool {
	return strings.EqualFold(host, "localhost") || address.Parse(host).IsLoopback()
}

// access decides who may do what.
type access struct {
	hasToken bool
	digest   [sha256.Size]byte
	// pass is the cookie that lets a browser load the page's files, as it cannot send a header
	// for those. Browsers give a cookie to every port of a host, so it opens nothing else, and is
	// too slow a hash to try guesses of the token on.
	pass http.Cookie
}

func newAccess(token string) (access, error) {
	if err := checkToken(token); err != nil || token == "" {
		return access{}, err
	}
	key, err := pbkdf2.Key(sha256.New, token, []byte("sluice admin page"), 20_000, 20)
	if err != nil {
		return access{}, fmt.Errorf("admin: %w", err)
	}
	// The name differs by token, so that two listeners on one host do not sign each other out.
	// With no Path, the cookie's scope is the prefix under which the handler is mounted.
	pass := http.Cookie{Name: "sluice_" + hex.EncodeToString(key[:4]), Value: hex.EncodeToString(key[4:]), HttpOnly: true, SameSite: http.SameSiteStrictMode}
	return access{hasToken: true, digest: sha256.Sum256([]byte(token)), pass: pass}, nil
}

// bears compares digests, so that the time taken gives away neither the token nor its length.
func (a *access) bears(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	digest := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(digest[:], a.digest[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

func (a *access) hasPass(r *http.Request) bool {
	return slices.ContainsFunc(r.CookiesNamed(a.pass.Name), func(c *http.Cookie) bool {
		return subtle.ConstantTimeCompare([]byte(c.Value), []byte(a.pass.Value)) == 1
	})
}

// check returns the reason to refuse r, or nil.
func (a *access) check(r *http.Request) error {
	path, reads := r.URL.Path, r.Method == http.MethodGet || r.Method == http.MethodHead
	switch {
	case reads && (path == "/healthz" || path == "/readyz"):
		return nil
	case !a.hasToken:
		return checkTokenless(r, reads)
	case a.bears(r):
		return nil
	case a.hasPass(r) && (reads && (path == "/" || strings.HasPrefix(path, "/ui/")) || r.Method == http.MethodDelete && path == "/session"):
		return nil
	}
	return refuse(http.StatusUnauthorized, "send the admin token as Authorization: Bearer <token>")
}

// checkTokenless admits reads from this machine's own users, and not from a web page that one of
// them has open, nor through a proxy.
func checkTokenless(r *http.Request, reads bool) error {
	peer := address.Parse(r.RemoteAddr) // not valid on a Unix socket
	site := r.Header.Get("Sec-Fetch-Site")
	followedLink := r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
	origin := r.Header.Get("Origin")
	switch {
	case !reads:
		return refuse(http.StatusForbidden, "no admin token is set, so the API is read-only: set one to make changes")
	case peer.IsValid() && !peer.IsLoopback() || proxied(r):
		return refuse(http.StatusForbidden, "no admin token is set, so only this machine is served: set one")
	case !loopback((&url.URL{Host: r.Host}).Hostname()): // DNS rebinding
		return refuse(http.StatusForbidden, "no admin token is set, so the host in the URL must be localhost or a loopback address")
	case (site == "cross-site" || site == "same-site") && !followedLink,
		origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host:
		return refuse(http.StatusForbidden, "requests from other sites are refused")
	}
	return nil
}

var proxyHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip"}

// proxied reports whether r shows signs of a proxy. A bare proxy_pass in nginx adds no header and
// rewrites Host to the loopback address, so its HTTP/1.0 is the only sign.
func proxied(r *http.Request) bool {
	return !r.ProtoAtLeast(1, 1) || slices.ContainsFunc(proxyHeaders, func(name string) bool { return r.Header[name] != nil })
}

func (a *access) setPass(w http.ResponseWriter, r *http.Request) {
	pass := a.pass
	pass.Secure = r.TLS != nil
	if r.Method == http.MethodDelete {
		pass.Value, pass.MaxAge = "", -1
	}
	http.SetCookie(w, &pass)
	w.WriteHeader(http.StatusNoContent)
}

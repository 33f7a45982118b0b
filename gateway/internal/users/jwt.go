// Package users reads a request's user from a verified JSON Web Token.
package users

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"
)

const (
	maxToken   = 16 << 10
	minSecret  = 32 // RFC 7518, section 3.2
	leeway     = 30 * time.Second
	remembered = 50_000
	// A verdict is kept this long, which bounds how long a withdrawn key still counts.
	verifiedFor = time.Minute
	refusedFor  = 5 * time.Second
	fetchLimit  = 3 * time.Second
)

// Config says which tokens count. One of Secret and JWKS is required.
type Config struct {
	// Secret is a shared secret of 32 bytes or more, for HS256, HS384 and HS512.
	Secret string `key:"secret"`
	// JWKS is the URL of the keys that verify RSA, ECDSA and Ed25519 signatures.
	JWKS string `key:"jwks"`
	// Claim is the claim that names the user. Empty means "sub".
	Claim string `key:"claim"`
	// Issuer is the required iss claim. Empty means any.
	Issuer string `key:"issuer"`
	// Audience is the required aud claim. Empty means any.
	Audience string `key:"audience"`
	// Cookie is a cookie to read when there is no bearer token. Empty means none.
	Cookie string `key:"cookie"`
}

// Check reports what is wrong with c, without repeating a secret or making a network call.
func (c Config) Check() error {
	u, err := url.Parse(c.JWKS)
	switch {
	case (c.Secret == "") == (c.JWKS == ""):
		return errors.New("give one of secret and jwks")
	case c.Secret != "" && len(c.Secret) < minSecret:
		return fmt.Errorf("the secret can be guessed from any token: use %d bytes or more", minSecret)
	case c.JWKS != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		return errors.New("jwks must be a URL, such as https://login.example.com/.well-known/jwks.json")
	}
	return nil
}

// Verifier checks tokens. It remembers up to 50,000 verdicts, so that a flood with one token costs
// a hash a request and not a signature check.
type Verifier struct {
	cfg      Config
	parser   *jwt.Parser
	key      jwt.Keyfunc
	keys     keyfunc.Keyfunc // nil with a secret
	verdicts *otter.Cache[[sha256.Size]byte, verdict]
	client   *http.Client
	stop     context.CancelFunc
}

type verdict struct {
	user  string
	until time.Time
}

// New returns a verifier. It fetches the keys once; if that fails, it logs so and tries again when
// a token needs them.
func New(cfg Config, logger *slog.Logger) (*Verifier, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	v := &Verifier{cfg: cfg, stop: stop, client: &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment}}}
	methods := []string{"HS256", "HS384", "HS512"}
	v.key = func(*jwt.Token) (any, error) { return []byte(cfg.Secret), nil }
	if cfg.JWKS != "" {
		methods = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA", "Ed25519"}
		var err error
		if v.keys, err = keyfunc.NewDefaultOverrideCtx(ctx, []string{cfg.JWKS}, newFetchOptions(&http.Client{Transport: keyFilter{v.client.Transport, logger}}, logger)); err != nil {
			stop()
			return nil, errors.New("jwks is not a URL that can be fetched")
		}
		v.key = func(token *jwt.Token) (any, error) {
			if token.Method.Alg() == "Ed25519" {
				token.Header["alg"] = "EdDSA" // as keyFilter renames it in the keys
			}
			return v.keys.Keyfunc(token)
		}
	}
	options := []jwt.ParserOption{jwt.WithValidMethods(methods), jwt.WithLeeway(leeway), jwt.WithJSONNumber(), jwt.WithIssuer(cfg.Issuer)}
	if cfg.Audience != "" {
		options = append(options, jwt.WithAudience(cfg.Audience))
	}
	v.parser = jwt.NewParser(options...)
	v.verdicts = otter.Must(&otter.Options[[sha256.Size]byte, verdict]{MaximumSize: remembered})
	return v, nil
}

// newFetchOptions lets an unknown key ID cause one fetch a minute. A request waits for its turn only if
// that is within fetchLimit, so at most one waits at a time.
func newFetchOptions(client *http.Client, logger *slog.Logger) keyfunc.Override {
	return keyfunc.Override{
		Client:            client,
		HTTPTimeout:       fetchLimit,
		RateLimitWaitMax:  fetchLimit,
		RefreshInterval:   10 * time.Minute,
		RefreshUnknownKID: rate.NewLimiter(rate.Every(time.Minute), 1),
		RefreshErrorHandlerFunc: func(address string) func(context.Context, error) {
			return func(_ context.Context, err error) {
				if withURL, ok := errors.AsType[*url.Error](err); ok {
					err = withURL.Err
				}
				logger.Warn("sluice: the JWKS could not be fetched; tokens signed with keys not yet known count as anonymous",
					"error", strings.ReplaceAll(err.Error(), address, "the URL"))
			}
		},
	}
}

// Keys returns how many keys the JWKS has given, or 1 for a secret.
func (v *Verifier) Keys(ctx context.Context) int {
	if v.keys == nil {
		return 1
	}
	all, _ := v.keys.Storage().KeyReadAll(ctx) // read from memory
	return len(all)
}

// Close stops fetching keys.
func (v *Verifier) Close() {
	v.stop()
	v.client.CloseIdleConnections()
	v.verdicts.StopAllGoroutines()
}

// User returns the user of the request's token, or "" if it has none that verifies.
func (v *Verifier) User(request *http.Request) string {
	token := v.token(request)
	if token == "" || len(token) > maxToken {
		return ""
	}
	return v.userAt(token, time.Now())
}

func (v *Verifier) userAt(token string, now time.Time) string {
	sum := sha256.Sum256([]byte(token))
	known, ok := v.verdicts.GetIfPresent(sum)
	if !ok || !now.Before(known.until) {
		known = v.verify(token, now)
		v.verdicts.Set(sum, known)
	}
	return known.user
}

func (v *Verifier) token(r *http.Request) string {
	if values := r.Header["Authorization"]; len(values) > 0 {
		if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(token)
		}
	}
	if v.cfg.Cookie != "" {
		if cookie, err := r.Cookie(v.cfg.Cookie); err == nil {
			return cookie.Value
		}
	}
	return ""
}

func (v *Verifier) verify(token string, now time.Time) verdict {
	claims := make(jwt.MapClaims)
	if _, err := v.parser.ParseWithClaims(token, claims, v.key); err != nil {
		return verdict{until: now.Add(refusedFor)}
	}
	result := verdict{until: now.Add(verifiedFor)}
	if expiry, _ := claims.GetExpirationTime(); expiry != nil && expiry.Add(leeway).Before(result.until) {
		result.until = expiry.Add(leeway)
	}
	switch user := claims[cmp.Or(v.cfg.Claim, "sub")].(type) {
	case string:
		result.user = user
	case json.Number:
		result.user = user.String()
	}
	return result
}

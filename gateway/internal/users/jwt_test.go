package users

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const secret = "0123456789abcdef0123456789abcdef"

func verifier(t *testing.T, cfg Config) *Verifier {
	v, err := New(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(v.Close)
	return v
}

func sign(method jwt.SigningMethod, key any, kid string, claims jwt.MapClaims) string {
	token := jwt.NewWithClaims(method, claims)
	token.Header["kid"] = kid
	text, _ := token.SignedString(key)
	return text
}

func userOf(v *Verifier, header, value string) string {
	return v.User(&http.Request{Header: http.Header{header: {value}}})
}

func TestOnlyVerifiedTokensNameAUser(t *testing.T) {
	v := verifier(t, Config{Secret: secret, Claim: "uid", Audience: "shop", Cookie: "session"})
	with := func(key string, value any) string {
		claims := jwt.MapClaims{"uid": "ann", "aud": "shop"}
		claims[key] = value
		return sign(jwt.SigningMethodHS256, []byte(secret), "", claims)
	}
	for name, c := range map[string]struct{ token, want string }{
		"good":           {with("other", 1), "ann"},
		"a large number": {with("uid", int64(9007199254740993)), "9007199254740993"},
		"an object":      {with("uid", map[string]int{}), ""},
		"expired":        {with("exp", 1), ""},
		"other audience": {with("aud", "bank"), ""},
		"unsigned":       {sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, "", jwt.MapClaims{"uid": "ann", "aud": "shop"}), ""},
		"no token":       {"a.b.c", ""},
	} {
		if bearer, cookie := userOf(v, "Authorization", "bearer "+c.token), userOf(v, "Cookie", "session="+c.token); bearer != c.want || cookie != c.want {
			t.Errorf("%s: got %q and %q, want %q", name, bearer, cookie, c.want)
		}
	}
}

func TestVerdictEndsWithItsToken(t *testing.T) {
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	token := sign(jwt.SigningMethodHS256, []byte(secret), "", jwt.MapClaims{"sub": "ann", "exp": expiry.Unix()})
	if got := verifier(t, Config{Secret: secret}).verify(token, expiry); !got.until.Equal(expiry.Add(leeway)) {
		t.Errorf("kept until %v, though it expires at %v", got.until, expiry)
	}
}

func TestKeysFromAJWKS(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"k%d","x":%q}]}`, fetches.Add(1), base64.RawURLEncoding.EncodeToString(public))
	}))
	defer server.Close()
	v, claims := verifier(t, Config{JWKS: server.URL}), jwt.MapClaims{"sub": "ann"}
	for i, want := range []string{"ann", "ann", "", "", ""} { // k2 comes with the one fetch that an unknown key may cause
		if got := userOf(v, "Authorization", "Bearer "+sign(jwt.SigningMethodEdDSA, private, fmt.Sprint("k", i+1), claims)); got != want {
			t.Errorf("key k%d: got %q, want %q", i+1, got, want)
		}
	}
	if fetches.Load() != 2 {
		t.Errorf("%d fetches, want 2", fetches.Load())
	}
}

func TestUnusableKeysAreSkippedAndEd25519IsAccepted(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"keys":[{"kty":"RSA","kid":"no-modulus"}, {"kty":"EC","crv":"P-256","x":"!","y":"!"}, {"kty":7}, null,
			{"kty":"OKP","crv":"Ed25519","kid":"encryption","use":"enc","x":%[1]q},
			{"kty":"OKP","crv":"Ed25519","kid":"old","alg":"EdDSA","x":%[1]q},
			{"kty":"OKP","crv":"Ed25519","kid":"new","alg":"Ed25519","x":%[1]q}]}`, base64.RawURLEncoding.EncodeToString(public))
	}))
	defer server.Close()
	v := verifier(t, Config{JWKS: server.URL})
	for _, algorithm := range []string{"EdDSA", "Ed25519"} {
		for kid, expected := range map[string]string{"old": "ann", "new": "ann", "encryption": ""} {
			token := sign(jwt.GetSigningMethod(algorithm), private, kid, jwt.MapClaims{"sub": "ann"})
			if user := userOf(v, "Authorization", "Bearer "+token); user != expected {
				t.Errorf("alg %s, kid %s: got %q, expected %q", algorithm, kid, user, expected)
			}
		}
	}
}

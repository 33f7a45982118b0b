package users

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
)

const maxKeySetSize = 4 << 20

// RFC 9864 gives EdDSA with the curve Ed25519 a name of its own, which the libraries do not know.
func init() {
	jwt.RegisterSigningMethod("Ed25519", func() jwt.SigningMethod { return ed25519Method{jwt.SigningMethodEdDSA} })
}

type ed25519Method struct{ jwt.SigningMethod }

func (ed25519Method) Alg() string { return "Ed25519" }

// keyFilter is a transport that removes from a JWK Set the keys that cannot verify a signature. RFC 7517,
// section 5, says to ignore them, but jwkset refuses the whole set for one invalid key.
type keyFilter struct {
	next   http.RoundTripper
	logger *slog.Logger
}

func (f keyFilter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	var received struct{ Keys []json.RawMessage }
	err = json.NewDecoder(io.LimitReader(response.Body, maxKeySetSize)).Decode(&received)
	_ = response.Body.Close()
	if err != nil {
		return nil, fmt.Errorf("response is not a JWK Set of at most 4 MiB: %w", err)
	}
	var usable jwkset.JWKSMarshal
	for _, text := range received.Keys {
		var key jwkset.JWKMarshal
		err := json.Unmarshal(text, &key)
		if key.ALG == "Ed25519" {
			key.ALG = jwkset.AlgEdDSA
		}
		if err == nil {
			_, err = jwkset.NewJWKFromMarshal(key, jwkset.JWKMarshalOptions{Private: true}, jwkset.JWKValidateOptions{})
		}
		switch {
		case key.USE == jwkset.UseEnc:
		case err != nil:
			f.logger.Warn("sluice: a key in the JWKS is unusable and is skipped", "kid", key.KID, "error", err)
		default:
			usable.Keys = append(usable.Keys, key)
		}
	}
	body, err := json.Marshal(usable)
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, err
}

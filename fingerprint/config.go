package fingerprint

import (
	"cmp"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// Config says when requests are identical and how many of them to allow. The zero Config allows
// 10 in 5 minutes.
type Config struct {
	// Resource says which requests Handler counts and who the client is, and brings Redis.
	// Nil means every request, counted in memory by the socket's peer.
	Resource *middleware.Resource
	// Max is how many identical requests pass in one Window. Zero means 10.
	Max int `key:"max"`
	// Window is the length of the fixed periods in which requests are counted. Zero means 5m.
	Window time.Duration `key:"window"`
	// Parts are what two requests must share to be identical, of client, id, method, path, query,
	// headers and body. Zero means all.
	Parts Parts `key:"parts" flags:"client id method path query headers body"`
	// Headers names the headers of that part. Empty means Authorization, Cookie, Range and User-Agent,
	// which tell apart people behind one address and pieces of one download.
	Headers []string `key:"headers"`
	// Exact counts every request in Redis, which then holds every fingerprint of a window.
	// False means that an instance holds back up to max(1, Max/10) counts.
	Exact bool `key:"exact"`
	// MaxKeys bounds the fingerprints in memory, and about as many a window are added to Redis.
	// Zero means 131,072.
	MaxKeys int `key:"max_keys"`
	// Shadow counts what would be stopped and stops nothing.
	Shadow bool `key:"shadow"`
}

const (
	maxCount  = 1_000_000_000
	maxKeys   = 1 << 26
	maxWindow = 7 * 24 * time.Hour
)

func (c Config) withDefaults() (Config, error) {
	c.Max, c.Window = cmp.Or(c.Max, 10), cmp.Or(c.Window, 5*time.Minute)
	c.Parts, c.MaxKeys = cmp.Or(c.Parts, AllParts), cmp.Or(c.MaxKeys, 1<<17)
	switch err := cmp.Or(
		setting.CheckRange("Max", c.Max, 1, maxCount),
		setting.CheckRange("Window", c.Window, 10*time.Millisecond, maxWindow),
		setting.CheckRange("MaxKeys", c.MaxKeys, 1, maxKeys)); {
	case err != nil:
		return c, err
	case c.Parts&^AllParts != 0:
		return c, setting.Errorf("Parts", "%d is invalid; combine the package's constants, as in fingerprint.Client|fingerprint.ID", c.Parts)
	case c.Parts&Headers == 0 && len(c.Headers) > 0:
		return c, setting.Errorf("Headers", "they are not used; add the headers part to %s", setting.Field("Parts"))
	}
	names := c.Headers
	if len(names) == 0 && c.Parts&Headers != 0 {
		names = []string{"Authorization", "Cookie", "Range", "User-Agent"}
	}
	c.Headers = nil
	for _, name := range names {
		if !httpguts.ValidHeaderFieldName(name) {
			return c, setting.Errorf("Headers", "%q is not a header name; use one such as X-API-Key", name)
		}
		c.Headers = append(c.Headers, http.CanonicalHeaderKey(name))
	}
	return c, nil
}

package middleware

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/setting"
)

// CORS says which web origins may read Sluice's rejections. It does not affect the app's own responses.
type CORS struct {
	// Origins lists origins such as "https://app.example", or holds "*" for all.
	Origins []string `key:"origins"`
	// Credentials also lets those origins read the rejections of requests that carry cookies.
	Credentials bool `key:"credentials"`
}

// grant is the CORS headers that let one web origin read a response.
type grant struct {
	origin                                       string
	allowOrigin, allowCredentials, exposeHeaders []string
}

// corsPolicy holds the grant of each origin in Config.CORS. It is nil if they are to be learned.
type corsPolicy map[string]*grant

var exposedHeaders = []string{"Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset"}

func parseCORS(cfg CORS) (corsPolicy, error) {
	if len(cfg.Origins) == 0 && !cfg.Credentials {
		return nil, nil
	}
	if cfg.Credentials && (len(cfg.Origins) == 0 || slices.Contains(cfg.Origins, "*")) {
		return nil, setting.Errorf("CORS.Credentials", `it needs each origin listed by name; browsers refuse credentials with "*"`)
	}
	policy := make(corsPolicy)
	for i, text := range cfg.Origins {
		origin := strings.ToLower(strings.TrimSuffix(text, "/"))
		if u, err := url.Parse(origin); origin != "*" && (err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(origin, "*")) {
			return nil, setting.Errorf(fmt.Sprintf("CORS.Origins[%d]", i), `%q is invalid; give a scheme and a host with no path, such as "https://app.example", or "*" alone`, text)
		} else if err == nil && (u.Scheme == "https" && u.Port() == "443" || u.Scheme == "http" && u.Port() == "80") {
			origin = strings.TrimSuffix(origin, ":"+u.Port()) // as a browser writes it
		}
		policy[origin] = &grant{origin: origin, allowOrigin: []string{origin}, exposeHeaders: exposedHeaders}
		if cfg.Credentials {
			policy[origin].allowCredentials = []string{"true"}
		}
	}
	return policy, nil
}

const (
	maxOriginLen  = 300
	maxExposedLen = 2048
)

// grantTable remembers what the app last granted each web origin. An entry can be displaced by that of
// another origin, and returns with the app's next response.
type grantTable [512]atomic.Pointer[grant]

var grantSeed = maphash.MakeSeed()

func (t *grantTable) findSlot(origin string) *atomic.Pointer[grant] {
	return &t[maphash.String(grantSeed, origin)%uint64(len(t))]
}

func (v *Visit) getWebOrigin() string {
	if values := v.Request().Header.Values("Origin"); len(values) == 1 && len(values[0]) <= maxOriginLen {
		return values[0]
	}
	return ""
}

// recordGrant remembers the CORS headers of the app's response, for each resource of the request.
func (v *Visit) recordGrant() {
	origin := v.getWebOrigin()
	if origin == "" {
		return
	}
	header := v.Response().Header()
	allowOrigin, allowCredentials := header.Get("Access-Control-Allow-Origin"), header.Get("Access-Control-Allow-Credentials") == "true"
	exposed := strings.Join(header["Access-Control-Expose-Headers"], ", ")
	isGranted := (allowOrigin == origin || allowOrigin == "*") && len(exposed) <= maxExposedLen
	for visit := v; visit != nil; visit = visit.outer {
		slot := visit.res.grants.findSlot(origin)
		known := slot.Load()
		isKnown := known != nil && known.origin == origin
		switch {
		case !isGranted && isKnown && v.Status() < http.StatusBadRequest: // error pages often lack the headers
			slot.CompareAndSwap(known, nil)
		case !isGranted, isKnown && v.Request().IsPreflight(): // a preflight exposes no headers
		case !isKnown || known.allowOrigin[0] != allowOrigin || (known.allowCredentials != nil) != allowCredentials || strings.Join(known.exposeHeaders, "") != exposed:
			learned := &grant{origin: strings.Clone(origin), allowOrigin: []string{strings.Clone(allowOrigin)}}
			if allowCredentials {
				learned.allowCredentials = []string{"true"}
			}
			if exposed != "" {
				learned.exposeHeaders = []string{strings.Clone(exposed)}
			}
			slot.Store(learned)
		}
	}
}

// AllowCrossOrigin adds the CORS headers that let a browser read a response which the app did not write.
// Reject calls it. Headers that earlier middleware has set stay as they are.
func (v *Visit) AllowCrossOrigin() {
	origin, header := v.getWebOrigin(), v.Response().Header()
	if origin == "" || header["Access-Control-Allow-Origin"] != nil {
		return
	}
	g := cmp.Or(v.res.cors[origin], v.res.cors["*"])
	if learned := v.res.grants.findSlot(origin).Load(); v.res.cors == nil && learned != nil && learned.origin == origin {
		g = learned
	}
	if g == nil {
		return
	}
	header["Access-Control-Allow-Origin"], header["Vary"] = g.allowOrigin, append(slices.Clip(header["Vary"]), "Origin")
	if g.allowCredentials != nil {
		header["Access-Control-Allow-Credentials"] = g.allowCredentials
	}
	if g.exposeHeaders != nil {
		header["Access-Control-Expose-Headers"] = g.exposeHeaders
	}
}

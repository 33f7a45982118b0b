package accesslog

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Short words must stand alone in a name: "key" is in "keyword", and "auth" in "author".
var credential = regexp.MustCompile(`(?i)token|secret|passw|credential|signature|session|assertion|api.?key|access.?key|authoriz|verifier|` +
	`(^|[^a-z])(key|auth|sig|pass|pwd|code|jwt|otp|sid|hmac|ticket|bearer)($|[^a-z])`)

// Parameters names the query parameters whose values are always, or never, logged. The rest are
// logged unless they look like credentials.
type Parameters struct{ Keep, Hide []string }

func (p Parameters) hide(target string) string {
	path, query, ok := strings.Cut(target, "?")
	if !ok {
		return target
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		spelt, value, _ := strings.Cut(pair, "=")
		name, _ := url.QueryUnescape(spelt)
		// Every JWT starts with "eyJ", which is `{"` in base 64.
		if value != "" && (name == "" || !slices.Contains(p.Keep, name)) &&
			(slices.Contains(p.Hide, name) || credential.MatchString(name) || strings.HasPrefix(value, "eyJ")) {
			pairs[i] = spelt + "=REDACTED"
		}
	}
	return path + "?" + strings.Join(pairs, "&")
}

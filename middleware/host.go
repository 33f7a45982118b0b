package middleware

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/setting"
)

// anyHost is the only host of a resource whose Config.Hosts is empty.
const anyHost = ""

// maxHostLen is the length of the longest DNS name.
const maxHostLen = 253

var hostSyntax = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$|^\[[0-9a-f:.]+\]$`)

func parseHosts(given []string) (hosts []string, err error) {
	if len(given) == 0 {
		return []string{anyHost}, nil
	}
	for i, host := range given {
		if hosts = append(hosts, strings.ToLower(strings.TrimSuffix(host, "."))); !hostSyntax.MatchString(hosts[i]) {
			return nil, setting.Errorf(fmt.Sprintf("Hosts[%d]", i), `%q is invalid; give a name with no scheme, port or path, such as "api.example.com" or "*.example.com"`, host)
		}
	}
	return hosts, nil
}

// normalizeHost returns the name in a Host header, without its port or final dot.
func normalizeHost(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// rankHost orders hosts from the most general to the most specific.
func rankHost(host string) int {
	if host != anyHost && host[0] != '*' {
		return math.MaxInt
	}
	return len(host)
}

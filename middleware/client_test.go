package middleware_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestClientAddress(t *testing.T) {
	const xff = "X-Forwarded-For"
	for _, c := range []struct {
		peer, header string
		values       []string
		want         string
	}{
		{"198.51.100.1:9", xff, []string{"203.0.113.5"}, "198.51.100.1"},
		{"10.0.0.1:9", xff, nil, "10.0.0.1"},
		{"10.0.0.1:9", xff, []string{"192.0.2.66, 203.0.113.5, 10.0.0.2"}, "203.0.113.5"},
		{"10.0.0.1:9", xff, []string{"192.0.2.66", "203.0.113.5:443"}, "203.0.113.5"},
		{"10.0.0.1:9", xff, []string{"203.0.113.5", "10.0.0.2"}, "203.0.113.5"},
		{"10.0.0.1:9", xff, []string{"192.0.2.66, unknown"}, "10.0.0.1"},
		{"[::ffff:10.0.0.1]:9", xff, []string{"::ffff:203.0.113.5"}, "203.0.113.5"},
		{"[2001:db8:1:2:3:4:5:6]:9", xff, nil, "2001:db8:1:2::"},
		{"[fe80::1%eth0]:9", xff, nil, "fe80::"},
		{"@", xff, []string{"203.0.113.5"}, "203.0.113.5"},
		{"10.0.0.1:9", "Forwarded", []string{`for=192.0.2.66, proto=https;For="[2001:db8::7]:80"`}, "2001:db8::"},
		{"10.0.0.1:9", "x-real-ip", []string{"203.0.113.5"}, "203.0.113.5"},
	} {
		var got string
		res := resource(t, middleware.Config{TrustedProxies: []string{"10.0.0.0/8", "unix"}, ForwardedHeader: c.header})
		headers := []string{"peer", c.peer}
		for _, value := range c.values {
			headers = append(headers, c.header, value)
		}
		testenv.Get(engine(res.Handler(peek(func(v *middleware.Visit) { got = v.Client().String() }))), "/shops", headers...)
		if got != c.want {
			t.Errorf("%s with %q: %s, want %s", c.peer, c.values, got, c.want)
		}
	}
}

func TestUndeclaredProxyIsIgnoredAndLoggedOnce(t *testing.T) {
	var logged bytes.Buffer
	res := resource(t, middleware.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	r := engine(res.Handler(peek(func(v *middleware.Visit) {
		if got := v.Client().String(); got != "10.0.0.1" {
			t.Errorf("client is %s", got)
		}
	})))
	for range 100 {
		testenv.Get(r, "/shops", "peer", "10.0.0.1:9", "X-Forwarded-For", "203.0.113.5")
	}
	if strings.Count(logged.String(), "TrustedProxies") != 1 {
		t.Errorf("logged %q", &logged)
	}
}

func TestUserHeaderCountsOnlyFromAProxy(t *testing.T) {
	var got string
	res := resource(t, middleware.Config{TrustedProxies: []string{"10.0.0.1"}, UserHeader: "x-user"})
	r := engine(res.Handler(peek(func(v *middleware.Visit) { got = v.User() })))
	for peer, want := range map[string]string{"10.0.0.1:9": "u2", "10.0.0.2:9": ""} {
		if testenv.Get(r, "/shops", "peer", peer, "X-User", "u1", "X-User", "u2"); got != want {
			t.Errorf("from %s the user is %q", peer, got)
		}
	}
}

package config

import (
	_ "embed" // for Starter
	"time"

	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/gateway/internal/users"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/shed"
)

// Starter is a commented config to begin with.
//
//go:embed starter.yaml
var Starter string

//go:generate go run ./internal/generate ../../docs

// File is a whole config. The struct tags that declare its keys are described in package
// internal/setting. "go generate" writes the JSON Schema and the reference from them.
type File struct {
	Listen   string `key:"listen" doc:"Where to serve: host:port or unix:path. Default 127.0.0.1:8080."`
	Upstream URLs   `key:"upstream" doc:"The API, as an http://, https://, h2c:// or unix:// URL, or a list of interchangeable servers. Required without forward_auth."`

	ForwardAuth ForwardAuth `key:"forward_auth" doc:"A listener that only decides, for nginx, Traefik or Caddy."`

	Redis    string `key:"redis" doc:"URL of the Redis that a fleet shares. Default: none, for one instance."`
	StateDir string `key:"state_dir" doc:"Directory for written IDs that a file or URL does not list yet. Default without Redis: sluice-state beside this file."`

	// Environment holds the keys, such as trusted_proxies, that apply to every resource.
	middleware.Environment `key:",inline"`

	Shadow    bool   `key:"shadow" doc:"Count what every layer would stop, and stop nothing."`
	AccessLog string `key:"access_log" doc:"A file, stdout or stderr, for one JSON line a request. Default: none."`

	Admin  Admin  `key:"admin" doc:"The dashboard, health checks, metrics and admin API."`
	TLS    TLS    `key:"tls" doc:"Serve HTTPS."`
	Server Server `key:"server" doc:"Limits on clients."`
	Proxy  Proxy  `key:"proxy" doc:"Connections to the upstreams."`
	User   User   `key:"user" doc:"Who a request's user is, for per-user limits and rules."`

	Limit *ratelimit.Config `key:"limit" doc:"Rate limits for all other paths, and for each resource that has no limit key."`
	Shed  *shed.Config      `key:"shed" doc:"A cap on requests in flight for all other paths."`

	Rules       []JSON     `key:"rules" doc:"Rules that hold on this instance, beside those made through the admin API."`
	RulesShadow bool       `key:"rules_shadow" doc:"Count what rules would stop, and stop nothing."`
	Resources   []Resource `key:"resources" doc:"The kinds of thing that the API serves by ID."`

	// Path is empty for a config that was not read from a file.
	Path string
	// Text is the file as it was read.
	Text []byte

	lines    map[string]int  // of each key that is written
	zeroKeys map[string]bool // those that are written as 0 or false
}

// URLs is a list that may also be written as one value.
type URLs []string

// DefaultAdmin is where the admin API listens unless told otherwise.
const DefaultAdmin = "127.0.0.1:8081"

// Admin is the admin section.
type Admin struct {
	Listen string `key:"listen" doc:"host:port, or off. Default 127.0.0.1:8081."`
	Token  string `key:"token" doc:"Bearer token for all but the health checks. Default: none, so the listener is read-only on loopback, and serves only the health checks elsewhere."`
}

// ForwardAuth is the forward_auth section.
type ForwardAuth struct {
	Listen string `key:"listen" required:"yes" doc:"Where trusted_proxies send their forward-auth requests: host:port or unix:path."`
}

// TLS is the tls section.
type TLS struct {
	CertFile string `key:"cert_file" doc:"PEM certificate chain. Reloaded when it changes."`
	KeyFile  string `key:"key_file" doc:"PEM private key."`
}

// Server is the server section.
type Server struct {
	HeaderTimeout   time.Duration `key:"header_timeout" doc:"Time to send a request's header. Default 10s."`
	StallTimeout    time.Duration `key:"stall_timeout" doc:"Longest pause of a client that is sending or taking a body. Default 1m."`
	IdleTimeout     time.Duration `key:"idle_timeout" doc:"How long an unused connection stays open. Default 11m, above that of common load balancers."`
	MaxHeaderSize   int           `key:"max_header_size" unit:"bytes" doc:"Largest request line and header. Default 64KiB."`
	ProxyProtocol   bool          `key:"proxy_protocol" doc:"Require a PROXY protocol header, version 1 or 2, from trusted_proxies, and take the client's address from it."`
	ShutdownDelay   time.Duration `key:"shutdown_delay" zero:"allowed" doc:"How long to keep serving after SIGTERM while /readyz fails. Default 0."`
	ShutdownTimeout time.Duration `key:"shutdown_timeout" doc:"How long requests then have to finish. Default 20s."`
}

// Proxy is the proxy section.
type Proxy struct {
	upstream.Config `key:",inline"`
	CAFile          string `key:"ca_file" doc:"PEM certificates to trust for https. Default: the system's."`
}

// User is the user section.
type User struct {
	Header string        `key:"header" doc:"A header in which a trusted proxy names the user."`
	JWT    *users.Config `key:"jwt" doc:"Read the user from a verified bearer token."`
}

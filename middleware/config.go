package middleware

import (
	"log/slog"
	"net/http"
	"regexp"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/setting"
)

// Config describes a resource: which requests belong to it, and what its layers share.
type Config struct {
	// Route is the route of one item, ending in its ID, such as "/shops/:id". The resource also
	// covers the routes below it, its collection and its static siblings.
	//
	// Empty means every request, with no ID.
	Route string `key:"route" required:"yes"`
	// Aliases are further routes of the same items, such as "/v2/shops/:id". All routes share one
	// filter and one invalidation.
	Aliases []string `key:"aliases"`
	// Hosts limits the resource to requests for these hosts, such as "api.example.com" or
	// "*.example.com", on any port. Empty means every host.
	Hosts []string `key:"hosts"`
	// KeyParams names the route's parameters that identify an item together with its ID, such as "org"
	// in "/orgs/:org/tickets/:id". IDs are then written as "acme/7". Empty means the ID alone.
	KeyParams []string
	// Query names the query parameter that holds the ID. Route is then the path alone.
	// Empty means the ID is in the path.
	Query string `key:"query"`
	// Except lists the segments at the ID's position that are not IDs, such as "search".
	//
	// The fixed routes of gin and of an http.ServeMux need not be listed.
	Except []string `key:"except"`
	// MatchPath compares Route with the request's cleaned path, and never consults the app's router.
	// It is for catch-all handlers, such as a proxy.
	MatchPath bool
	// Fallback limits a resource with no Route to the requests that belong to no other resource of
	// its App.
	Fallback bool
	// ID says what a valid ID is. Zero means a positive integer.
	ID IDRule `key:"id"`
	// Name labels the resource in telemetry, the admin API and Redis. Instances that use the same name
	// and key prefix form a fleet. Empty means the first host and the route's fixed segments, joined with dots.
	Name string `key:"name"`

	Environment
}

// Environment holds the settings that are usually the same for all resources of an app.
type Environment struct {
	// TrustedProxies lists the addresses and ranges whose forwarded headers count; "unix" stands
	// for peers on a Unix socket. Empty means the client is always the socket's peer.
	TrustedProxies []string `key:"trusted_proxies"`
	// ForwardedHeader is where a trusted proxy puts the client's address.
	// Empty means X-Forwarded-For.
	ForwardedHeader string `key:"forwarded_header"`
	// User returns the authenticated user, or "" for an anonymous request. HTTPUser does the same
	// under net/http, and under gin if User is nil. With both nil, UserHeader is read.
	User     func(*gin.Context) string
	HTTPUser func(*http.Request) string
	// UserHeader names a header in which a trusted proxy gives the user. Empty means none.
	UserHeader string `from:"user.header"`

	// Redis is shared by the fleet. Nil means one process, with everything in memory.
	Redis redis.UniversalClient
	// Prefix starts every Redis key, to keep apps apart. Empty means "sluice".
	Prefix string `key:"prefix"`
	// RedisBudget is the longest that one read waits on Redis, over all layers. Zero means 50ms.
	RedisBudget time.Duration `key:"redis_budget"`

	// Explain adds the response header Sluice-Layer, naming where the request ended.
	Explain bool `key:"explain"`
	// Reject writes the status and body of a rejection; Retry-After and Cache-Control are already
	// set. HTTPReject does the same under net/http, and under gin if Reject is nil. Nil, or a call
	// that writes nothing, means an RFC 9457 problem document.
	Reject     func(*gin.Context, Rejection)
	HTTPReject func(http.ResponseWriter, *http.Request, Rejection)

	// CORS says which origins may read rejections. Zero means those that the app last allowed.
	CORS CORS `key:"cors"`

	// Logger is nil for slog.Default().
	Logger *slog.Logger
	// TracerProvider is nil for the global one.
	TracerProvider trace.TracerProvider
	// MeterProvider is nil for the global one.
	MeterProvider metric.MeterProvider
}

// Names go into Redis keys, hash tags and URLs as they are.
var (
	validName   = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
	validPrefix = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,128}$`)
)

func (cfg *Config) check() error {
	switch {
	case !validName.MatchString(cfg.Name):
		return setting.Errorf("Name", "%q is invalid; use 1 to 128 letters, digits, dots, dashes and underscores", cfg.Name)
	case !validPrefix.MatchString(cfg.Prefix):
		return setting.Errorf("Prefix", "%q is invalid; use 1 to 128 letters, digits, dots, colons, dashes and underscores", cfg.Prefix)
	}
	switch client := cfg.Redis.(type) {
	case *redis.Ring:
		return setting.Errorf("Redis", "a Ring moves keys between servers unnoticed; use a single server, Sentinel or Cluster")
	case *redis.Client:
		if client == nil {
			return setting.Errorf("Redis", "it is a nil *redis.Client; leave the field unset to run without Redis")
		}
	}
	return setting.CheckMinimum("RedisBudget", cfg.RedisBudget, time.Millisecond)
}

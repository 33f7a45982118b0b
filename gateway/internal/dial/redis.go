// Package dial turns the URLs of a config into clients. Its errors never repeat a URL, which may
// hold a password.
package dial

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Redis returns a client for redis://, rediss:// or unix://. "+cluster" or "+sentinel" after the
// scheme selects that topology. A relative certificate path starts at dir. It makes no network call.
func Redis(address, dir string) (redis.UniversalClient, error) {
	u, err := url.Parse(address)
	// A bare "/", "?" or "#" in a password pushes the rest of it, and the "@", out of the authority.
	if err != nil || u.Opaque != "" || u.Scheme == "" || u.Fragment != "" || u.User == nil && strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, errors.New("write a URL such as redis://:password@127.0.0.1:6379/0, with special characters in the password percent-encoded")
	}
	scheme, topology, _ := strings.Cut(u.Scheme, "+")
	u.Scheme = scheme
	files, err := extractTLSFiles(u, dir)
	if err != nil {
		return nil, err
	}
	switch named := u.Query().Has("master_name"); {
	case scheme != "redis" && scheme != "rediss" && scheme != "unix":
	case topology == "sentinel" && !named:
		return nil, errors.New("name the primary, as in redis+sentinel://10.0.0.1:26379/0?master_name=mymaster&addr=10.0.0.2:26379")
	case topology == "sentinel", topology == "" && named:
		options, err := redis.ParseFailoverURL(u.String())
		if err != nil {
			return nil, err
		}
		if options.ReplicaOnly || options.RouteByLatency || options.RouteRandomly {
			return nil, errReplicas
		}
		return newFailoverClient(options, files), nil
	case topology == "cluster", topology == "" && u.Query().Has("addr"):
		options, err := redis.ParseClusterURL(u.String())
		if err != nil {
			return nil, err
		}
		if options.ReadOnly || options.RouteByLatency || options.RouteRandomly {
			return nil, errReplicas
		}
		options.Dialer = files.newDialer(options.TLSConfig, options.DialTimeout)
		return redis.NewClusterClient(options), nil
	case topology == "":
		options, err := redis.ParseURL(u.String())
		if err != nil {
			return nil, err
		}
		options.Dialer = files.newDialer(options.TLSConfig, options.DialTimeout)
		return redis.NewClient(options), nil
	}
	return nil, errors.New("the scheme is unknown: use redis://, rediss:// (TLS), redis+sentinel://, redis+cluster:// or unix://")
}

// newFailoverClient returns a client that leaves an unresponsive sentinel for another. go-redis does that
// only if its query fails before the dial that sent it times out, and by default it never does.
func newFailoverClient(o *redis.FailoverOptions, files tlsFiles) *redis.Client {
	o.ReadTimeout, o.MaxRetries, o.DialerRetries = cmp.Or(o.ReadTimeout, time.Second), cmp.Or(o.MaxRetries, -1), cmp.Or(o.DialerRetries, 1)
	o.Dialer = files.newDialer(o.TLSConfig, cmp.Or(o.DialTimeout, time.Second))
	o.DialTimeout = 5 * max(o.DialTimeout, o.ReadTimeout, time.Second)
	return redis.NewFailoverClient(o)
}

var errReplicas = errors.New("a replica may give back what a write has dropped: remove replica_only, read_only and route_* from the URL")

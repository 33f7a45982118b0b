package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// transport holds the connections to one server.
type transport interface {
	// roundTrip sends request, with target and host in place of its own.
	roundTrip(ctx context.Context, request *Request, target, host string) (Response, error)
	close()
}

// server is one URL of a Pool.
type server struct {
	url                    string
	scheme, host, basePath string
	sendsOwnHost           bool
	transport              transport

	inFlightCount atomic.Int64
	health
}

// newServer opens no connection. Its errors do not repeat rawURL, which may hold a password.
func newServer(rawURL string, cfg Config) (*server, error) {
	parsed, err := url.Parse(rawURL)
	switch {
	case err != nil, parsed.Opaque != "", parsed.Scheme == "", parsed.Scheme != "unix" && parsed.Hostname() == "":
		return nil, errors.New("write a URL with its scheme, such as http://127.0.0.1:9000")
	case parsed.User != nil, parsed.RawQuery != "", parsed.Fragment != "":
		return nil, errors.New("remove the user, password, query or fragment: each request brings its own")
	}
	s := &server{
		url: rawURL, scheme: parsed.Scheme, host: parsed.Host, basePath: strings.TrimRight(parsed.EscapedPath(), "/"),
		sendsOwnHost: cfg.Host == "upstream" || cfg.Host == "" && parsed.Scheme == "https",
	}
	network, address := "tcp", net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "80"))
	switch s.scheme {
	case "http", "h2c":
	case "https":
		address = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "443"))
	case "unix":
		if parsed.Host != "" || parsed.Path == "" {
			return nil, errors.New("write a socket's absolute path, such as unix:///run/app.sock")
		}
		network, address, s.host, s.basePath = "unix", parsed.Path, "localhost", ""
	default:
		return nil, fmt.Errorf("the scheme %q is unknown: use http, https, h2c or unix", s.scheme)
	}
	dialer := &net.Dialer{Timeout: cfg.ConnectTimeout}
	dial := func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, network, address) }
	if s.scheme == "https" || s.scheme == "h2c" || !canProbeSockets {
		s.transport, err = newStandardTransport(s, dial, cfg)
		return s, err
	}
	s.transport = &plainTransport{dial: dial, timeout: cfg.Timeout, maxIdleCount: cfg.MaxIdle}
	return s, nil
}

const idleConnTimeout = 90 * time.Second

func (s *server) roundTrip(ctx context.Context, request *Request) (Response, error) {
	target, host := request.Target, request.Host
	if target != "*" {
		target = s.basePath + target
	}
	if s.sendsOwnHost || host == "" {
		host = s.host
	}
	s.inFlightCount.Add(1)
	response, err := s.transport.roundTrip(ctx, request, target, host)
	if err != nil {
		s.inFlightCount.Add(-1)
	}
	response.server = s
	return response, err
}

// MapLocation returns location as the client must request it. A reference into the server's base
// path loses that path, which the gateway would otherwise add a second time. clientHost is the
// request's Host.
func (r *Response) MapLocation(location, clientHost string) string {
	s := r.server
	if s.basePath == "" {
		return location
	}
	parsed, err := url.Parse(location)
	if err != nil {
		return location
	}
	origin := ""
	switch {
	case parsed.Scheme == "" && parsed.Host == "":
	case strings.EqualFold(parsed.Host, clientHost):
		origin = (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host}).String()
	case !strings.EqualFold(parsed.Host, s.host):
		return location
	}
	parsed.Scheme, parsed.User, parsed.Host = "", nil, ""
	rest, isWithin := strings.CutPrefix(parsed.String(), s.basePath)
	if rest == "" || rest[0] == '?' || rest[0] == '#' {
		rest = "/" + rest
	}
	// A browser would read "//example.com" as another host.
	if !isWithin || rest[0] != '/' || strings.HasPrefix(rest, "//") || strings.HasPrefix(rest, `/\`) {
		return location
	}
	return origin + rest
}

package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/headerval"
)

// Config holds the settings that the servers of a Pool share. It is comparable.
type Config struct {
	// Timeout bounds the wait for a response's header, and each pause in its body. Zero means 1m.
	Timeout time.Duration `key:"timeout"`
	// ConnectTimeout is the time allowed to connect. Zero means 5s.
	ConnectTimeout time.Duration `key:"connect_timeout"`
	// MaxIdle is how many unused connections are kept for each server. Zero means 1024.
	MaxIdle int `key:"max_idle"`
	// Host is "client" or "upstream": whose host name the request carries. Empty means the
	// upstream's for https, where it must match the certificate, and otherwise the client's.
	Host string `key:"host" enum:"client upstream"`
	// HealthPath is a path, below the base path, to GET from each server. A status from 400 up, or no
	// response, twice in a row makes the server unhealthy. Empty means no health checks.
	HealthPath string `key:"health_path"`
	// HealthInterval is the time between health checks, and their timeout. Zero means 5s.
	HealthInterval time.Duration `key:"health_interval"`
	// CA holds the PEM certificates to trust. Empty means the system's.
	CA string
}

// Pool is a set of interchangeable servers.
type Pool struct {
	cfg       Config
	logger    *slog.Logger
	servers   []*server
	nextIndex atomic.Uint32 // where the search for the least-loaded server starts

	startOnce   sync.Once
	stopChecks  context.CancelFunc // nil until the checks start
	checkerWait sync.WaitGroup
}

// NewPool checks its arguments and opens no connection. Each URL has the scheme http, https, h2c or unix.
func NewPool(urls []string, cfg Config, logger *slog.Logger) (*Pool, error) {
	if len(urls) == 0 {
		return nil, errors.New("give at least one URL, such as http://127.0.0.1:9000")
	}
	cfg.Timeout, cfg.ConnectTimeout = cmp.Or(cfg.Timeout, time.Minute), cmp.Or(cfg.ConnectTimeout, 5*time.Second)
	cfg.MaxIdle, cfg.HealthInterval = cmp.Or(cfg.MaxIdle, 1024), cmp.Or(cfg.HealthInterval, 5*time.Second)
	p := &Pool{cfg: cfg, logger: logger}
	for i, rawURL := range urls {
		s, err := newServer(rawURL, cfg)
		if err == nil && slices.Contains(urls[:i], rawURL) {
			err = errors.New("it repeats an earlier URL")
		}
		if err != nil && len(urls) > 1 {
			err = fmt.Errorf("URL %d: %w", i+1, err)
		}
		if err != nil {
			return nil, err
		}
		p.servers = append(p.servers, s)
	}
	return p, nil
}

// Close stops the health checks and closes the idle connections.
func (p *Pool) Close() {
	if p.stopChecks != nil {
		p.stopChecks()
	}
	p.checkerWait.Wait()
	for _, s := range p.servers {
		s.transport.close()
	}
}

// String returns the URLs, which hold no credentials.
func (p *Pool) String() string {
	var urls []string
	for _, s := range p.servers {
		urls = append(urls, s.url)
	}
	return strings.Join(urls, ", ")
}

// RoundTrip sends request to the least-loaded healthy server.
//
// If no connection can be made, it tries each other server. A read without a streamed body is also
// retried, once, if its connection fails before the response. Nothing is retried after a response
// or a timeout, which would add load to servers that are already slow.
func (p *Pool) RoundTrip(ctx context.Context, request *Request) (Response, error) {
	var triedServers []*server
	for canReplay := request.isReplayable(); ; {
		s := p.selectServer(triedServers)
		response, err := s.roundTrip(ctx, request)
		if err == nil {
			p.recordResult(s, classifyStatus(response.Status))
			return response, nil
		}
		if ctx.Err() != nil || request.Stream != nil && request.Stream.GetError() != nil {
			return response, err // the client failed, not the server
		}
		p.recordResult(s, err)
		switch triedServers = append(triedServers, s); {
		case len(triedServers) == len(p.servers):
			return response, err
		case isDialError(err):
		case canReplay && !IsTimeout(err):
			canReplay = false
		default:
			return response, err
		}
	}
}

// selectServer returns an unhealthy server only if no other is left: failing every request is never
// better than trying one.
func (p *Pool) selectServer(excluded []*server) (best *server) {
	if len(p.servers) == 1 {
		return p.servers[0]
	}
	const unhealthyPenalty = 1 << 40
	var lowestLoad int64
	startIndex := int(p.nextIndex.Add(1) % uint32(len(p.servers)))
	for i := range p.servers {
		s := p.servers[(startIndex+i)%len(p.servers)]
		load := s.inFlightCount.Load()
		if !s.isHealthy() {
			load += unhealthyPenalty
		}
		if (best == nil || load < lowestLoad) && !slices.Contains(excluded, s) {
			best, lowestLoad = s, load
		}
	}
	return best
}

// Probe sends HEAD for the root of each server, and returns the last status or the first error.
func (p *Pool) Probe(ctx context.Context) (status int, err error) {
	for _, s := range p.servers {
		if status, err = s.fetchStatus(ctx, http.MethodHead, "/"); err != nil {
			break
		}
	}
	return status, err
}

// HasBasePath reports whether any server's URL has a path.
func (p *Pool) HasBasePath() bool {
	return slices.ContainsFunc(p.servers, func(s *server) bool { return s.basePath != "" })
}

// SupportsUpgrade reports whether an offer to switch to protocols may be forwarded; a server is free
// to ignore one. HTTP/2 has no upgrades, and net/http leaves it only for a WebSocket over TLS. A
// connection upgraded to HTTP/2 would carry further requests past every layer.
func (p *Pool) SupportsUpgrade(protocols string) bool {
	if headerval.Has([]string{protocols}, "h2c") || strings.ContainsFunc(protocols, func(c rune) bool { return c < ' ' || c > '~' }) {
		return false
	}
	return !slices.ContainsFunc(p.servers, func(s *server) bool {
		return s.scheme == "h2c" || s.scheme == "https" && !strings.EqualFold(protocols, "websocket")
	})
}

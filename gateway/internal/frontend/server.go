// Package frontend accepts the gateway's client connections. It serves HTTP/1.x itself, as an
// adapter of package middleware, and hands HTTP/2 connections to net/http.
//
// It runs its own connection loop around fasthttp's parser. fasthttp.Server sends a response only
// after the handler has returned and cannot report that a client has disconnected; the layers and
// the proxy need both.
package frontend

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// During shutdown, a new connection has this long to send its first request.
const firstRequestGracePeriod = 5 * time.Second

// Config describes a server. Every field is required unless its comment gives a meaning to nil.
type Config struct {
	// ServeHTTP1 handles the current request of a connection, normally by calling Conn.Route.
	ServeHTTP1 func(*Conn)
	// HTTP2 serves the connections that negotiate HTTP/2 or begin with its preface. New takes it over.
	HTTP2 *http.Server
	// GetCertificate is nil for a server without TLS.
	GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// SendsProxyHeader reports whether peer begins its connections with a PROXY protocol header.
	// peer is the zero Addr on a Unix socket. Nil means that no peer does.
	SendsProxyHeader func(peer netip.Addr) bool
	// HeaderTimeout bounds the handshakes and each request head, StallTimeout each pause in a request
	// body, and IdleTimeout the wait between requests.
	HeaderTimeout, StallTimeout, IdleTimeout time.Duration
	// MaxHeaderSize bounds a request head, in bytes.
	MaxHeaderSize int
	Logger        *slog.Logger
}

// Server serves one listener.
type Server struct {
	cfg            Config
	listener       net.Listener
	tlsConfig      *tls.Config // nil without TLS
	http2Listener  *handoffListener
	ctx            context.Context // the parent of every request's context
	cancelRequests context.CancelFunc
	isShuttingDown atomic.Bool

	mu    sync.Mutex
	conns map[*Conn]struct{}
}

// New returns a server that owns listener.
func New(listener net.Listener, cfg Config) *Server {
	s := &Server{cfg: cfg, listener: listener, http2Listener: newHandoffListener(listener.Addr()), conns: make(map[*Conn]struct{})}
	s.ctx, s.cancelRequests = context.WithCancel(context.Background())
	if cfg.GetCertificate != nil {
		s.tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, GetCertificate: cfg.GetCertificate}
	}
	cfg.HTTP2.BaseContext = func(net.Listener) context.Context { return s.ctx }
	cfg.HTTP2.DisableGeneralOptionsHandler = true
	cfg.HTTP2.Protocols = new(http.Protocols)
	cfg.HTTP2.Protocols.SetHTTP2(true)
	cfg.HTTP2.Protocols.SetUnencryptedHTTP2(true)
	return s
}

// Serve accepts connections until Shutdown.
func (s *Server) Serve() {
	var http2Serving sync.WaitGroup
	defer http2Serving.Wait()
	http2Serving.Go(func() { _ = s.cfg.HTTP2.Serve(s.http2Listener) }) // it returns only at Shutdown
	for retryDelay := time.Duration(0); ; {
		accepted, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // usually the limit on open files, which passes
			retryDelay = min(max(2*retryDelay, 5*time.Millisecond), time.Second)
			s.cfg.Logger.Error("sluice: accepting a connection failed", "error", err, "retry_in", retryDelay)
			time.Sleep(retryDelay)
		default:
			retryDelay = 0
			s.startConn(accepted)
		}
	}
}

func (s *Server) startConn(accepted net.Conn) {
	c := newConn(s, accepted)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = accepted.Close()
		return
	}
	s.conns[c] = struct{}{}
	go func() {
		defer s.removeConn(c)
		defer func() { // as in net/http, a panic ends only its own connection
			if cause := recover(); cause != nil {
				_ = accepted.Close()
				s.cfg.Logger.Error("sluice: panic while serving a connection", "panic", cause, "stack", string(debug.Stack()))
			}
		}()
		c.serve()
	}()
}

func (s *Server) removeConn(c *Conn) {
	c.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// Shutdown stops accepting, and waits until the requests in progress have completed or ctx has
// ended. Then it closes every connection, including upgraded ones, for which it does not wait.
// It returns an error if it had to abort a request.
func (s *Server) Shutdown(ctx context.Context) error {
	s.isShuttingDown.Store(true)
	_ = s.listener.Close()
	http2Result := make(chan error, 1)
	go func() { http2Result <- s.cfg.HTTP2.Shutdown(ctx) }()
	activeCount := s.closeIdleConns()
	for ; activeCount > 0 && ctx.Err() == nil; activeCount = s.closeIdleConns() {
		time.Sleep(10 * time.Millisecond)
	}
	err := <-http2Result
	if activeCount > 0 {
		err = ctx.Err()
	}

	s.cancelRequests()
	_ = s.cfg.HTTP2.Close()
	_ = s.http2Listener.Close() // in case Serve has not passed it to net/http yet
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		_ = c.accepted.Close()
	}
	return err
}

func (s *Server) closeIdleConns() (activeCount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		switch state := c.state.Load(); {
		case state == stateIdle, state == stateNew && time.Since(c.acceptTime) > firstRequestGracePeriod:
			if c.state.CompareAndSwap(state, stateClosed) {
				_ = c.accepted.Close()
			} else {
				activeCount++
			}
		case state == stateNew, state == stateActive:
			activeCount++
		}
	}
	return activeCount
}

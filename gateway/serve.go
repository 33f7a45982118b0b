package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/gateway/internal/frontend"
)

// Connections wait this long for the filters, so that a restart does not open the way to the origin.
const filterWait = 5 * time.Second

// Serve listens, and reloads the config when it changes, until ctx ends. Then it lets requests
// finish. It fails if a file of IDs cannot be loaded; a database or URL is tried again instead.
func (g *Gateway) Serve(ctx context.Context) error {
	gen := g.current.Load()
	f := gen.plan.file
	var servers []func(context.Context)
	for _, l := range []struct {
		key, address string
		isEnabled    bool
		newServer    func(*config.File, net.Listener) *frontend.Server
	}{
		{"listen", listenOf(f), len(f.Upstream) > 0, g.newFrontend},
		{"forward_auth.listen", f.ForwardAuth.Listen, f.ForwardAuth.Listen != "", g.newForwardAuthFrontend},
	} {
		if !l.isEnabled {
			continue
		}
		listener, err := listen(ctx, f, l.address)
		if err != nil {
			return f.At(l.key, err)
		}
		defer func() { _ = listener.Close() }()
		servers = append(servers, func(ctx context.Context) {
			g.logger.Info("sluice: serving", l.key, listener.Addr().String(), "upstream", strings.Join(f.Upstream, ","), "resources", len(f.Resources))
			g.runFrontend(ctx, f, l.newServer(f, listener))
		})
	}
	asked := ctx
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	defer running.Wait()
	stopAdmin, err := g.serveAdmin(ctx, f, &running, fail)
	if err != nil {
		return err
	}
	defer stopAdmin()

	loading, loaded := context.WithTimeout(ctx, filterWait)
	defer loaded()
	running.Go(func() {
		// A reload may have replaced gen meanwhile, and cut its load short.
		if err := gen.awaitFilters(ctx, nil, func(k *config.Known) bool {
			return (k.File != "" || k.FeedMode == feedRequired) && g.current.Load() == gen
		}); err != nil {
			fail(err)
		}
		loaded()
	})
	running.Go(func() { g.watch(ctx, g.cfg.Reload) })
	if <-loading.Done(); ctx.Err() == nil {
		var serving sync.WaitGroup
		for _, serve := range servers {
			serving.Go(func() { serve(ctx) })
		}
		serving.Wait()
	}
	if asked.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

func (g *Gateway) newHTTPServer(f *config.File, handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler,
		// These two cost a request a timer each, and without them idle sockets would pile up unbounded.
		ReadHeaderTimeout: cmp.Or(f.Server.HeaderTimeout, 10*time.Second),
		IdleTimeout:       cmp.Or(f.Server.IdleTimeout, 11*time.Minute),
		MaxHeaderBytes:    cmp.Or(f.Server.MaxHeaderSize, 64<<10),
		ErrorLog:          slog.NewLogLogger(serverErrors{g.logger.Handler()}, slog.LevelError),
	}
}

// serverErrors moves to the debug level what any client can make net/http say.
type serverErrors struct{ slog.Handler }

func (h serverErrors) Handle(ctx context.Context, r slog.Record) error {
	if !strings.Contains(r.Message, "panic") && !strings.Contains(r.Message, "Accept error") {
		if r.Level = slog.LevelDebug; !h.Enabled(ctx, r.Level) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}

// serveAdmin starts the admin listener. It stays up, but not ready, from the end of ctx until stop.
func (g *Gateway) serveAdmin(ctx context.Context, f *config.File, running *sync.WaitGroup, fail func(error)) (stop func(), err error) {
	if adminOf(f) == "" {
		return func() {}, nil
	}
	listener, err := listen(ctx, f, adminOf(f))
	if errors.Is(err, syscall.EADDRINUSE) && f.Admin.Listen == "" {
		g.logger.Warn("sluice: the default admin address is taken, so there is no dashboard; set admin.listen", "address", adminOf(f))
		return func() {}, nil
	} else if err != nil {
		return nil, f.At("admin.listen", err)
	}
	// Off loopback, a sidecar or a TCP proxy can make any client look local, so only a token protects the rest.
	isProbesOnly := admin.CheckListen(adminOf(f), f.Admin.Token) != nil
	server := g.newHTTPServer(f, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isProbesOnly && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			http.Error(w, "admin.listen is not a loopback address and admin.token is not set, so only /healthz and /readyz are served", http.StatusForbidden)
			return
		}
		if r.URL.Path == "/readyz" && ctx.Err() != nil {
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
			return
		}
		g.admin.ServeHTTP(w, r)
	}))
	server.ReadTimeout = g.stall
	running.Go(func() { fail(server.Serve(listener)) })
	g.logger.Info("sluice: dashboard and admin API", "url", "http://"+listener.Addr().String()+"/", "read_only", f.Admin.Token == "", "probes_only", isProbesOnly)
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_, _ = server.Shutdown(ctx), server.Close()
	}, nil
}

func (g *Gateway) newFrontendConfig(f *config.File, serveHTTP1 func(*frontend.Conn), http2Handler http.Handler) frontend.Config {
	http2 := g.newHTTPServer(f, http2Handler)
	return frontend.Config{
		ServeHTTP1: serveHTTP1, HTTP2: http2, Logger: g.logger,
		HeaderTimeout: http2.ReadHeaderTimeout, IdleTimeout: http2.IdleTimeout, MaxHeaderSize: http2.MaxHeaderBytes, StallTimeout: g.stall,
	}
}

func (g *Gateway) newFrontend(f *config.File, listener net.Listener) *frontend.Server {
	cfg := g.newFrontendConfig(f, g.serveHTTP1, g)
	if f.TLS != (config.TLS{}) {
		cfg.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return g.current.Load().certificate, nil }
	}
	if f.Server.ProxyProtocol {
		cfg.SendsProxyHeader = func(peer netip.Addr) bool { return g.current.Load().app.Stack(otherPaths).Resource().TrustsProxy(peer) }
	}
	return frontend.New(listener, cfg)
}

// runFrontend returns once ctx has ended and the requests in progress have completed.
func (g *Gateway) runFrontend(ctx context.Context, f *config.File, server *frontend.Server) {
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(server.Serve)

	<-ctx.Done()
	g.logger.Info("sluice: shutting down")
	time.Sleep(f.Server.ShutdownDelay)
	shutdownCtx, cancel := context.WithTimeout(context.Background(), cmp.Or(f.Server.ShutdownTimeout, 20*time.Second))
	defer cancel()
	if server.Shutdown(shutdownCtx) != nil {
		g.logger.Warn("sluice: requests still under way at server.shutdown_timeout were cut off")
	}
	// Shutdown has closed the remaining connections, but their requests are still in the layers.
	drainCtx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	g.current.Load().inFlight.drain(drainCtx)
}

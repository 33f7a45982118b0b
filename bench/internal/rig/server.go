package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bench/internal/control"
	"github.com/sluice/sluice/bench/internal/workload"
	"github.com/sluice/sluice/test/testenv"
)

// Server is a running contender, with a Redis and an origin of its own.
type Server struct {
	Contender
	scope       *Scope
	workload    workload.Workload
	streams     []*workload.Stream
	connections int

	spec    control.Spec
	process *process
	redis   *testenv.Redis
	rdb     *redis.Client
	// origin is the control port of the process that counts origin calls.
	origin string
	// pids are the processes whose CPU time is charged to the contender.
	pids []int
}

// Start starts c, set up for w, and does not wait for it. It runs until s ends.
func (site *Site) Start(s *Scope, c Contender, w workload.Workload) *Server {
	spec := control.Spec{
		Contender: cmp.Or(c.Server, c.Name), Listen: testenv.FreeAddr(s), Control: testenv.FreeAddr(s),
		Form: w.Form, Traced: w.Traced, Without: c.Without, Rate: site.Rate, Fingerprint: site.Fingerprint,
	}
	srv := &Server{
		Contender: c, scope: s, workload: w, streams: w.Streams(site.Threads),
		connections: cmp.Or(w.Connections, site.Connections), origin: spec.Control,
	}
	if c.Redis {
		srv.redis = testenv.StartRedis(s)
		srv.rdb, spec.Redis = srv.redis.Client(), srv.redis.Addr
		srv.pids = append(srv.pids, srv.redisInfo("Server", "process_id"))
	}
	if c.Postgres {
		spec.Postgres = site.database()
		srv.pids = append(srv.pids, site.postgresPID)
	}
	if c.Kind >= Proxy {
		upstream := control.Spec{Contender: "unprotected", Listen: testenv.FreeAddr(s), Control: testenv.FreeAddr(s), Form: w.Form}
		p := start(s, syscall.SIGKILL, nil, site.buildGoCommand(s, "server", upstream))
		p.await(s, func() bool { return listening(upstream.Control) })
		spec.Upstream, srv.origin = upstream.Listen, upstream.Control
		srv.pids = append(srv.pids, p.pid)
	}
	switch c.Kind {
	case Library, Proxy:
		srv.process = start(s, syscall.SIGKILL, nil, site.pinCommand(site.buildGoCommand(s, "server", spec)...))
	case GoZero:
		srv.process = start(s, syscall.SIGKILL, nil, site.pinCommand(site.buildGoCommand(s, "gozero", spec)...))
	case Gateway:
		srv.process = site.startGateway(s, spec, srv.origin)
	case Nginx:
		srv.process = site.startNginx(s, spec)
	case HAProxy:
		srv.process = site.startHAProxy(s, spec)
	case Varnish:
		srv.process = site.startVarnish(s, spec)
	}
	srv.spec, srv.pids = spec, append(srv.pids, srv.process.pid)
	return srv
}

func (site *Site) buildGoCommand(s *Scope, name string, spec control.Spec) []string {
	argument, err := json.Marshal(spec)
	s.Must(err)
	return []string{site.build(".", name), string(argument)}
}

// Await returns once the contender has loaded its filter.
func (srv *Server) Await() {
	srv.process.await(srv.scope, func() bool {
		switch srv.Kind {
		case Nginx, HAProxy, Varnish:
			return listening(srv.spec.Listen)
		case Gateway:
			_, err := ask(srv.scope.ctx, srv.spec.Control, "/readyz", nil)
			return err == nil && listening(srv.spec.Listen)
		}
		return listening(srv.spec.Control)
	})
}

func (srv *Server) counters() control.Counters {
	var counters control.Counters
	srv.call(srv.origin, "/counters", nil, &counters)
	if srv.Kind == Gateway {
		own := gatewayCounters(srv.scope, srv.spec.Control)
		counters.Redis, counters.RedisFailures = own.Redis, own.RedisFailures
	}
	if srv.Kind >= Proxy {
		counters.LiveHeap = 0 // it is the origin's
	}
	return counters
}

func (srv *Server) call(addr, path string, question []byte, answer any) {
	body, err := ask(srv.scope.ctx, addr, path, question)
	srv.scope.Must(err)
	srv.scope.Must(json.Unmarshal(body, answer))
}

func (srv *Server) redisInfo(section, key string) int {
	info := srv.rdb.InfoMap(srv.scope.ctx, section)
	srv.scope.Must(info.Err())
	n, err := strconv.Atoi(info.Item(section, key))
	srv.scope.Must(err)
	return n
}

// ask sends a GET to a control port, and returns the body of a 200.
func ask(ctx context.Context, addr, path string, question []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	return body, err
}

package rig

import (
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/bench/internal/control"
	"github.com/sluice/sluice/bench/internal/load"
	"github.com/sluice/sluice/bench/internal/workload"
)

const (
	// This many requests all but surely ask for every hot shop, however slow the contender is.
	warmRequests = 24 * workload.HotIDs
	warmLimit    = 20 * time.Second
	// outageSettles is longer than a read lease, so that a measured run is all in the unsure state.
	outageSettles = 3 * time.Second
)

// Sample is one valid run.
type Sample struct {
	load.Result
	// Counters are the increase over the run, apart from Exports and LiveHeap.
	control.Counters
	// ContenderCPU is the part of CPU that the contender's own processes used.
	CPU, ContenderCPU, GeneratorCPU time.Duration
}

// Memory is what a contender holds.
type Memory struct{ Resident, Redis, RedisKeys int }

// Session is a set of open connections to a server.
type Session struct {
	srv       *Server
	generator *load.Generator
}

func (srv *Server) leeway() workload.Leeway {
	return workload.Leeway{Constant: srv.Constant, Unsure: srv.Fault != Healthy}
}

// Drive opens the connections, runs the load for lead, and calls f.
func (srv *Server) Drive(lead time.Duration, f func(Session)) {
	generator, err := load.Connect(netip.MustParseAddrPort(srv.spec.Listen), srv.connections, srv.streams, srv.leeway())
	srv.scope.Must(err)
	defer generator.Close()
	session := Session{srv, generator}
	session.run(lead)
	f(session)
}

// Warm fills the caches, and then does to Redis what the contender's Fault says.
func (srv *Server) Warm() {
	srv.Drive(time.Second/2, func(session Session) {
		for sent, start := 0, time.Now(); sent < warmRequests && time.Since(start) < warmLimit; {
			sent += session.run(time.Second / 4).Total
		}
		switch srv.Fault {
		case Healthy:
			return
		case Frozen:
			srv.redis.Freeze()
		case Gone:
			srv.redis.Kill()
		}
		session.run(outageSettles)
	})
}

func (s Session) run(d time.Duration) load.Result {
	result, err := s.generator.Run(s.srv.scope.ctx, d)
	if err != nil {
		s.srv.scope.Fatalf("%v\n%s", err, s.srv.process.lastWords())
	}
	// A cold server may rightly shed load, but not even a cold one may give a wrong answer.
	if result.Wrong > 0 {
		s.srv.scope.Must(result.Check(&s.srv.workload, s.srv.leeway(), result.Took))
	}
	return result
}

// Measure runs the load for d. It fails unless the answers were right.
func (s Session) Measure(d time.Duration) Sample {
	srv, scope := s.srv, s.srv.scope
	before, cpu, own := srv.counters(), cpuTime(scope, srv.pids), ownCPUTime(scope)
	contenderCPU := cpuTime(scope, []int{srv.process.pid})
	result := s.run(d)
	contenderCPU = cpuTime(scope, []int{srv.process.pid}) - contenderCPU
	own, cpu = ownCPUTime(scope)-own, cpuTime(scope, srv.pids)-cpu
	after := srv.counters()
	scope.Must(result.Check(&srv.workload, srv.leeway(), result.Took))
	after.Redis -= before.Redis
	after.RedisFailures -= before.RedisFailures
	after.Origin -= before.Origin
	after.OriginAbsent -= before.OriginAbsent
	after.Queries -= before.Queries
	// Right answers from the origin would hide a cache that is not set up.
	if loads := int(after.Origin - after.OriginAbsent); srv.workload.Cached() && !srv.NoCache && loads*4 > result.Total {
		scope.Fatalf("its cache is not working: %d of %d requests loaded a hot shop from the origin", loads, result.Total)
	}
	if !srv.NoFilter && srv.Fault == Healthy && int(after.OriginAbsent)*100 > result.Total {
		scope.Fatalf("its filter is not working: %d of %d requests asked the origin for an absent ID", after.OriginAbsent, result.Total)
	}
	if srv.Kind == Gateway && srv.workload.Traced && after.Exports == 0 {
		scope.Fatal("it exported no spans")
	}
	return Sample{result, after, cpu, contenderCPU, own}
}

// Memory returns what the contender holds now.
func (srv *Server) Memory() Memory {
	var m Memory
	for _, stat := range family(srv.scope, srv.process.pid) {
		m.Resident += stat.ResidentMemory()
	}
	if srv.Redis && srv.Fault == Healthy {
		keys, err := srv.rdb.DBSize(srv.scope.ctx).Result()
		srv.scope.Must(err)
		m.Redis, m.RedisKeys = srv.redisInfo("Memory", "used_memory"), int(keys)
	}
	return m
}

// Time has the server call itself for d, with no network.
func (srv *Server) Time(d time.Duration, lookup bool) (timing control.Timing) {
	question, err := json.Marshal(control.Trial{Workload: srv.workload.Name, Seconds: d.Seconds(), Lookup: lookup, Constant: srv.Constant})
	srv.scope.Must(err)
	srv.call(srv.spec.Control, "/time", question, &timing)
	return timing
}

// Profile writes prefix.cpu.pprof and prefix.mutex.pprof. busy must keep the server at work for
// the time that it is given. The two are taken in turn, since recording contention costs CPU.
func (srv *Server) Profile(prefix string, d time.Duration, busy func(time.Duration)) {
	seconds := int(math.Ceil(d.Seconds()))
	for _, kind := range []string{"cpu", "mutex"} {
		var fetch errgroup.Group
		fetch.Go(func() error {
			profile, err := ask(srv.scope.ctx, srv.spec.Control, fmt.Sprintf("/profile/%s?seconds=%d", kind, seconds), nil)
			if err != nil {
				return err
			}
			return os.WriteFile(prefix+"."+kind+".pprof", profile, 0o644)
		})
		busy(time.Duration(seconds) * time.Second)
		srv.scope.Must(fetch.Wait())
	}
}

package chaos

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/logkeys"
	"github.com/sluice/sluice/test/testenv"
)

// single is a fleet on one Redis server, which the reader reaches through a link of its own.
type single struct {
	*fleet
	redis *testenv.Redis
	link  *testenv.Link
}

func startSingle(t *testing.T, program, server string, config ...string) single {
	s := single{redis: testenv.StartRedisProgram(t, server, config...)}
	s.link = testenv.NewLink(t, s.redis.Addr)
	s.fleet = startFleet(t, program, "redis://"+s.redis.Addr, "redis://"+s.link.Addr)
	return s
}

func (s single) do(args ...any) {
	if err := s.redis.Do(args...).Err(); err != nil {
		s.t.Errorf("%v: %v", args, err)
	}
}

// A fault lasts for d, and has been mended when it returns.
type fault struct {
	name string
	run  func(s single, d time.Duration)
}

// writerFaults touch Redis or a writer.
var writerFaults = []fault{
	{"Redis killed", func(s single, d time.Duration) {
		s.redis.Kill()
		time.Sleep(d)
		s.redis.Start()
	}},
	{"Redis frozen", func(s single, d time.Duration) {
		s.redis.Freeze()
		time.Sleep(d)
		s.redis.Thaw()
	}},
	{"Redis flushed", func(s single, d time.Duration) {
		s.do("flushall")
		s.do("script", "flush")
		time.Sleep(d)
	}},
	{"Redis restored from an old dump", func(s single, d time.Duration) {
		s.do("save")
		time.Sleep(d / 4)
		s.redis.Kill()
		s.redis.Start()
	}},
	{"Redis out of memory", func(s single, d time.Duration) {
		s.do("config", "set", "maxmemory-policy", "noeviction", "maxmemory", 1)
		time.Sleep(d)
		s.do("config", "set", "maxmemory", 0)
	}},
	{"Redis evicting", func(s single, d time.Duration) {
		for range 4 {
			s.do("config", "set", "maxmemory-policy", "allkeys-lru", "maxmemory", 1)
			time.Sleep(d / 16)
			s.do("config", "set", "maxmemory", 0)
			time.Sleep(d / 5)
		}
	}},
	{"log trimmed", func(s single, d time.Duration) {
		s.link.Cut(true)
		time.Sleep(d)
		for _, resource := range []string{"gated", "cached"} {
			s.do("xtrim", logkeys.For("sluice", resource).Stream(), "maxlen", 1)
		}
		s.link.Cut(false)
	}},
	{"writer frozen", func(s single, d time.Duration) { freezeFor(s.writer(), d) }},
	{"writer killed and restarted", func(s single, d time.Duration) { restartAfter(s.writer(), d) }},
}

// readerFaults may come on top of any of those.
var readerFaults = []fault{
	{"reader cut off", func(s single, d time.Duration) {
		s.link.Cut(true)
		time.Sleep(d)
		s.link.Cut(false)
	}},
	{"reader slowed", func(s single, d time.Duration) {
		for _, delay := range []time.Duration{150 * time.Millisecond, 400 * time.Millisecond} {
			s.link.Delay(delay)
			time.Sleep(d / 2)
		}
		s.link.Delay(0)
	}},
	{"reader frozen", func(s single, d time.Duration) { freezeFor(s.reader(), d) }},
	{"reader killed and restarted", func(s single, d time.Duration) { restartAfter(s.reader(), d) }},
	{"rebuilds", func(s single, d time.Duration) { rebuildFor(s, d) }},
	{"source failing", func(s single, d time.Duration) {
		s.db.scansFail.Store(true)
		rebuildFor(s, d)
		s.db.scansFail.Store(false)
	}},
}

func freezeFor(in *instance, d time.Duration) {
	in.freeze(true)
	time.Sleep(d)
	in.freeze(false)
}

func restartAfter(in *instance, d time.Duration) {
	in.kill()
	time.Sleep(d / 2)
	in.start()
}

func rebuildFor(s single, d time.Duration) {
	for i, end := 0, time.Now().Add(d); time.Now().Before(end); i++ {
		s.instances[i%len(s.instances)].send(http.MethodPost, "/rebuild")
		time.Sleep(50 * time.Millisecond)
	}
}

func sentinelFailover(t *testing.T, program string) *fleet {
	s := testenv.StartSentinel(t)
	url := "sentinel://" + s.Sentinel.Addr
	f := startFleet(t, program, url, url)
	// The replica misses the last writes, and is promoted without them.
	s.Replica.Freeze()
	s.Primary.Do("client", "kill", "type", "replica")
	f.awaitWrites()
	s.Primary.Kill()
	s.Replica.Thaw()
	awaitPrimary(t, s.Replica)
	return f
}

// sentinelHostFrozen takes away the primary and, with it, the sentinel that only the writers use.
func sentinelHostFrozen(t *testing.T, program string) *fleet {
	s := testenv.StartSentinel(t)
	s.AddSentinel(t) // for a majority
	beside := s.AddSentinel(t)
	f := startFleet(t, program, "sentinel://"+beside.Addr, "sentinel://"+s.Sentinel.Addr)
	s.Primary.Freeze()
	beside.Freeze()
	awaitPrimary(t, s.Replica)
	return f
}

func awaitPrimary(t *testing.T, server *testenv.Redis) {
	testenv.WaitUntil(t, "the replica is promoted", func() bool {
		time.Sleep(50 * time.Millisecond)
		return strings.HasPrefix(fmt.Sprint(server.Do("role").Val()), "[master")
	})
}

var gatedKey = logkeys.For("sluice", "gated").Meta()

func startOnCluster(t *testing.T, program string, c *testenv.Cluster) *fleet {
	var addrs []string
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Addr)
	}
	url := "cluster://" + strings.Join(addrs, ",")
	return startFleet(t, program, url, url)
}

func clusterFailover(t *testing.T, program string, fail func(*testenv.Redis)) *fleet {
	c := testenv.StartCluster(t)
	primary := c.Owner(t, gatedKey)
	replica := c.AddReplica(t, primary)
	f := startOnCluster(t, program, c)
	fail(primary)
	awaitPrimary(t, replica)
	return f
}

// slotMove takes the steps of redis-cli --cluster reshard, slowly.
func slotMove(t *testing.T, program string) *fleet {
	c := testenv.StartCluster(t)
	f := startOnCluster(t, program, c)
	from, to := c.Owner(t, gatedKey), c.Nodes[0]
	if from == to {
		to = c.Nodes[1]
	}
	must := func(node *testenv.Redis, args ...any) {
		if err := node.Do(args...).Err(); err != nil {
			t.Fatalf("%v: %v", args, err)
		}
	}
	slot := from.Do("cluster", "keyslot", gatedKey).Val()
	host, port, _ := net.SplitHostPort(to.Addr)
	must(to, "cluster", "setslot", slot, "importing", from.NodeID(t))
	must(from, "cluster", "setslot", slot, "migrating", to.NodeID(t))
	for {
		time.Sleep(300 * time.Millisecond)
		keys, _ := from.Do("cluster", "getkeysinslot", slot, 40).Slice()
		if len(keys) == 0 {
			break
		}
		must(from, append([]any{"migrate", host, port, "", 0, 30_000, "replace", "keys"}, keys...)...)
	}
	for _, node := range append([]*testenv.Redis{to}, c.Nodes...) {
		must(node, "cluster", "setslot", slot, "node", to.NodeID(t))
	}
	return f
}

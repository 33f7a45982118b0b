package testenv

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Sentinel is a primary and a replica, watched by one sentinel under the name "main".
type Sentinel struct{ Primary, Replica, Sentinel *Redis }

// StartSentinel returns once the sentinel could fail over.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{Primary: StartRedis(t)}
	s.Replica = StartRedis(t, "replicaof 127.0.0.1 "+portOf(s.Primary.Addr))
	s.Replica.awaitInfo(t, "master_link_status:up", "info", "replication")
	s.Sentinel = s.watch(t)
	return s
}

func (s *Sentinel) watch(t testing.TB) *Redis {
	t.Helper()
	sentinel := StartRedis(t,
		"sentinel monitor main 127.0.0.1 "+portOf(s.Primary.Addr)+" 1",
		"sentinel down-after-milliseconds main 1500", "sentinel failover-timeout main 3000")
	sentinel.awaitInfo(t, "master-link-status:ok", "sentinel", "replicas", "main")
	return sentinel
}

// AddSentinel starts another sentinel, and returns once it knows the first.
func (s *Sentinel) AddSentinel(t testing.TB) *Redis {
	t.Helper()
	sentinel := s.watch(t)
	sentinel.awaitInfo(t, portOf(s.Sentinel.Addr), "sentinel", "sentinels", "main")
	return sentinel
}

// Cluster is three primaries and any replicas added since.
type Cluster struct {
	Nodes []*Redis
	bus   string // the first node's cluster port
}

// StartCluster returns once every slot is served.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	c := new(Cluster)
	for i := range 3 {
		node := c.addNode(t)
		node.must(t, "cluster", "addslotsrange", i*16384/3, (i+1)*16384/3-1)
	}
	for _, node := range c.Nodes {
		node.awaitInfo(t, "cluster_state:ok", "cluster", "info")
		node.awaitInfo(t, "cluster_slots_ok:16384", "cluster", "info")
	}
	return c
}

func (c *Cluster) addNode(t testing.TB) *Redis {
	t.Helper()
	bus := portOf(FreeAddr(t))
	node := StartRedis(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-node-timeout 2000")
	if c.bus == "" {
		c.bus = bus
	} else {
		node.must(t, "cluster", "meet", "127.0.0.1", portOf(c.Nodes[0].Addr), c.bus)
	}
	c.Nodes = append(c.Nodes, node)
	return node
}

// AddReplica gives primary a replica, and returns once every node knows of it.
func (c *Cluster) AddReplica(t testing.TB, primary *Redis) *Redis {
	t.Helper()
	replica, id := c.addNode(t), primary.NodeID(t)
	WaitUntil(t, "the replica knows its primary", func() bool { return replica.Do("cluster", "replicate", id).Err() == nil })
	replica.awaitInfo(t, "master_link_status:up", "info", "replication")
	for _, node := range c.Nodes {
		node.awaitInfo(t, "slave "+id, "cluster", "nodes")
	}
	return replica
}

// Owner returns the primary that serves key.
func (c *Cluster) Owner(t testing.TB, key string) *Redis {
	t.Helper()
	for _, node := range c.Nodes {
		if node.Do("exists", key).Err() == nil {
			return node
		}
	}
	t.Fatalf("no node serves %q", key)
	return nil
}

// Client returns a cluster client with go-redis's defaults.
func (c *Cluster) Client(t testing.TB) *redis.ClusterClient {
	var addrs []string
	for _, node := range c.Nodes {
		addrs = append(addrs, node.Addr)
	}
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// NodeID returns a cluster node's name.
func (r *Redis) NodeID(t testing.TB) string {
	t.Helper()
	return fmt.Sprint(r.must(t, "cluster", "myid").Val())
}

func (r *Redis) must(t testing.TB, args ...any) *redis.Cmd {
	t.Helper()
	cmd := r.Do(args...)
	if cmd.Err() != nil {
		t.Fatalf("%v: %v", args, cmd.Err())
	}
	return cmd
}

func (r *Redis) awaitInfo(t testing.TB, want string, args ...any) {
	t.Helper()
	WaitUntil(t, fmt.Sprint(args, " shows ", want), func() bool { return strings.Contains(fmt.Sprint(r.Do(args...).Val()), want) })
}

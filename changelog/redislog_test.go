package changelog_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/logkeys"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

var keys = logkeys.For("sluice", "shops")

func TestPublishReachesEveryInstance(t *testing.T) {
	t.Parallel()
	addr := testenv.RedisAddr(t)
	a, b, c := startMember(t, testenv.Client(t, addr)), startMember(t, testenv.Client(t, addr)), startMember(t, testenv.Client(t, addr))
	waitUntilSynchronized(t, a, b, c)
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 25 {
				publishAndVerify(t, a, strconv.Itoa(w*100+i), b, c)
			}
		})
	}
	writers.Wait()
	testenv.WaitUntil(t, "the last ID has arrived", func() bool { return b.hasReceived("724") && c.hasReceived("724") || b.getResetCount() > 0 })
}

func TestPrefixIsolatesApps(t *testing.T) {
	t.Parallel()
	rdb := testenv.Client(t, testenv.RedisAddr(t))
	a, b := startMember(t, rdb), startMember(t, rdb)
	other := startInstance(t, middleware.Config{Redis: rdb, Prefix: "other"}, changelog.Config{Lease: lease})
	waitUntilSynchronized(t, a, b)
	publishAndVerify(t, a, "7", b)
	waitUntilSynchronized(t, other)
	if other.hasReceived("7") {
		t.Error("an app with another prefix received the change")
	}
}

func TestLostHistoryStartsANewEpoch(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]any{
		"flushed":         {"flushall"},
		"meta evicted":    {"del", keys.Meta()},
		"stream evicted":  {"del", keys.Stream()},
		"unknown version": {"hset", keys.Meta(), "v", "99"},
		"field missing":   {"hdel", keys.Meta(), "seq"},
		"wrong type":      {"set", keys.Stream(), "text"},
		"another server":  {"hset", keys.Meta(), "server", "elsewhere"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t)
			a, b := startMember(t, server.Client()), startMember(t, server.Client())
			waitUntilSynchronized(t, a, b)
			before, _ := b.Position()
			if err := server.Do(command...).Err(); err != nil {
				t.Fatal(err)
			}
			publishAndVerify(t, a, "7", b)
			testenv.WaitUntil(t, "b is in a new epoch", func() bool { at, _ := b.Position(); return at.Epoch != before.Epoch })
			if b.getResetCount() == 0 {
				t.Error("b changed epoch with no reset")
			}
			waitUntilSynchronized(t, a, b)
			publishAndVerify(t, b, "8", a)
		})
	}
}

// Without INFO, only the chain of entries can show that history was rolled back.
func TestRolledBackHistoryIsDetectedWithoutInfo(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "user default on nopass ~* &* +@all -info -config")
	a, b := startMember(t, server.Client()), startMember(t, server.Client())
	waitUntilSynchronized(t, a, b)
	meta, stream := server.Do("dump", keys.Meta()).Val(), server.Do("dump", keys.Stream()).Val()
	publishAndVerify(t, a, "7", b)
	before, _ := b.Position()
	const rollBack = `redis.call('RESTORE', KEYS[1], 0, ARGV[1], 'REPLACE') return redis.call('RESTORE', KEYS[2], 0, ARGV[2], 'REPLACE')`
	if err := server.Do("eval", rollBack, 2, keys.Meta(), keys.Stream(), meta, stream).Err(); err != nil {
		t.Fatal(err)
	}
	publishAndVerify(t, a, "9", b) // reuses the seq that 7 had
	testenv.WaitUntil(t, "b is in a new epoch", func() bool { at, _ := b.Position(); return at.Epoch != before.Epoch })
}

func TestLaggingMemberResetsOnlyItself(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	link := testenv.NewLink(t, server.Addr)
	longLease := changelog.Config{Lease: 2 * time.Second} // a's lease must not expire on a busy machine
	a := startInstance(t, middleware.Config{Redis: server.Client()}, longLease)
	b := startInstance(t, middleware.Config{Redis: testenv.Client(t, link.Addr)}, longLease)
	waitUntilSynchronized(t, a, b)
	link.Cut(true)
	publishAndVerify(t, a, "7", b)
	if b.Sure(time.Now()) {
		t.Error("b is partitioned and still synchronized")
	}
	publishAndVerify(t, a, "8", b)
	server.Do("xtrim", keys.Stream(), "maxlen", 1)
	before := a.getResetCount()
	link.Cut(false)
	waitUntilSynchronized(t, a, b)
	if b.getResetCount() == 0 || a.getResetCount() != before {
		t.Errorf("resets: a %d, b %d; expected 0 and at least 1", a.getResetCount()-before, b.getResetCount())
	}
}

func TestChangeQueuedDuringOutageIsDelivered(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	server.Kill()
	a := startMember(t, server.Client())
	if a.Sure(time.Now()) || !a.Ready() {
		t.Error("with Redis down at start the log should be unsynchronized, and ready")
	}
	publishAndVerify(t, a, "7")
	if !a.hasReceived("7") || a.Stats().Overdue != 1 {
		t.Errorf("applied here: %v, stats %+v", a.hasReceived("7"), a.Stats())
	}
	server.Start()
	waitUntilSynchronized(t, a)
	if entries := fmt.Sprint(server.Do("xrange", keys.Stream(), "-", "+").Val()); !strings.Contains(entries, "+7\n") {
		t.Errorf("the queued change is not in the log: %q", entries)
	}
}

func TestLogWorksWhenRedisIsFull(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "maxmemory 1", "maxmemory-policy noeviction")
	writer := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{Lease: 2 * lease, WriteOnly: true})
	reader := startMember(t, server.Client())
	waitUntilSynchronized(t, reader)
	publishAndVerify(t, writer, "7", reader)
}

func TestFailedAppendEndsEveryLease(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a, b := startMember(t, server.Client()), startMember(t, server.Client())
	waitUntilSynchronized(t, a, b)
	server.Do("xadd", keys.Stream(), "99999-0", "not", "ours") // every later append is refused
	publishAndVerify(t, a, "7", b)
	waitUntilSynchronized(t, a, b)
}

func TestWriteOnlyLog(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	reader := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{})
	job := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{WriteOnly: true})
	waitUntilSynchronized(t, reader)
	ids := make([]string, 45_000)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	if err := job.Changed(t.Context(), ids...); err != nil {
		t.Fatal(err)
	}
	waitUntilSynchronized(t, reader)
	if reader.getResetCount() == 0 && !(reader.hasReceived("0") && reader.hasReceived("20000") && reader.hasReceived("44999")) {
		t.Error("the reader lacks IDs of a bulk publish")
	}
	server.Kill()
	if err := job.Changed(t.Context(), "7"); !errors.Is(err, changelog.ErrUndelivered) {
		t.Errorf("Changed with Redis down: %v", err)
	}
	if err := job.Close(); !errors.Is(err, changelog.ErrUndelivered) {
		t.Errorf("Close with a queued change: %v", err)
	}
}

func TestLogIsBoundedAndReplays(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a := startInstance(t, middleware.Config{Redis: server.Client(), ID: middleware.IDRule{Kind: middleware.String}}, changelog.Config{Lease: 20 * time.Second})
	first, _ := a.Position()
	replay := func() (ids []string, err error) {
		err = a.Replay(t.Context(), first, func(changes []changelog.Change) {
			for _, c := range changes {
				ids = append(ids, c.ID)
			}
		})
		return ids, err
	}
	server.Do("hset", keys.Meta(), "quiet", 0) // no earlier epoch has valid leases
	publishAndVerify(t, a, "x")
	publishAndVerify(t, a, "+y z")
	if ids, err := replay(); err != nil || fmt.Sprint(ids) != "[x +y z]" {
		t.Errorf("replay: %q, %v", ids, err)
	}
	largeIDs := make([]string, 5000)
	for i := range largeIDs {
		largeIDs[i] = fmt.Sprintf("%02000d", i)
	}
	if err := a.Changed(t.Context(), largeIDs...); err != nil {
		t.Fatal(err)
	}
	if size, err := server.Do("memory", "usage", keys.Stream(), "samples", 0).Int64(); err != nil || size > 11<<20 {
		t.Errorf("the stream takes %d bytes (%v)", size, err)
	}
	if _, err := replay(); !errors.Is(err, changelog.ErrGone) {
		t.Errorf("replay from a trimmed position: %v", err)
	}
}

func TestChangedAllResetsEveryInstance(t *testing.T) {
	t.Parallel()
	addr := testenv.RedisAddr(t)
	a, b := startMember(t, testenv.Client(t, addr)), startMember(t, testenv.Client(t, addr))
	waitUntilSynchronized(t, a, b)
	before := b.getResetCount()
	if err := a.ChangedAll(t.Context()); err != nil {
		t.Fatal(err)
	}
	if b.Sure(time.Now()) && b.getResetCount() == before {
		t.Error("b is synchronized and was not reset")
	}
}

func TestPublishDeletesCachedResponsesAndFencesOlderStores(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{Lease: 20 * time.Second})
	server.Do("hset", keys.Meta(), "quiet", 0)
	at, _ := a.Position()
	server.Do("set", keys.Answers(at.Epoch, "7"), "404")
	publishAndVerify(t, a, "007")
	if n, _ := server.Do("exists", keys.Answers(at.Epoch, "7")).Int(); n != 0 {
		t.Error("the cached response still exists after the publish")
	}
	for _, c := range []struct {
		epoch, id string
		expected  int
	}{{at.Epoch, "7", 0}, {at.Epoch, "77", 1}, {"old", "77", 0}} {
		const script = `return unchanged(KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]) and 1 or 0`
		got, err := server.Do("eval", logkeys.UnchangedLua+script, 2, keys.Meta(), keys.Stream(), c.epoch, at.Seq, c.id).Int()
		if err != nil || got != c.expected {
			t.Errorf("unchanged(%s, %s) = %d, %v", c.epoch, c.id, got, err)
		}
	}
}

func TestCloseDeregistersTheMember(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	a := startInstance(t, middleware.Config{Redis: server.Client()}, changelog.Config{Lease: 20 * time.Second})
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	if fields := fmt.Sprint(server.Do("hkeys", keys.Meta()).Val()); strings.Contains(fields, "m:") || a.Sure(time.Now()) {
		t.Errorf("still a member: %s", fields)
	}
	if err := a.Changed(t.Context(), "7"); !errors.Is(err, changelog.ErrClosed) {
		t.Errorf("Changed after Close: %v", err)
	}
}

func TestPublishInterruptedByCloseReturnsErrClosed(t *testing.T) {
	t.Parallel()
	in := startMember(t, testenv.Client(t, testenv.RedisAddr(t)))
	in.Subscribe(changelog.Subscriber{Apply: func(time.Time, []changelog.Change) { _ = in.Close() }})
	if err := in.Changed(t.Context(), "7"); !errors.Is(err, changelog.ErrClosed) {
		t.Errorf("got %v for a change that never reached Redis", err)
	}
}

// During a migration the source node refuses a script that declares a key which it does not have.
func TestPublishDuringASlotMigration(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t)
	cfg := changelog.Config{Lease: 2 * time.Second}
	a, b := startInstance(t, middleware.Config{Redis: cluster.Client(t)}, cfg), startInstance(t, middleware.Config{Redis: cluster.Client(t)}, cfg)
	waitUntilSynchronized(t, a, b)
	source, target := cluster.Owner(t, keys.Meta()), cluster.Nodes[0]
	if source == target {
		target = cluster.Nodes[1]
	}
	slot := source.Do("cluster", "keyslot", keys.Meta()).Val()
	if err := errors.Join(
		target.Do("cluster", "setslot", slot, "importing", source.NodeID(t)).Err(),
		source.Do("cluster", "setslot", slot, "migrating", target.NodeID(t)).Err(),
	); err != nil {
		t.Fatal(err)
	}
	before, _ := b.Position()
	publishAndVerify(t, a, "7", b)
	testenv.WaitUntil(t, "b has received the ID, in a new epoch", func() bool {
		position, _ := b.Position()
		return b.hasReceived("7") && position.Epoch != before.Epoch
	})
}

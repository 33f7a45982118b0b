package bloomgate_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func startWithRedis(t testing.TB, rdb redis.UniversalClient, cfg bloomgate.Config) *instance {
	t.Helper()
	return startInstance(t, middleware.Config{Redis: rdb}, cfg)
}

func newRedis(t testing.TB) *redis.Client { return testenv.Client(t, testenv.RedisAddr(t)) }

// waitForSnapshotKey waits for a stored filter, and returns its manifest's key.
func waitForSnapshotKey(t testing.TB, rdb *redis.Client) (key string) {
	t.Helper()
	testenv.WaitUntil(t, "a snapshot is stored", func() bool {
		keys := rdb.Keys(t.Context(), "*:filter:"+strings.Repeat("?", 24)).Val()
		key = strings.Join(keys, "")
		return len(keys) == 1
	})
	return key
}

const pendingIDsKey = "sluice:{shops}:learnt:1"

func waitForUpload(t testing.TB, rdb *redis.Client, in *instance) {
	t.Helper()
	testenv.WaitUntil(t, "the copy of the learnt IDs has a position", func() bool {
		at, _ := in.log.Position()
		return rdb.HGet(t.Context(), pendingIDsKey, "\tepoch").Val() == at.Epoch
	})
}

// skipIfReset skips the rest of a test if a stalled machine reset the fleet, since that rightly
// causes further scans.
func skipIfReset(t *testing.T, resets uint64, instances ...*instance) {
	t.Helper()
	for _, in := range instances {
		if in.log.Stats().Resets > resets {
			t.Skip("the log was reset by a stall")
		}
	}
}

func TestOneScanServesAllInstances(t *testing.T) {
	t.Parallel()
	rdb, db := newRedis(t), newFakeTable(1000)
	cfg := bloomgate.Config{Source: db.asSource(), Background: true}
	instances := []*instance{startWithRedis(t, rdb, cfg), startWithRedis(t, rdb, cfg), startWithRedis(t, rdb, cfg)}
	check := func(scans int64, resets uint64, ids ...string) {
		t.Helper()
		for _, in := range instances {
			testenv.WaitUntil(t, "it is ready", in.Ready)
			in.waitUntilExact(ids...)
		}
		if skipIfReset(t, resets, instances...); db.completedScans.Load() != scans {
			t.Fatalf("%d scans, expected %d", db.completedScans.Load(), scans)
		}
	}
	check(1, 1, "1", "1000")

	db.insert("2000")
	instances[0].publishChanges("2000")
	instances = append(instances, startWithRedis(t, rdb, cfg))
	check(1, 1, "2000") // by replay

	db.insert("3000")
	requireNoError(t, instances[1].log.ChangedAll(t.Context()))
	check(2, 2, "2000", "3000")

	db.insert("4000")
	instances[2].rebuildFilter()
	for _, in := range instances {
		in.waitForVerdict(pass, "4000")
	}
	check(3, 2, "4000")
	for _, key := range rdb.Keys(t.Context(), "*:filter:*").Val() {
		if rdb.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
	}
}

func TestDamagedSnapshotMeansARescan(t *testing.T) {
	t.Parallel()
	rdb, db := newRedis(t), newFakeTable(1000)
	cfg := bloomgate.Config{Source: db.asSource()}
	startWithRedis(t, rdb, cfg)
	ctx := t.Context()
	for name, damage := range map[string]func(key string){
		"zeroed bits": func(key string) { rdb.SetRange(ctx, key+":0", 800, strings.Repeat("\x00", 64)) },
		"set bits":    func(key string) { rdb.SetRange(ctx, key+":0", 800, strings.Repeat("\xff", 8)) },
		"short chunk": func(key string) { rdb.Set(ctx, key+":0", "x", 0) },
		"evicted":     func(key string) { rdb.Del(ctx, key+":0") },
		"wrong type":  func(key string) { rdb.Del(ctx, key); rdb.LPush(ctx, key, "x") },
		"edited": func(key string) {
			rdb.Set(ctx, key, strings.Replace(rdb.Get(ctx, key).Val(), `"Hashes":`, `"Hashes":1,"x":`, 1), 0)
		},
	} {
		damage(waitForSnapshotKey(t, rdb))
		in := startWithRedis(t, rdb, cfg)
		if in.waitUntilExact(makeIDRange(1, 1000)...); in.Stats().Scans == 0 && in.log.Stats().Resets == 1 {
			t.Errorf("%s: the snapshot was used", name)
		}
	}
}

func TestSnapshotOfAnotherSourceIsNotUsed(t *testing.T) {
	t.Parallel()
	rdb, db := newRedis(t), newFakeTable(100)
	startWithRedis(t, rdb, bloomgate.Config{Source: db.asSource()})
	waitForSnapshotKey(t, rdb)
	startWithRedis(t, rdb, bloomgate.Config{Source: newRangeSource(5000)}).waitUntilExact("5000")
	startWithRedis(t, rdb, bloomgate.Config{Source: db.asSource(), FalsePositiveRate: 1e-8, Headroom: 3}).waitUntilExact(makeIDRange(1, 100)...)
	// The same function on another database: only the spot check can tell.
	startWithRedis(t, rdb, bloomgate.Config{Source: newFakeTable(150).asSource()}).waitUntilExact(makeIDRange(1, 150)...)
}

func TestResetDuringASnapshotLoad(t *testing.T) {
	t.Parallel()
	rdb, db := newRedis(t), newFakeTable(10)
	first := startWithRedis(t, rdb, bloomgate.Config{Source: db.asSource()})
	waitForSnapshotKey(t, rdb)
	first.Close()
	checking, release := db.blockNextScan() // the spot check comes after the download and the replay
	in := startWithRedis(t, rdb, bloomgate.Config{Source: db.asSource(), Background: true})
	<-checking
	db.insert("50")
	requireNoError(t, first.log.ChangedAll(t.Context()))
	release()
	in.waitUntilExact("1", "50")
}

func TestDisconnectedScannerLosesTheLock(t *testing.T) {
	t.Parallel()
	addr, db := testenv.StartRedis(t).Addr, newFakeTable(10)
	link := testenv.NewLink(t, addr)
	begun, _ := db.blockNextScan()
	startWithRedis(t, testenv.Client(t, link.Addr), bloomgate.Config{Source: db.asSource(), Background: true})
	<-begun
	link.Cut(true)
	defer link.Cut(false)
	startWithRedis(t, testenv.Client(t, addr), bloomgate.Config{Source: db.asSource()}).waitUntilExact("10")
}

func TestRedisDownAtStart(t *testing.T) {
	t.Parallel()
	server, db := testenv.StartRedis(t), newFakeTable(10)
	server.Kill()
	instances := []*instance{
		startWithRedis(t, server.Client(), bloomgate.Config{Source: db.asSource()}),
		startInstance(t, middleware.Config{Redis: server.Client(), Name: "list"}, bloomgate.Config{Source: bloomgate.File(newList(t, "10"))}),
	}
	db.insert("11")
	for _, in := range instances {
		in.expectVerdict(pass, "10")
		in.expectVerdict(unverified, "11")
		in.publishChanges("11")
	}
	server.Start()
	for _, in := range instances {
		in.waitUntilExact("10", "11")
	}
}

func TestEachKeyDeletedInTurn(t *testing.T) {
	t.Parallel()
	rdb, db := newRedis(t), newFakeTable(10)
	cfg := bloomgate.Config{Source: db.asSource()}
	a, b := startWithRedis(t, rdb, cfg), startWithRedis(t, rdb, cfg)
	waitForSnapshotKey(t, rdb)
	for i, key := range rdb.Keys(t.Context(), "*").Val() {
		rdb.Del(t.Context(), key)
		db.insert(strconv.Itoa(11 + i))
		a.publishChanges(strconv.Itoa(11 + i))
		b.waitUntilExact(makeIDRange(1, 11+i)...)
	}
}

func TestSnapshotTooLargeForRedis(t *testing.T) {
	t.Parallel()
	for name, config := range map[string][]string{
		"evicting":          {"maxmemory 4mb", "maxmemory-policy allkeys-lru"},
		"full":              {"maxmemory 1"},
		"no INFO":           {"maxmemory 4mb", `rename-command INFO ""`},
		"no INFO, evicting": {"maxmemory 4mb", "maxmemory-policy allkeys-lru", `rename-command INFO ""`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rdb := testenv.StartRedis(t, config...).Client()
			cfg := bloomgate.Config{Source: newRangeSource(100_000), Headroom: 10}
			startWithRedis(t, rdb, cfg).waitUntilExact("1", "100000")
			startWithRedis(t, rdb, cfg).waitUntilExact("1", "100000")
		})
	}
}

func TestOnCluster(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartCluster(t).Client(t)
	cfg := bloomgate.Config{Source: newRangeSource(50_000)} // two chunks
	a, b := startWithRedis(t, rdb, cfg), startWithRedis(t, rdb, cfg)
	b.waitUntilExact("1", "50000")

	listed := middleware.Config{Redis: rdb, Name: "list"}
	cfg = bloomgate.Config{Source: bloomgate.File(newList(t, "1"))}
	startInstance(t, listed, cfg).publishChanges("2")
	startInstance(t, listed, cfg).waitUntilExact("1", "2")
	if skipIfReset(t, 1, a, b); b.Stats().Snapshots != 1 {
		t.Errorf("%+v\n%s", b.Stats(), b.logOutput)
	}
}

func TestNewInstanceLoadsEveryPendingID(t *testing.T) {
	t.Parallel()
	rdb := newRedis(t)
	cfg := bloomgate.Config{Source: bloomgate.File(newList(t, "1"))}
	a := startWithRedis(t, rdb, cfg)
	a.publishChanges(makeIDRange(2, 1500)...)

	var writing sync.WaitGroup
	writing.Go(func() {
		for _, id := range makeIDRange(1501, 1700) {
			_ = a.log.Changed(t.Context(), id)
			time.Sleep(2 * time.Millisecond)
		}
	})
	b := startWithRedis(t, rdb, cfg)
	writing.Wait()
	b.waitUntilExact(makeIDRange(1, 1700)...)

	a.stop()
	b.stop()
	startWithRedis(t, rdb, cfg).waitUntilExact(makeIDRange(1, 1700)...) // after a full stop
}

func TestNewInstanceReplaysChangesNotUploaded(t *testing.T) {
	t.Parallel()
	rdb := newRedis(t)
	cfg := bloomgate.Config{Source: bloomgate.File(newList(t, "1"))}
	a := startWithRedis(t, rdb, cfg)
	waitForUpload(t, rdb, a)
	resets := a.log.Stats().Resets
	a.Close()
	a.publishChanges("2")
	b := startWithRedis(t, rdb, cfg)
	b.waitUntilExact("1")
	skipIfReset(t, resets, a)
	b.expectVerdict(pass, "2")
}

func TestNewInstanceIsIncompleteAfterLogTrim(t *testing.T) {
	t.Parallel()
	rdb, path := newRedis(t), newList(t, "1")
	cfg := bloomgate.Config{Source: bloomgate.File(path)}
	a := startWithRedis(t, rdb, cfg)
	waitForUpload(t, rdb, a)
	resets := a.log.Stats().Resets
	a.Close()
	a.publishChanges("2")
	a.publishChanges("3")
	requireNoError(t, rdb.XTrimMaxLen(t.Context(), "sluice:{shops}:log", 1).Err())
	b := startWithRedis(t, rdb, cfg)
	skipIfReset(t, resets, a)
	b.expectVerdict(unverified, "2")
	b.publishChanges("4")
	writeList(t, path, makeIDRange(1, 4)...)
	b.waitUntilExact(makeIDRange(1, 4)...)
}

func TestPendingIDsSurviveRedisDataLoss(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]any{"flushed": {"flushall"}, "evicted": {"del", pendingIDsKey}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rdb := newRedis(t)
			cfg := bloomgate.Config{Source: bloomgate.File(newList(t, "1"))}
			a := startWithRedis(t, rdb, cfg)
			a.publishChanges("2")
			time.Sleep(200 * time.Millisecond) // so that a is idle
			requireNoError(t, rdb.Do(t.Context(), command...).Err())
			startWithRedis(t, rdb, cfg).waitUntilExact("1", "2")
			a.waitUntilExact("1", "2")
		})
	}
}

// A batch job keeps no learnt IDs, so the log is the only place where its announce is.
func TestWriteOnlyChangeThatOpensAnEpochIsKept(t *testing.T) {
	t.Parallel()
	rdb := newRedis(t)
	in := startWithRedis(t, rdb, bloomgate.Config{Source: bloomgate.File(newList(t, "1"))})
	job, err := changelog.New(t.Context(), changelog.Config{Resource: in.res, Lease: time.Second, WriteOnly: true})
	requireNoError(t, err)
	defer func() { _ = job.Close() }()
	in.waitUntilExact("1")
	resets := in.log.Stats().Resets
	requireNoError(t, rdb.Del(t.Context(), "sluice:{shops}:log").Err())
	err = job.Changed(t.Context(), "2")
	in.waitUntilExact("1")
	if skipIfReset(t, resets+1, in); err == nil {
		in.waitUntilExact("2")
	}
}

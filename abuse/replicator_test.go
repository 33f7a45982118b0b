package abuse

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/test/testenv"
)

var strict = Config{Misses: 5, Detector: DetectorOff}

// startTwo gives both instances the same time.
func startTwo(t *testing.T, client redis.UniversalClient, cfg Config) (a, b *app) {
	t.Parallel()
	a, b = start(t, client, cfg), start(t, client, cfg)
	b.clock.Set(a.clock.Now())
	return a, b
}

// settled lets an edit pass that a busy machine has only made late.
func settled(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrNotShared) {
		must(t, err)
	}
}

func TestBlocksAndLiftsReachTheFleet(t *testing.T) {
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"one server": func(t *testing.T) redis.UniversalClient { return testenv.Client(t, testenv.RedisAddr(t)) },
		"cluster":    func(t *testing.T) redis.UniversalClient { return testenv.StartCluster(t).Client(t) },
	} {
		t.Run(name, func(t *testing.T) {
			client := connect(t)
			a, b := startTwo(t, client, strict)
			a.block(scanner)
			b.await(scanner, true)
			late := start(t, client, strict)
			late.clock.Set(a.clock.Now())
			late.await(scanner, true)
			settled(t, b.Lift(t.Context(), netip.MustParseAddr(scanner)))
			a.await(scanner, false)
			late.await(scanner, false)
		})
	}
}

func TestKeysExpireAndBlocksEndEverywhere(t *testing.T) {
	client := testenv.StartRedis(t).Client()
	a, b := startTwo(t, client, strict)
	a.block(scanner)
	b.await(scanner, true)
	keys := client.Keys(t.Context(), "*").Val()
	if len(keys) == 0 {
		t.Fatal("Redis holds no key")
	}
	for _, key := range keys {
		if ttl := client.TTL(t.Context(), key).Val(); ttl <= 0 || ttl > 62*time.Minute {
			t.Errorf("%s lives for %v", key, ttl)
		}
	}
	b.clock.Advance(time.Minute)
	b.wantRefuses(scanner, false)
	if b.block(scanner); b.onlyBlock().Strike != 2 {
		t.Fatalf("the first strike was not shared: %+v", b.onlyBlock())
	}
}

func TestRequestsNeverCallRedis(t *testing.T) {
	server := testenv.StartRedis(t)
	a := start(t, server.Client(), strict)
	a.Close() // stops the exchange, so that any call would be a request's own
	a.res.Watch(a.watch)
	must(t, server.Do("CONFIG", "RESETSTAT").Err())
	a.block(scanner)
	a.wantRefuses(visitor, false)
	for command := range server.Client().InfoMap(t.Context(), "commandstats").Val()["Commandstats"] {
		switch command {
		case "cmdstat_config|resetstat", "cmdstat_hello", "cmdstat_client|setinfo", "cmdstat_client", "cmdstat_ping", "cmdstat_subscribe", "cmdstat_unsubscribe":
		default:
			t.Errorf("Redis saw %s", command)
		}
	}
	if a.Stats().Unshared != 1 {
		t.Fatalf("%+v", a.Stats())
	}
}

func TestAnOutageLosesNothing(t *testing.T) {
	server := testenv.StartRedis(t)
	a, b := startTwo(t, server.Client(), strict)
	const lifted, during = "198.51.100.20", "198.51.100.21"
	a.block(scanner)
	a.block(lifted)
	b.await(scanner, true)
	b.await(lifted, true)

	server.Kill()
	b.wantRefuses(scanner, true)
	a.block(during)
	if err := a.Lift(t.Context(), netip.MustParseAddr(lifted)); !errors.Is(err, ErrNotShared) {
		t.Fatalf("Lift: %v", err)
	}
	a.wantRefuses(lifted, false)
	late := start(t, server.Client(), strict)
	late.clock.Set(a.clock.Now())

	server.Start() // empty
	for _, other := range []*app{b, late} {
		other.await(scanner, true)
		other.await(during, true)
		other.await(lifted, false)
	}
}

func TestAnyLostKeyIsRefilled(t *testing.T) {
	for i, name := range []string{"meta", "records", "expiry", "models"} {
		t.Run(name, func(t *testing.T) {
			client := testenv.Client(t, testenv.RedisAddr(t))
			a, b := startTwo(t, client, strict)
			settled(t, a.LoadModel(t.Context(), flatModel("kept", 1)))
			a.block(scanner)
			b.await(scanner, true)
			must(t, client.Del(t.Context(), a.replicator.keys[i]).Err(), client.ScriptFlush(t.Context()).Err())
			late := start(t, client, strict)
			late.clock.Set(a.clock.Now())
			a.replicator.requestSync()
			late.await(scanner, true)
			late.awaitModel("kept")
		})
	}
}

func TestAShadowInstanceBlocksNobodyElsewhere(t *testing.T) {
	client := testenv.Client(t, testenv.RedisAddr(t))
	trying := strict
	trying.Shadow = true
	a, b := start(t, client, trying), start(t, client, strict)
	b.clock.Set(a.clock.Now())
	a.scan(scanner, 20)
	testenv.WaitUntil(t, "the decision to arrive", func() bool { return b.Stats().Shadowed == 1 })
	b.wantRefuses(scanner, false)
	b.block(scanner)
}

func TestRedisHoldsABoundedNumberOfRecords(t *testing.T) {
	client := testenv.StartRedis(t).Client()
	a := start(t, client, strict)
	const most = 10
	args := []any{"", 0, "epoch", "news", most, maxBatchSize, 0, ""}
	for i := range 3 * most {
		args = append(args, i, 60_000+i)
	}
	must(t, syncScript.Run(t.Context(), client, a.replicator.keys, args...).Err())
	for _, key := range a.replicator.keys[1:3] {
		if n := client.ZCard(t.Context(), key).Val(); n != most {
			t.Errorf("%s holds %d records, want %d", key, n, most)
		}
	}
}

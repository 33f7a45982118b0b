package redisclient

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/test/testenv"
)

// A fallback client that is not checked again keeps calling a dead cluster primary.
func TestRefusedConnectionIsReportedOnlyForTheFallback(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClient(&redis.Options{Addr: testenv.FreeAddr(t), MaxRetries: -1, DialerRetries: 1})
	t.Cleanup(func() { _ = rdb.Close() })
	app, fallback := newCallTarget(rdb), newCallTarget(rdb)
	s := &sharedClient{rdb: rdb, failover: &clientFailover{app: app}}
	for _, active := range []*callTarget{nil, fallback} {
		s.failover.fallback.Store(active)
		if err := s.sendDirect(t.Context(), redis.NewCmd(t.Context(), "ping")); err != nil {
			t.Fatal(err)
		}
	}
	if len(app.failures) != 0 || len(fallback.failures) != 1 {
		t.Errorf("reported failures: app %d, fallback %d; expected 0 and 1", len(app.failures), len(fallback.failures))
	}
}

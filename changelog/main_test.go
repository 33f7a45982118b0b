package changelog_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const lease = time.Second

// instance is a log and a record of the changes and resets that it received.
type instance struct {
	*changelog.Log

	mu         sync.Mutex
	received   map[string]changelog.Kind
	resetCount int
}

func startInstance(t testing.TB, resource middleware.Config, cfg changelog.Config) *instance {
	t.Helper()
	if resource.Route == "" {
		resource.Route = "/shops/:id"
	}
	if resource.Logger == nil {
		resource.Logger = slog.New(slog.DiscardHandler)
	}
	res, err := middleware.New(resource)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	cfg.Resource = res
	log, err := changelog.New(context.Background(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	in := &instance{Log: log, received: make(map[string]changelog.Kind)}
	log.Subscribe(changelog.Subscriber{
		Apply: func(_ time.Time, changes []changelog.Change) {
			in.mu.Lock()
			defer in.mu.Unlock()
			for _, c := range changes {
				in.received[c.ID] = c.Kind
			}
		},
		Reset: func(time.Time) {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.resetCount++
		},
	})
	return in
}

func startMember(t testing.TB, rdb redis.UniversalClient) *instance {
	t.Helper()
	return startInstance(t, middleware.Config{Redis: rdb}, changelog.Config{Lease: lease})
}

func (in *instance) hasReceived(id string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.received[id] != 0
}

func (in *instance) getResetCount() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.resetCount
}

func waitUntilSynchronized(t testing.TB, instances ...*instance) {
	t.Helper()
	testenv.WaitUntil(t, "every instance is synchronized, in one epoch", func() bool {
		first, _ := instances[0].Position()
		for _, in := range instances {
			if at, _ := in.Position(); !in.Sure(time.Now()) || at.Epoch != first.Epoch {
				return false
			}
		}
		return true
	})
}

// publishAndVerify checks the guarantee: once Changed returns, each reader has the ID, has been reset,
// or is unsynchronized.
func publishAndVerify(t *testing.T, writer *instance, id string, readers ...*instance) {
	t.Helper()
	before := make([]int, len(readers))
	for i, r := range readers {
		before[i] = r.getResetCount()
	}
	if err := writer.Changed(t.Context(), id); err != nil {
		t.Fatal(err)
	}
	for i, r := range readers {
		if r.Sure(time.Now()) && !r.hasReceived(id) && r.getResetCount() == before[i] {
			t.Errorf("reader %d is synchronized, but has not received %s", i, id)
		}
	}
}

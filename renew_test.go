package sluice_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/test/testenv"
)

// renewals returns a stack for each config, each renewed from the one before, all open and sure.
func renewals(t *testing.T, configs ...sluice.Config) (stacks []*sluice.Stack) {
	t.Helper()
	for _, cfg := range configs {
		cfg.Route, cfg.Log, cfg.Explain = "/shops/:id", noLag, true
		if stacks == nil {
			stacks = append(stacks, newStack(t, cfg))
			continue
		}
		next, err := stacks[len(stacks)-1].Renew(t.Context(), quiet(cfg))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = next.Close() })
		stacks = append(stacks, next)
	}
	for _, s := range stacks {
		testenv.WaitUntil(t, "the log is sure", func() bool { return s.Log().Sure(time.Now()) })
	}
	return stacks
}

func TestRenewalsDoNotEchoThroughRedis(t *testing.T) {
	t.Parallel()
	for name, configs := range map[string]func(a, b *redis.Client) []sluice.Config{
		"a new client for the same server": func(a, b *redis.Client) []sluice.Config {
			return []sluice.Config{{Redis: a}, {Redis: b}}
		},
		"a rename that is taken back": func(a, _ *redis.Client) []sluice.Config {
			return []sluice.Config{{Redis: a}, {Redis: a, Name: "renamed"}, {Redis: a}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr := testenv.RedisAddr(t)
			stacks := renewals(t, configs(testenv.Client(t, addr), testenv.Client(t, addr))...)
			if err := stacks[0].Changed(t.Context(), "7"); err != nil {
				t.Fatal(err)
			}
			for i, s := range stacks {
				if n := s.Log().Stats().Announced; n != 1 {
					t.Errorf("stack %d announced one write %d times", i, n)
				}
			}
		})
	}
}

func TestAnOldStacksWriteReachesTheNewest(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, stacks []*sluice.Stack, announce func(old *sluice.Stack) error) {
		t.Helper()
		db := newTable(0)
		newest := serve(db.handle, stacks[len(stacks)-1])
		expect(t, newest, get, "/shops/7", "404 origin")
		expect(t, newest, get, "/shops/7", "404 negcache")
		testenv.Send(serve(db.handle), put, "/shops/7")
		if err := announce(stacks[0]); err != nil {
			t.Fatal(err)
		}
		expect(t, newest, get, "/shops/7", "200 origin")
	}
	t.Run("past a stack that cannot read the ID", func(t *testing.T) {
		stacks := renewals(t, sluice.Config{}, sluice.Config{ID: middleware.IDRule{Kind: middleware.UUID}}, sluice.Config{})
		check(t, stacks, func(old *sluice.Stack) error { return old.Changed(t.Context(), "7") })
	})
	t.Run("of unknown IDs, from another fleet", func(t *testing.T) {
		stacks := renewals(t, sluice.Config{Redis: testenv.Client(t, testenv.RedisAddr(t))}, sluice.Config{})
		check(t, stacks, func(old *sluice.Stack) error { return old.ChangedAll(t.Context()) })
	})
}

func TestRenewSeesASliceEditedInPlace(t *testing.T) {
	cfg := quiet(sluice.Config{Route: "/shops/:id", Explain: true})
	cfg.Limits.Keys = []ratelimit.KeyLimit{{Name: "second", Limit: ratelimit.PerHour(100)}}
	old := newStack(t, cfg)
	cfg.Limits.Keys[0].Limit = ratelimit.PerHour(1)
	next, err := old.Renew(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = next.Close() }()
	r := serve(newTable(1).handle, next)
	expect(t, r, get, "/shops/1", "200 origin")
	expect(t, r, get, "/shops/1", "429 ratelimit")
}

func TestRenewAfterCloseFails(t *testing.T) {
	cfg := sluice.Config{Route: "/shops/:id"}
	app := newApp(t, sluice.AppConfig{Resources: []sluice.Config{cfg}})
	_ = app.Close()
	_, appErr := app.Renew(t.Context(), sluice.AppConfig{})
	_, stackErr := app.Stack("shops").Renew(t.Context(), cfg)
	if !errors.Is(appErr, changelog.ErrClosed) || !errors.Is(stackErr, changelog.ErrClosed) {
		t.Errorf("App.Renew: %v; Stack.Renew: %v", appErr, stackErr)
	}
}

func TestOldStacksDeleteStaysADelete(t *testing.T) {
	stacks := renewals(t, sluice.Config{}, sluice.Config{Name: "renamed"})
	var received []changelog.Change
	stacks[1].Log().Subscribe(changelog.Subscriber{Apply: func(_ time.Time, changes []changelog.Change) { received = append(received, changes...) }})
	if err := stacks[0].Deleted(t.Context(), "7"); err != nil || !slices.Equal(received, []changelog.Change{{ID: "7", Kind: changelog.Deleted}}) {
		t.Errorf("the new stack received %v; error %v", received, err)
	}
}

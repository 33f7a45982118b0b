package attack

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// actor repeats one step at a fixed pace, which bounds the load.
type actor struct {
	every time.Duration
	step  func(n int)
}

func (a actor) play(ctx context.Context) {
	ticker := time.NewTicker(a.every)
	defer ticker.Stop()
	for n := 0; ctx.Err() == nil; n++ {
		a.step(n)
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// cast takes its addresses from the range reserved for benchmarks. They are only ever text in a
// header, and differ between runs so that a Redis does not hold the last run against them.
func (r *run) cast() []actor {
	block := rand.IntN(128)
	honest := func(n int) string { return fmt.Sprintf("198.18.%d.%d", (block+n/250)%256, n%250+1) }
	attacker := func(n int) string { return fmt.Sprintf("198.19.%d.%d", block, n) }
	botnet := func() string { return fmt.Sprintf("198.19.%d.%d", 128+rand.IntN(128), 1+rand.IntN(250)) }
	get := func(from string, id, want int) { r.send(from, http.MethodGet, fmt.Sprint("/shops/", id), "", want) }
	popular := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.4, 2, uint64(r.Shops-1))
	const name = `{"name": "Pop-up shop"}`
	var closed string

	return []actor{
		// Visitors look at eight shops each, mostly popular ones.
		{5 * time.Millisecond, func(n int) { get(honest(n/8), 1+int(popular.Uint64()), http.StatusOK) }},
		// Owners open a shop, see it at once, and close it.
		{500 * time.Millisecond, func(n int) {
			if path := r.send(honest(n), http.MethodPost, "/shops", name, http.StatusCreated); path != "" {
				r.send(honest(n), http.MethodGet, path, "", http.StatusOK)
				r.send(honest(n), http.MethodDelete, path, "", http.StatusNoContent)
			}
		}},
		// Malformed IDs.
		{5 * time.Millisecond, func(n int) {
			r.send(botnet(), http.MethodGet, "/shops/"+[]string{"-1", "0", "admin", "99999999999999999999", "1.5"}[n%5], "", hostile)
		}},
		// One client floods.
		{time.Millisecond, func(n int) { get(attacker(1), 1+n%100, hostile) }},
		// One client repeats a request, under the rate limit.
		{20 * time.Millisecond, func(int) { get(attacker(2), 7, hostile) }},
		// One client walks through absent IDs, under the rate limit.
		{15 * time.Millisecond, func(n int) { get(attacker(3), 5_000_000+n, hostile) }},
		// Many clients ask for random absent IDs: cache penetration.
		{time.Millisecond, func(int) { get(botnet(), 10_000_000+rand.IntN(1_000_000_000), hostile) }},
		// Many clients ask for a deleted shop, which the filter still holds.
		{25 * time.Millisecond, func(int) {
			if closed != "" {
				r.send(botnet(), http.MethodGet, closed, "", hostile)
			} else if closed = r.send(botnet(), http.MethodPost, "/shops", name, hostile); closed != "" {
				r.send(botnet(), http.MethodDelete, closed, "", hostile)
			}
		}},
	}
}

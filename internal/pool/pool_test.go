package pool_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/pool"
)

func TestValueIsClosedByItsLastHolder(t *testing.T) {
	var events []string
	acquire := func(h *pool.Holder, name string, settings ...string) {
		open := func() (string, error) { events = append(events, "open "+name); return name, nil }
		if _, err := h.Acquire(pool.NewKey(settings...), open, func(name string) { events = append(events, "close "+name) }); err != nil {
			t.Fatal(err)
		}
	}
	var p pool.Pool
	first, second := p.NewHolder(), p.NewHolder()
	settings := []string{"a", "b"}
	acquire(first, "1", settings...)
	acquire(second, "2", "a", "b")
	settings[1] = "c"
	acquire(second, "3", settings...)
	first.Release()
	events = append(events, "first released")
	second.Release()
	second.Release()
	if expected := []string{"open 1", "open 3", "first released", "close 3", "close 1"}; !slices.Equal(events, expected) {
		t.Errorf("events %q, expected %q", events, expected)
	}
}

func TestFailedOpenLeavesNoEntry(t *testing.T) {
	holder, failure := new(pool.Pool).NewHolder(), errors.New("failure")
	defer holder.Release()
	if _, err := holder.Acquire(pool.NewKey(1), func() (int, error) { return 0, failure }, func(int) {}); !errors.Is(err, failure) {
		t.Errorf("first Acquire: %v", err)
	}
	if value, err := holder.Acquire(pool.NewKey(1), func() (int, error) { return 7, nil }, func(int) {}); value != 7 || err != nil {
		t.Errorf("second Acquire: %d, %v", value, err)
	}
}

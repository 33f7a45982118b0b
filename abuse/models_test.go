package abuse

import (
	"errors"
	"fmt"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func (a *app) awaitModel(name string) {
	a.t.Helper()
	testenv.WaitUntil(a.t, "the model "+name, func() bool { return a.Model().Name == name })
}

func TestTheFleetLoadsAndRollsBack(t *testing.T) {
	a, b := startTwo(t, testenv.Client(t, testenv.RedisAddr(t)), Config{Detector: DetectorEnforce})
	browse := func(client string) {
		for range 150 {
			b.get(client, shop(1))
		}
	}
	settled(t, a.LoadModel(t.Context(), flatModel("nobody", 1)))
	settled(t, a.LoadModel(t.Context(), flatModel("everybody", -1)))
	b.awaitModel("everybody")
	browse(scanner)
	b.wantRefuses(scanner, true)

	settled(t, b.Rollback(t.Context()))
	a.awaitModel("nobody")
	browse(visitor)
	b.wantRefuses(visitor, false)

	settled(t, a.Rollback(t.Context()))
	b.awaitModel("default")
	if err := b.Rollback(t.Context()); !errors.Is(err, ErrNoRollback) || b.Model().Source != "built-in" {
		t.Fatalf("got %v, %+v", err, b.Model())
	}
}

func TestABadModelChangesNothing(t *testing.T) {
	a := start(t, nil, Config{Model: flatModel("own", 1)})
	err := a.LoadModel(t.Context(), []byte(`{"sluice_model":2}`))
	if m := a.Model(); !errors.Is(err, ErrBadModel) || m.Name != "own" || m.Source != "config" || m.Rollbacks != 0 {
		t.Fatalf("got %v, %+v", err, m)
	}
}

func TestTheLastFiveModelsAreKeptOnceEach(t *testing.T) {
	a := start(t, nil, Config{})
	for i := range 16 {
		must(t, a.LoadModel(t.Context(), flatModel(fmt.Sprint(i/2), 1)))
	}
	must(t, a.Rollback(t.Context()))
	if m := a.Model(); m.Name != "6" || m.Rollbacks != 4 {
		t.Fatalf("%+v", m)
	}
}

func TestALaterReleasesModelLeavesTheOneBefore(t *testing.T) {
	a := start(t, testenv.Client(t, testenv.RedisAddr(t)), Config{})
	a.replicator.applyRemoteModels(fmt.Sprintf(`{"revision":1,"loaded":[%s,{"sluice_model":2}]}`, flatModel("readable", 1)))
	if m := a.Model(); m.Name != "readable" {
		t.Fatalf("%+v", m)
	}
}

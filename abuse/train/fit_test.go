//go:build !race

// Fitting runs on one goroutine, and the race detector would make it take minutes.

package train

import (
	"bytes"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func fit(t *testing.T, cfg Config) []byte {
	t.Helper()
	file, err := Fit(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func evaluate(t *testing.T, trial Trial) *Report {
	t.Helper()
	report, err := Evaluate(t.Context(), trial)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestFitRepeatsForASeedAndLearnsFromAList(t *testing.T) {
	testenv.RequireLong(t)
	log := sampleLog()
	plain := fit(t, Config{Traffic: read(t, log), Seed: 1})
	if !bytes.Equal(plain, fit(t, Config{Traffic: read(t, log), Seed: 1})) {
		t.Error("one seed gave two models")
	}
	listed := read(t, log)
	if n, err := listed.MarkBad(strings.NewReader("10.9.0.0/24")); n != 8 || err != nil {
		t.Fatalf("%d listed, %v", n, err)
	}
	without := evaluate(t, Trial{Model: plain, Traffic: listed})
	if missed := without.AllAttacks.Missed; missed.Model >= missed.Budget || without.Listed.Missed.Model != 4 {
		t.Errorf("without the list:\n%v", without)
	}
	with := evaluate(t, Trial{Model: fit(t, Config{Traffic: listed, Seed: 1}), Traffic: listed})
	if with.Listed.Count != 4 || with.Listed.Missed.Model != 0 {
		t.Errorf("with the list:\n%v", with)
	}
}

func TestTheBuiltInModelOnSitesThatItNeverSaw(t *testing.T) {
	testenv.RequireLong(t)
	r := evaluate(t, Trial{Seed: 7})
	if missed := r.AllAttacks.Missed; 2*missed.Both > missed.Baseline || r.Flagged.Both > r.Clients/400 {
		t.Errorf("\n%v", r)
	}
}

package app

import (
	"net/http"
	"testing"

	"github.com/sluice/sluice/bench/internal/control"
)

func TestTrialsNeverRepeatAnAbsentID(t *testing.T) {
	seen, calls := map[string]bool{}, 0
	a := &App{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen[r.URL.Path] = true
		calls++
		w.WriteHeader(http.StatusNotFound)
	})}
	for range 2 {
		if _, err := a.time(control.Trial{Workload: "absent", Seconds: 0.05}); err != nil {
			t.Fatal(err)
		}
	}
	if len(seen) != calls {
		t.Errorf("%d IDs in %d calls", len(seen), calls)
	}
}

func TestTrialSendsWritesAsPUTs(t *testing.T) {
	puts := 0
	a := &App{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			puts++
		}
		w.WriteHeader(http.StatusOK)
	})}
	if _, err := a.time(control.Trial{Workload: "writes", Seconds: 0.05, Constant: true}); err != nil || puts == 0 {
		t.Errorf("%d PUTs, error %v", puts, err)
	}
}

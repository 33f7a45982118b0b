package app

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/pprof"
	"runtime"
	"runtime/metrics"

	"github.com/sluice/sluice/bench/internal/control"
)

func (a *App) mountControl() {
	a.Mux.HandleFunc("/counters", func(w http.ResponseWriter, _ *http.Request) {
		counters := control.Counters{
			Redis:        a.redisCalls.Load(),
			Origin:       a.Origin.calls.Load(),
			OriginAbsent: a.Origin.absent.Load(),
			Queries:      a.Origin.queries.Load(),
			Exports:      a.exports.Load(),
			LiveHeap:     runtimeMetric("/gc/heap/live:bytes"),
		}
		if a.RedisFailures != nil {
			counters.RedisFailures = a.RedisFailures()
		}
		_ = json.NewEncoder(w).Encode(counters)
	})
	a.Mux.HandleFunc("/time", func(w http.ResponseWriter, r *http.Request) {
		var trial control.Trial
		var timing control.Timing
		err := json.NewDecoder(r.Body).Decode(&trial)
		if err == nil {
			timing, err = a.time(trial)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(timing)
	})
	a.Mux.HandleFunc("/spans", func(_ http.ResponseWriter, r *http.Request) {
		a.exports.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
	})
	a.Mux.HandleFunc("/profile/cpu", pprof.Profile)
	a.Mux.HandleFunc("/profile/mutex", func(w http.ResponseWriter, r *http.Request) {
		defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
		pprof.Handler("mutex").ServeHTTP(w, r)
	})
}

func runtimeMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

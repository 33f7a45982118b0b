package main

import (
	"fmt"
	"log"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/bench/internal/report"
	"github.com/sluice/sluice/bench/internal/rig"
	"github.com/sluice/sluice/bench/internal/workload"
)

type harness struct {
	options
	scope   *rig.Scope
	site    *rig.Site
	invalid int
}

// entry is one contender's samples on one workload. One bad run voids them all.
type entry[S any] struct {
	rig.Contender
	server  *rig.Server
	samples []S
	err     error
}

// heat is the contenders of a table on one workload.
type heat[S any] struct {
	workload string
	entries  []*entry[S]
}

// method is how a table measures. warm and profile may be nil.
type method[S any] struct {
	rate, rounds int
	warm         func(*rig.Server)
	measure      func(*rig.Server) S
	profile      func(server *rig.Server, prefix string)
}

// race gives each workload fresh servers, and runs them in turn, round after round.
func race[S any](h *harness, t table, m method[S]) []heat[S] {
	h.site.Rate = m.rate
	var heats []heat[S]
	for _, w := range t.workloads {
		log.Printf("%s: %s", t.name, w.Name)
		h.scope.Must(rig.Within(h.scope.Context(), func(s *rig.Scope) {
			heats = append(heats, runHeat(h, s, t, w, m))
		}))
	}
	return heats
}

func runHeat[S any](h *harness, s *rig.Scope, t table, w workload.Workload, m method[S]) heat[S] {
	result := heat[S]{workload: w.Name}
	for _, c := range t.contenders {
		result.entries = append(result.entries, &entry[S]{Contender: c})
	}
	// each starts with another contender every round, so that none always follows the same one.
	each := func(round int, step func(*entry[S])) {
		for i := range result.entries {
			e := result.entries[(i+round)%len(result.entries)]
			if e.err != nil {
				continue
			}
			e.err = s.Try(func() { step(e) })
			s.Must(s.Context().Err())
			if e.err != nil {
				log.Printf("%s on %s: %v", e.Name, w.Name, e.err)
				e.samples = nil
				h.invalid++
			}
		}
	}
	each(0, func(e *entry[S]) { e.server = h.site.Start(s, e.Contender, w) })
	each(0, func(e *entry[S]) { e.server.Await() })
	if m.warm != nil {
		each(0, func(e *entry[S]) { m.warm(e.server) })
	}
	for round := range m.rounds {
		each(round, func(e *entry[S]) { e.samples = append(e.samples, m.measure(e.server)) })
	}
	each(0, func(e *entry[S]) {
		if e.Ours && h.profile != "" && m.profile != nil {
			m.profile(e.server, filepath.Join(h.profile, t.name+"."+w.Name+"."+e.Name))
		}
	})
	return result
}

// series returns one figure of a contender. It is empty if that did not run, or ran wrongly.
func (h heat[S]) series(contender string, figure func(S) float64) report.Series {
	var series report.Series
	for _, e := range h.entries {
		if e.Name == contender {
			for _, sample := range e.samples {
				series = append(series, figure(sample))
			}
			break
		}
	}
	return series
}

func printFailures[S any](heats []heat[S]) {
	for _, heat := range heats {
		for _, e := range heat.entries {
			if e.err != nil {
				why, _, _ := strings.Cut(e.err.Error(), "\n")
				fmt.Printf("No figures for %s on %s: %s.\n\n", e.Name, heat.workload, why)
			}
		}
	}
}

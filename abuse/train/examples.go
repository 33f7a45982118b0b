package train

import (
	"context"
	"math/rand/v2"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/simulate"
)

const (
	perAttack   = 24 // examples kept
	perOrdinary = 6
	maxOrdinary = 10_000 // clients that give examples; all of them set the threshold
	brokenPages = 500

	// ordinaryWeight is what all ordinary clients weigh against all attackers: a false block is
	// far worse than a late one.
	ordinaryWeight = 8
)

// history is a client's features at each moment that it was scored.
type history []behavior.Features

// examples is what a model learns from.
type examples struct {
	ordinary, pages []history // pages: simulated visitors of broken pages
	listed          []history
	attacks         [simulate.NumKinds][]history // the addresses of one attack share a history
	// ordinaryClients also counts those that asked too little to be scored.
	ordinaryClients int
}

func (m *mix) histories() []history {
	histories := make([]history, m.clients)
	m.run(func(r *request, f *behavior.Features) {
		if f != nil && (int(r.who) >= len(m.base.clients) || !m.base.clients[r.who].heldOut) {
			histories[r.who] = append(histories[r.who], *f)
		}
	})
	return histories
}

// addTraffic adds t's training half, and rounds attacks of each kind on it.
func (x *examples) addTraffic(ctx context.Context, r *rand.Rand, t *Traffic, rounds int) {
	for who, h := range t.mix().histories() {
		switch c := t.clients[who]; {
		case c.heldOut:
		case c.bad:
			x.listed = keep(x.listed, h)
		default:
			x.ordinary = keep(x.ordinary, h)
			x.ordinaryClients++
		}
	}
	for ; rounds > 0 && ctx.Err() == nil; rounds-- {
		m := t.mix()
		attacks := m.addAttacks(r, simulate.Training)
		histories := m.histories()
		for kind, g := range attacks {
			// With no order to the IDs, a scraper does just what a search engine does.
			if simulate.Kind(kind) == simulate.Scraping && t.site.Opaque {
				continue
			}
			var all history
			for _, h := range histories[g.first:g.end] {
				all = append(all, h...)
			}
			x.attacks[kind] = keep(x.attacks[kind], all)
		}
	}
}

// scored mixes clients into t, and returns the histories of those that were scored.
func (t *Traffic) scored(clients []simulate.Client) (histories []history) {
	m := t.mix()
	g := m.add(clients)
	for _, h := range m.histories()[g.first:g.end] {
		histories = keep(histories, h)
	}
	return histories
}

func keep(histories []history, h history) []history {
	if len(h) == 0 {
		return histories
	}
	return append(histories, h)
}

// row is one example.
type row struct {
	x      [behavior.NumFeatures]float64
	bad    bool
	weight float64
}

// rows draws the examples. Each kind of attack weighs the same, and the listed clients as much as
// all the kinds together.
func (x *examples) rows(r *rand.Rand) (rows []row) {
	rows = draw(r, rows, x.ordinary, perOrdinary, false, ordinaryWeight)
	rows = draw(r, rows, x.pages, perOrdinary, false, 1)
	rows = draw(r, rows, x.listed, perAttack, true, 1)
	for _, kind := range x.attacks {
		rows = draw(r, rows, kind, perAttack, true, 1/float64(simulate.NumKinds))
	}
	return rows
}

// draw appends up to each examples from every history, which together weigh weight.
func draw(r *rand.Rand, rows []row, histories []history, each int, bad bool, weight float64) []row {
	first := len(rows)
	for _, i := range r.Perm(len(histories))[:min(len(histories), maxOrdinary)] {
		h := histories[i]
		for _, at := range r.Perm(len(h))[:min(len(h), each)] {
			next := row{bad: bad}
			for j, value := range h[at].Inputs() {
				next.x[j] = float64(value)
			}
			rows = append(rows, next)
		}
	}
	for i := first; i < len(rows); i++ {
		rows[i].weight = weight / float64(len(rows)-first)
	}
	return rows
}

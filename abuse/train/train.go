// Package train fits and evaluates models for the abuse layer. It is what sluice train runs.
package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sluice/sluice/abuse/internal/model"
	"github.com/sluice/sluice/abuse/internal/simulate"
)

// DefaultFalseRate is one client in 2,000.
const DefaultFalseRate = 0.0005

const (
	attackRounds = 60 // on a log

	simulatedSites   = 40
	simulatedClients = 800 // on each site
	simulatedRounds  = 4

	// Fewer scored clients than this say too little of what is ordinary.
	minOrdinary = 5
	// With fewer than this, simulated ordinary clients fill the gaps between them.
	ampleOrdinary = 200
)

// Fitting and evaluating draw from separate streams, whatever the seed.
const (
	fitStream = iota
	evaluateStream
)

// Config says how to fit a model.
type Config struct {
	// Traffic is what to learn from, beside simulated attacks on it. Only its training half gives
	// examples. Nil means simulated sites, as for the built-in model.
	Traffic *Traffic
	// Name is stored in the model. Empty means "unnamed".
	Name string
	// Seed decides all that is random. The same input and seed give the same file on one kind of CPU.
	Seed uint64
	// FalseRate is the share of ordinary training clients that the model may flag.
	// Zero means DefaultFalseRate.
	FalseRate float64
}

// Fit returns a model file, for abuse.Config.Model or Guard.LoadModel.
func Fit(ctx context.Context, cfg Config) ([]byte, error) {
	cfg.FalseRate = cmp.Or(cfg.FalseRate, DefaultFalseRate)
	if !(cfg.FalseRate > 0 && cfg.FalseRate <= 0.1) {
		return nil, fmt.Errorf("train: FalseRate %v: use a share above 0 and up to 0.1, such as 0.001 for one client in a thousand", cfg.FalseRate)
	}
	r := rand.New(rand.NewPCG(cfg.Seed, fitStream))
	x, origin, err := gather(ctx, r, cfg.Traffic)
	if err != nil {
		return nil, err
	}
	file, err := fitNetwork(ctx, r, x.rows(r))
	if err != nil {
		return nil, err
	}
	file.Name, file.TrainedOn = cmp.Or(cfg.Name, "unnamed"), fmt.Sprintf("%s; seed %d", origin, cfg.Seed)
	m, err := model.New(file)
	if err != nil {
		return nil, fmt.Errorf("train: %w", err)
	}
	raise := max(0, bar(m, x.ordinary, int(cfg.FalseRate*float64(x.ordinaryClients))), bar(m, x.pages, 0))
	file.Threshold = new(trim(*file.Threshold + raise))
	data, err := json.MarshalIndent(file, "", "  ")
	return append(data, '\n'), err
}

func gather(ctx context.Context, r *rand.Rand, t *Traffic) (x *examples, origin string, err error) {
	x = new(examples)
	if t == nil {
		for range simulatedSites {
			x.addTraffic(ctx, r, simulated(r, simulatedClients), simulatedRounds)
		}
		return x, fmt.Sprintf("simulated traffic only: %d ordinary clients on %d sites, and attacks", x.ordinaryClients, simulatedSites), ctx.Err()
	}
	x.addTraffic(ctx, r, t, attackRounds)
	// A log may happen to lack the lesson that a page of dead links is not a scan.
	x.pages = t.scored(simulate.BrokenPages(r, t.site, brokenPages))
	switch {
	case ctx.Err() != nil:
		return nil, "", ctx.Err()
	case len(x.ordinary) < minOrdinary:
		return nil, "", fmt.Errorf("train: only %d clients in the training half asked enough to be scored (8 requests, over more than a minute), and %d are needed: give a longer log",
			len(x.ordinary), minOrdinary)
	case len(x.listed) == 0 && slices.ContainsFunc(t.clients, func(c client) bool { return c.bad }):
		return nil, "", errors.New("train: no listed client in the training half asked enough to be scored (8 requests, over more than a minute): list more, or leave the list out")
	}
	origin = fmt.Sprintf("a log's %d ordinary and %d listed clients, and simulated attacks", x.ordinaryClients, len(x.listed))
	if len(x.ordinary) < ampleOrdinary {
		x.ordinary = append(x.ordinary, t.scored(simulate.Ordinary(r, t.site, ampleOrdinary))...)
		origin += " and ordinary clients"
	}
	return x, origin, nil
}

// bar returns a score that no more than allowed of the clients ever pass.
func bar(m *model.Model, clients []history, allowed int) float64 {
	const margin = 0.01 // above what trimming the threshold can take away
	if allowed >= len(clients) {
		return math.Inf(-1)
	}
	peaks := make([]float64, len(clients))
	for i, h := range clients {
		peaks[i] = math.Inf(-1)
		for at := range h {
			peaks[i] = max(peaks[i], m.Score(&h[at]))
		}
	}
	slices.Sort(peaks)
	return peaks[len(peaks)-1-allowed] + margin
}

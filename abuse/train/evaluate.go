package train

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/sluice/sluice/abuse/internal/model"
	"github.com/sluice/sluice/abuse/internal/simulate"
)

const evaluationRounds = 50

// Trial says what to evaluate.
type Trial struct {
	// Model is a model file. Empty means the built-in model.
	Model []byte
	// Traffic is what attacks are mixed into. Nil means simulated sites that Fit never sees.
	Traffic *Traffic
	// Seed decides the attacks.
	Seed uint64
	// Tuning reports on the training half of the clients and of the attack settings, not on the
	// held-out ones. Use it while trying options, and keep the others for one last look.
	Tuning bool
}

// Evaluate mixes simulated attacks into the traffic, one of each kind at a time, and compares the
// model with the default miss budget and with a leaky bucket.
func Evaluate(ctx context.Context, trial Trial) (*Report, error) {
	m, err := model.Default()
	if len(trial.Model) > 0 {
		m, err = model.Parse(trial.Model)
	}
	if err != nil {
		return nil, fmt.Errorf("train: %w", err)
	}
	settings := simulate.HeldOut
	if trial.Tuning {
		settings = simulate.Training
	}
	report := newReport(m, trial)
	r := rand.New(rand.NewPCG(trial.Seed, evaluateStream))
	var worst []verdict
	for range evaluationRounds {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		t := trial.Traffic
		if t == nil {
			t = simulated(r, simulatedClients)
		}
		mixed := t.mix()
		attacks := mixed.addAttacks(r, settings)
		verdicts := mixed.judge(m)
		for kind, g := range attacks {
			report.Attacks[kind].add(verdicts[g.first:g.end])
			report.AllAttacks.add(verdicts[g.first:g.end])
		}
		if own := verdicts[:len(t.clients)]; trial.Traffic == nil {
			report.addClients(t.clients, own, false)
		} else {
			worst = worse(worst, own)
		}
	}
	if t := trial.Traffic; t != nil {
		report.addClients(t.clients, worst, !trial.Tuning)
	}
	return report, nil
}

// worse joins two rounds: a client that was flagged in either counts as flagged.
func worse(before, now []verdict) []verdict {
	for who, v := range before {
		for method, at := range v.at {
			if at != 0 {
				now[who].at[method] = at
			}
		}
	}
	return now
}

package model

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice/sluice/abuse/internal/behavior"
)

const maxCauses = 4

// Squash is the units' activation: shaped like tanh, and cheaper.
func Squash(x float64) float64 { return x / math.Sqrt(1+x*x) }

// Score returns how far f is above the threshold, in log odds. Above zero is a scanner.
func (m *Model) Score(f *behavior.Features) float64 {
	x := m.scaled(f)
	return m.run(&x)
}

func (m *Model) scaled(f *behavior.Features) (x [behavior.NumFeatures]float64) {
	inputs := f.Inputs()
	for i, at := range m.features {
		x[i] = (float64(inputs[at]) - m.Inputs[i].Typical) / m.Inputs[i].Scale
	}
	return x
}

func (m *Model) run(x *[behavior.NumFeatures]float64) float64 {
	score := -*m.Threshold
	for i := range m.Units {
		u := &m.Units[i]
		sum := u.Bias
		for j, w := range u.Weights {
			sum += w * x[j]
		}
		score += u.Out * Squash(sum)
	}
	return score
}

// Cause is a feature's part in a score.
type Cause struct {
	Feature string
	Value   float64
	// Weight is how much of the score the feature added.
	Weight float64
}

// Explain returns the features that most raised f's score above a typical client's, strongest
// first. It walks from the typical client to f one feature at a time, in many small rounds: a
// single step would find no cause where several features are each enough.
func (m *Model) Explain(f *behavior.Features) []Cause {
	const rounds = 8
	target := m.scaled(f)
	causes := make([]Cause, len(m.features))
	var x [behavior.NumFeatures]float64
	score := m.run(&x)
	for range rounds {
		for i, at := range m.features {
			x[i] += target[i] / rounds
			next := m.run(&x)
			causes[i] = Cause{behavior.Names[at], float64(f[at]), causes[i].Weight + next - score}
			score = next
		}
	}
	causes = slices.DeleteFunc(causes, func(c Cause) bool { return c.Weight <= 0 })
	slices.SortStableFunc(causes, func(a, b Cause) int { return cmp.Compare(b.Weight, a.Weight) })
	return causes[:min(len(causes), maxCauses)]
}

package train

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"
	"gonum.org/v1/gonum/stat"

	"github.com/sluice/sluice/abuse/internal/behavior"
	"github.com/sluice/sluice/abuse/internal/model"
)

const (
	units      = 10
	iterations = 300
	// decay keeps weights small, so that the score is smooth where there were no examples.
	decay = 1e-4

	// The parameters are each unit's weights, bias and output weight, and last the output's bias.
	biasAt    = behavior.NumFeatures
	outAt     = biasAt + 1
	unitWidth = outAt + 1
	numParams = units*unitWidth + 1
)

// fitNetwork returns a model whose threshold is at even odds. It rescales rows.
func fitNetwork(ctx context.Context, r *rand.Rand, rows []row) (model.File, error) {
	file := model.File{Format: model.Format, Inputs: standardize(rows)}
	start := make([]float64, numParams)
	for i := range start {
		start[i] = r.NormFloat64() / 4
	}
	o := &objective{rows: rows, gradient: make([]float64, numParams)}
	result, err := optimize.Minimize(optimize.Problem{
		Func:   func(params []float64) float64 { return o.at(params).loss },
		Grad:   func(gradient, params []float64) { copy(gradient, o.at(params).gradient) },
		Status: func() (optimize.Status, error) { return optimize.NotTerminated, ctx.Err() },
	}, start, &optimize.Settings{MajorIterations: iterations, GradientThreshold: 1e-5}, new(optimize.LBFGS))
	if err != nil {
		return file, fmt.Errorf("train: fitting the model: %w", err)
	}
	for unit := range slices.Chunk(result.X[:numParams-1], unitWidth) {
		for i := range unit {
			unit[i] = trim(unit[i])
		}
		file.Units = append(file.Units, model.Unit{Weights: unit[:biasAt], Bias: unit[biasAt], Out: unit[outAt]})
	}
	file.Threshold = new(trim(-result.X[numParams-1]))
	return file, nil
}

// trim drops digits that only lengthen the file.
func trim(x float64) float64 { return math.Round(x*1e5) / 1e5 }

func standardize(rows []row) (inputs []model.Input) {
	for j, name := range behavior.Names {
		var all, ordinary []float64
		for _, r := range rows {
			if all = append(all, r.x[j]); !r.bad {
				ordinary = append(ordinary, r.x[j])
			}
		}
		// The floor is for a feature that never varies, as the steps between UUIDs.
		in := model.Input{Feature: name, Typical: trim(stat.Mean(ordinary, nil)), Scale: trim(max(stat.PopStdDev(all, nil), 0.05))}
		for i := range rows {
			rows[i].x[j] = (rows[i].x[j] - in.Typical) / in.Scale
		}
		inputs = append(inputs, in)
	}
	return inputs
}

// objective is the weighted log loss. It keeps its last result, since the optimizer asks for the
// loss and the gradient apart and one pass gives both.
type objective struct {
	rows     []row
	params   []float64
	loss     float64
	gradient []float64
}

func (o *objective) at(params []float64) *objective {
	if slices.Equal(o.params, params) {
		return o
	}
	o.params = slices.Clone(params)
	o.loss = decay / 2 * floats.Dot(params, params)
	floats.ScaleTo(o.gradient, decay, params)
	for i := range o.rows {
		o.add(&o.rows[i])
	}
	return o
}

func (o *objective) add(r *row) {
	var active [units]float64
	score := o.params[numParams-1]
	for u := range active {
		p := o.params[u*unitWidth:]
		active[u] = model.Squash(p[biasAt] + floats.Dot(p[:biasAt], r.x[:]))
		score += p[outAt] * active[u]
	}
	sign := 1.0
	if r.bad {
		sign = -1
	}
	wrong := sign * score
	o.loss += r.weight * (max(wrong, 0) + math.Log1p(math.Exp(-math.Abs(wrong))))

	slope := sign * r.weight / (1 + math.Exp(-wrong))
	o.gradient[numParams-1] += slope
	for u, a := range active {
		g := o.gradient[u*unitWidth:]
		flat := 1 - a*a // Squash's derivative is this to the power of 1.5
		inner := slope * o.params[u*unitWidth+outAt] * flat * math.Sqrt(max(flat, 0))
		floats.AddScaled(g[:biasAt], inner, r.x[:])
		g[biasAt] += inner
		g[outAt] += slope * a
	}
}

// Package model reads, checks and runs the detector's model: a neural network with one hidden
// layer, over named features.
package model

import (
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/sluice/sluice/abuse/internal/behavior"
)

const (
	// Format is the version of File that this release writes.
	Format = 1
	// MaxBytes is the largest file that Parse reads.
	MaxBytes = 256 << 10

	maxUnits = 64
	maxText  = 500
	// With weights and scales inside these bounds no sum can overflow.
	maxWeight = 1e6
	minScale  = 1e-6
)

// File is a model as it is stored.
type File struct {
	Format int    `json:"sluice_model"`
	Name   string `json:"name"`
	// TrainedOn says in words where the data came from.
	TrainedOn string  `json:"trained_on"`
	Inputs    []Input `json:"inputs"`
	Units     []Unit  `json:"units"`
	// Threshold is the sum of the units above which a client is flagged.
	Threshold *float64 `json:"threshold"`
}

// Input is one feature, which the units read as (value - Typical) / Scale.
type Input struct {
	Feature string `json:"feature"`
	// Typical is the mean over ordinary clients.
	Typical float64 `json:"typical"`
	Scale   float64 `json:"scale"`
}

// Unit adds Out * Squash(Bias + Weights·inputs) to the score.
type Unit struct {
	Weights []float64 `json:"weights"`
	Bias    float64   `json:"bias"`
	Out     float64   `json:"out"`
}

// Model is a checked File. It never changes.
type Model struct {
	File
	// ID is a digest of the content, whatever the file's layout.
	ID string
	// JSON is the file with no white space.
	JSON json.RawMessage

	features []int // where each input is in behavior.Features
}

// Read parses the file at path.
func Read(path string) (*Model, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

//go:generate go run ../../../cmd/sluice train -o default.json --name default

//go:embed default.json
var defaultFile []byte

// Default returns the built-in model.
func Default() (*Model, error) { return Parse(defaultFile) }

// Parse reads a model file.
func Parse(data []byte) (*Model, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the model is larger than %d KiB: give a file that sluice train wrote", MaxBytes>>10)
	}
	var f File
	err := json.Unmarshal(data, &f)
	// A later format may not fit these fields, and its version is then the better message.
	if f.Format > Format {
		return nil, fmt.Errorf("the model has format %d, and this release reads up to %d: upgrade, or train it again", f.Format, Format)
	}
	if err != nil {
		return nil, fmt.Errorf("not a model file, which is JSON with finite numbers: %w", err)
	}
	return New(f)
}

// New checks f.
func New(f File) (*Model, error) {
	switch {
	case f.Format != Format:
		return nil, errors.New(`not a model file: it lacks "sluice_model": 1`)
	case len(f.Name) > maxText || len(f.TrainedOn) > maxText:
		return nil, fmt.Errorf("the model's name and trained_on may have %d bytes each", maxText)
	case len(f.Inputs) == 0:
		return nil, errors.New("the model has no inputs")
	case len(f.Units) == 0 || len(f.Units) > maxUnits:
		return nil, fmt.Errorf("the model has %d units: it needs 1 to %d", len(f.Units), maxUnits)
	case f.Threshold == nil || !sane(*f.Threshold):
		return nil, fmt.Errorf("the model needs a threshold within ±%g", maxWeight)
	}
	m := &Model{File: f}
	for _, in := range f.Inputs {
		at := slices.Index(behavior.Names[:], in.Feature)
		switch {
		case at < 0:
			return nil, fmt.Errorf("the model reads the feature %.64q, and this release has only %v", in.Feature, behavior.Names)
		case slices.Contains(m.features, at):
			return nil, fmt.Errorf("the model lists the feature %q twice", in.Feature)
		case !sane(in.Typical, in.Scale) || in.Scale < minScale:
			return nil, fmt.Errorf("the model's feature %q needs a typical value within ±%g and a scale from %g to %[2]g", in.Feature, maxWeight, minScale)
		}
		m.features = append(m.features, at)
	}
	for i, u := range f.Units {
		if len(u.Weights) != len(f.Inputs) {
			return nil, fmt.Errorf("the model's unit %d has %d weights for %d inputs", i+1, len(u.Weights), len(f.Inputs))
		}
		if !sane(u.Weights...) || !sane(u.Bias, u.Out) {
			return nil, fmt.Errorf("the model's unit %d has a weight that is not a number within ±%g", i+1, maxWeight)
		}
	}
	var err error
	if m.JSON, err = json.Marshal(f); err != nil {
		return nil, fmt.Errorf("the model cannot be stored: %w", err)
	}
	sum := sha256.Sum256(m.JSON)
	m.ID = hex.EncodeToString(sum[:6])
	return m, nil
}

// sane is false for NaN too.
func sane(numbers ...float64) bool {
	return !slices.ContainsFunc(numbers, func(x float64) bool { return !(math.Abs(x) <= maxWeight) })
}

package abuse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/abuse/internal/model"
)

// MaxModelBytes is the size of the largest model file.
const MaxModelBytes = model.MaxBytes

const maxLoaded = 5

var (
	// ErrBadModel is wrapped by LoadModel's error for a file that it refuses.
	ErrBadModel = errors.New("the model was refused")
	// ErrNoRollback means that no model has been loaded, so there is none to take back.
	ErrNoRollback = errors.New("no model is loaded over the configured one, so there is nothing to roll back")
)

// ModelInfo describes the model that serves.
type ModelInfo struct {
	// ID is a digest of the model's content.
	ID        string   `json:"id"`
	Name      string   `json:"name"`
	TrainedOn string   `json:"trained_on"`
	Features  []string `json:"features"`
	// Source is "built-in", "config" or "loaded".
	Source string `json:"source"`
	// ChangedAt is the time of the latest load or rollback, or zero.
	ChangedAt time.Time `json:"changed_at,omitzero"`
	// Rollbacks is how many times Rollback can be called.
	Rollbacks int `json:"rollbacks"`
}

// history is the models loaded over the configured one, oldest first. Its JSON is what the fleet
// stores, and the highest Revision, a time in Unix microseconds, wins.
type history struct {
	Revision int64             `json:"revision"`
	Loaded   []json.RawMessage `json:"loaded"`
}

type serving struct {
	*model.Model
	source  string
	history history
}

type models struct {
	base    serving
	mu      sync.Mutex // serializes writers
	serving atomic.Pointer[serving]
}

func newModels(base *model.Model, source string) *models {
	m := &models{base: serving{Model: base, source: source}}
	m.serving.Store(&m.base)
	return m
}

func (m *models) history() history { return m.serving.Load().history }

// applyHistory uses h if it is newer. If its last model does not open here, as when a later release
// loaded it, the newest one that does serves, and the error says why.
func (m *models) applyHistory(h history) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if h.Revision <= m.history().Revision {
		return nil
	}
	return m.serve(h)
}

func (m *models) serve(h history) (problems error) {
	next := m.base
	next.history = h
	for _, file := range slices.Backward(h.Loaded) {
		loaded, err := model.Parse(file)
		if err == nil {
			next.Model, next.source = loaded, "loaded"
			break
		}
		problems = errors.Join(problems, err)
	}
	m.serving.Store(&next)
	return problems
}

type edit func(loaded []json.RawMessage) ([]json.RawMessage, error)

func (m *models) edit(now time.Time, change edit) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := m.history()
	loaded, err := change(slices.Clone(h.Loaded))
	if err != nil {
		return err
	}
	_ = m.serve(history{Revision: max(now.UnixMicro(), h.Revision+1), Loaded: loaded}) // applyHistory has reported any parse error
	return nil
}

// Model describes the model that serves on this instance.
func (g *Guard) Model() ModelInfo {
	m := g.models.serving.Load()
	info := ModelInfo{ID: m.ID, Name: m.Name, TrainedOn: m.TrainedOn, Source: m.source, Rollbacks: len(m.history.Loaded)}
	for _, in := range m.Inputs {
		info.Features = append(info.Features, in.Feature)
	}
	if m.history.Revision != 0 {
		info.ChangedAt = time.UnixMicro(m.history.Revision)
	}
	return info
}

// LoadModel makes the fleet serve a file that sluice train wrote, until the next load or rollback.
// The last five are kept. With ErrBadModel nothing changes; with ErrNotShared it serves here.
func (g *Guard) LoadModel(ctx context.Context, file []byte) error {
	m, err := model.Parse(file)
	if err != nil {
		return fmt.Errorf("abuse: %w: %w", ErrBadModel, err)
	}
	return g.editModels(ctx, func(loaded []json.RawMessage) ([]json.RawMessage, error) {
		// A load that is sent twice takes one rollback to undo.
		if n := len(loaded); n == 0 || !slices.Equal(loaded[n-1], m.JSON) {
			loaded = append(loaded, m.JSON)
		}
		return loaded[max(0, len(loaded)-maxLoaded):], nil
	})
}

// Rollback undoes the latest load on the whole fleet. Before the first lies the configured model.
// Blocks that the model made stay until they end or are lifted.
func (g *Guard) Rollback(ctx context.Context) error {
	return g.editModels(ctx, func(loaded []json.RawMessage) ([]json.RawMessage, error) {
		if len(loaded) == 0 {
			return nil, fmt.Errorf("abuse: %w", ErrNoRollback)
		}
		return loaded[:len(loaded)-1], nil
	})
}

func (g *Guard) editModels(ctx context.Context, change edit) error {
	// Catch up first, so as to build on what the other instances have loaded.
	unreachable := g.replicator.flush(ctx)
	if err := g.models.edit(g.res.Now(), change); err != nil {
		return err
	}
	info := g.Model()
	g.res.Logger().Info("sluice: the abuse model was changed", "id", info.ID, "name", info.Name, "source", info.Source)
	if unreachable != nil {
		return unreachable
	}
	return g.replicator.flush(ctx)
}

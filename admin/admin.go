// Package admin serves Sluice's dashboard, health checks and admin API as one http.Handler.
//
// Give it a listener of its own, or mount it under any prefix with http.StripPrefix.
package admin

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/admin/internal/monitor"
	"github.com/sluice/sluice/rules"
)

// Config says what to show and who may see it.
type Config struct {
	// Stacks are the resources, each with a name of its own. The handler does not close them.
	Stacks []*sluice.Stack
	// Rules is the engine that the API edits. Nil means the first that a stack has, if any.
	Rules *rules.Engine
	// Token is needed for all but the health checks. Empty means that the handler is read-only and
	// serves this machine alone.
	Token string
	// Metrics serves /metrics. Nil means that there is no such path.
	Metrics http.Handler
	// ListUpstreams returns a proxy's servers, for the overview. Nil means that there are none.
	ListUpstreams func() []Upstream
	// Instance names this process in the list of instances. Empty means its host name and process ID.
	Instance string
	// Logger is nil for slog.Default().
	Logger *slog.Logger
}

// Handler is the dashboard and the admin API. It records the stacks' traffic from New to Close.
type Handler struct {
	access        access
	mux           *http.ServeMux
	logger        *slog.Logger
	monitor       *monitor.Monitor
	listUpstreams func() []Upstream // may be nil

	mu      sync.Mutex // orders SetStacks with itself and with Close
	closed  bool
	current atomic.Pointer[subjects]
}

// subjects is what a reload replaces.
type subjects struct {
	stacks []*sluice.Stack
	rules  *rules.Engine
}

// New checks cfg and starts recording. It makes no network call.
func New(cfg Config) (*Handler, error) {
	access, err := newAccess(cfg.Token)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	h := &Handler{
		listUpstreams: cfg.ListUpstreams,
		access:        access,
		logger:        cmp.Or(cfg.Logger, slog.Default()),
		monitor:       monitor.Start(cmp.Or(cfg.Instance, fmt.Sprintf("%s/%d", host, os.Getpid()))),
	}
	h.mux = h.routes(cfg.Metrics)
	if err := h.SetStacks(cfg.Stacks, cfg.Rules); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// SetStacks replaces Config.Stacks and Config.Rules. Call it before closing the old stacks.
// A resource that keeps its name keeps its history. After an error nothing has changed.
func (h *Handler) SetStacks(stacks []*sluice.Stack, engine *rules.Engine) error {
	var sources []monitor.Source
	for i, s := range stacks {
		if s == nil {
			return fmt.Errorf("admin: Stacks[%d] is nil: pass what sluice.New returned", i)
		}
		if name := s.Resource().Name(); stackNamed(stacks[:i], name) != nil {
			return fmt.Errorf("admin: two stacks are named %q: give one another Name", name)
		}
		engine = cmp.Or(engine, s.Rules())
		sources = append(sources, monitor.Source{Resource: s.Resource(), Read: func() monitor.Reading { return readingOf(s) }})
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.closed {
		h.current.Store(&subjects{slices.Clone(stacks), engine})
		h.monitor.SetSources(sources)
	}
	return nil
}

// Close stops the recording.
func (h *Handler) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.monitor.Close()
}

func stackNamed(stacks []*sluice.Stack, name string) *sluice.Stack {
	for _, s := range stacks {
		if s.Resource().Name() == name {
			return s
		}
	}
	return nil
}

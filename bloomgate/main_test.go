package bloomgate_test

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/clock"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // the fleet's tests mostly wait for leases
	testenv.Main(m)
}

const (
	pass       = "pass"
	absent     = "absent"
	unverified = "unverified"
)

var defaultClient = netip.MustParseAddr("192.0.2.1")

// fakeTable is a database in a map.
type fakeTable struct {
	mu             sync.Mutex
	ids            map[string]bool
	err            error
	pause          func(context.Context) // runs once a scan has taken its copy of the IDs
	completedScans atomic.Int64          // scans that ran to the end
}

func newFakeTable(n int) *fakeTable {
	r := &fakeTable{ids: make(map[string]bool)}
	for i := range n {
		r.ids[strconv.Itoa(i+1)] = true
	}
	return r
}

func (r *fakeTable) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *fakeTable) insert(id string) { r.set(func() { r.ids[id] = true }) }

// blockNextScan makes the next scan wait, with its IDs already read, until release is called.
func (r *fakeTable) blockNextScan() (begun <-chan struct{}, release func()) {
	started, released := make(chan struct{}), make(chan struct{})
	r.set(func() {
		r.pause = func(ctx context.Context) {
			close(started)
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
	})
	return started, func() { close(released) }
}

func (r *fakeTable) asSource() bloomgate.Source { return bloomgate.Func(r.scan) }

func (r *fakeTable) scan(ctx context.Context, yield func(string) bool) error {
	r.mu.Lock()
	ids, err, pause := slices.Sorted(maps.Keys(r.ids)), r.err, r.pause
	r.pause = nil
	r.mu.Unlock()
	if pause != nil {
		pause(ctx)
	}
	for i, id := range ids {
		if err != nil && i >= len(ids)/2 {
			break
		}
		if !yield(id) {
			return nil
		}
	}
	if err == nil && ctx.Err() == nil {
		r.completedScans.Add(1)
	}
	return err
}

// newRangeSource lists 1 to n.
func newRangeSource(n int) bloomgate.Source {
	return bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
		for i := 1; i <= n && yield(strconv.Itoa(i)); i++ {
		}
		return nil
	})
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// instance is one process's gate.
type instance struct {
	*bloomgate.Gate
	t         testing.TB
	res       *middleware.Resource
	log       *changelog.Log
	logOutput *logBuffer
	// isVerifying leaves Authoritative and UnsureBudget as configured.
	isVerifying bool
}

// newInstance makes all but the gate.
func newInstance(t testing.TB, resource middleware.Config, holdOff time.Duration) *instance {
	t.Helper()
	in := &instance{t: t, logOutput: new(logBuffer)}
	resource.Route, resource.Logger = cmp.Or(resource.Route, "/shops/:id"), slog.New(slog.NewTextHandler(in.logOutput, nil))
	var err error
	in.res, err = middleware.New(resource)
	requireNoError(t, err)
	t.Cleanup(in.res.Close)
	in.log, err = changelog.New(t.Context(), changelog.Config{Resource: in.res, Lease: time.Second, HoldOff: holdOff})
	requireNoError(t, err)
	t.Cleanup(func() { _ = in.log.Close() })
	return in
}

// openGate makes a gate with no false positives. Unless isVerifying, its verdicts show the state of its filter.
func (in *instance) openGate(cfg bloomgate.Config) (err error) {
	cfg.Resource, cfg.Log, cfg.Authoritative = in.res, in.log, cfg.Authoritative || !in.isVerifying
	if cfg.FalsePositiveRate == 0 {
		cfg.FalsePositiveRate = 1e-9
	}
	if cfg.UnsureBudget == 0 && !in.isVerifying {
		cfg.UnsureBudget = -1
	}
	if cfg.MinRebuildGap == 0 {
		cfg.MinRebuildGap = 100 * time.Millisecond
	}
	if cfg.AskTimeout == 0 {
		cfg.AskTimeout = time.Minute
	}
	if in.Gate, err = bloomgate.New(in.t.Context(), cfg); err == nil {
		in.t.Cleanup(in.Close)
	}
	return err
}

func startInstance(t testing.TB, resource middleware.Config, cfg bloomgate.Config) *instance {
	t.Helper()
	in := newInstance(t, resource, -1)
	requireNoError(t, in.openGate(cfg))
	return in
}

// startVerifying starts a gate with the default evidence rules.
func startVerifying(t testing.TB, resource middleware.Config, cfg bloomgate.Config) *instance {
	t.Helper()
	resource.Explain = true
	in := newInstance(t, resource, -1)
	in.isVerifying = true
	requireNoError(t, in.openGate(cfg))
	return in
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (in *instance) stop() {
	in.Close()
	_ = in.log.Close()
}

func (in *instance) freezeClock() *clock.Manual {
	c := clock.At(time.Date(2019, 5, 1, 0, 0, 0, 0, time.UTC))
	in.res.RunOn(c)
	return c
}

func (in *instance) getVerdict(id string) string { return in.getVerdictFor(defaultClient, id) }

func (in *instance) getVerdictFor(client netip.Addr, id string) string {
	waits := in.res.Waits(context.Background())
	if outcome, ok := in.Admit(&waits, id, client, in.res.Now()); !ok {
		return outcome.Reason()
	}
	return pass
}

func (in *instance) expectVerdict(expected string, ids ...string) {
	in.t.Helper()
	for _, id := range ids {
		if got := in.getVerdict(id); got != expected {
			in.t.Fatalf("%q: got %s, expected %s\n%+v\n%s", id, got, expected, in.Stats(), in.logOutput)
		}
	}
}

func (in *instance) waitForVerdict(expected, id string) {
	in.t.Helper()
	testenv.WaitUntil(in.t, id+" is "+expected, func() bool { return in.getVerdict(id) == expected })
}

// waitUntilExact waits until the gate rejects again. None of ids may be absent on the way there, and
// all must pass by then.
func (in *instance) waitUntilExact(ids ...string) {
	in.t.Helper()
	testenv.WaitUntil(in.t, "the gate rejects, and passes its IDs", func() bool {
		all := in.getVerdict("987654321") == absent
		for _, id := range ids {
			actual := in.getVerdict(id)
			if all = all && actual == pass; actual == absent {
				in.t.Fatalf("false 404 for %s\n%s", id, in.logOutput)
			}
		}
		return all
	})
}

func (in *instance) publishChanges(ids ...string) {
	in.t.Helper()
	requireNoError(in.t, in.log.Changed(in.t.Context(), ids...))
}

func (in *instance) rebuildFilter() {
	in.t.Helper()
	requireNoError(in.t, in.Rebuild(in.t.Context()))
}

// newEngine serves db behind the gate.
func (in *instance) newEngine(db *fakeTable) *gin.Engine {
	r := gin.New()
	r.Use(in.Handler())
	get := func(c *gin.Context) {
		db.set(func() {
			if id, _ := in.res.Canonical(c.Param("id")); db.ids[id] {
				c.String(http.StatusOK, "found")
			} else {
				c.String(http.StatusNotFound, "origin")
			}
		})
	}
	r.Match([]string{http.MethodGet, http.MethodHead}, "/shops/:id", get)
	r.GET("/shops/:id/reviews", get)
	r.PUT("/shops/:id", func(c *gin.Context) { db.insert(c.Param("id")) })
	for _, path := range []string{"/shops/search", "/users/:id"} {
		r.GET(path, func(*gin.Context) {})
	}
	return r
}

package bloomgate_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

var (
	intResource    = middleware.Config{}
	uuidResource   = middleware.Config{ID: middleware.IDRule{Kind: middleware.UUID}}
	stringResource = middleware.Config{ID: middleware.IDRule{Kind: middleware.String}}
	errUnavailable = errors.New("the database is down")
)

func TestRequests(t *testing.T) {
	db := newFakeTable(10)
	r := startInstance(t, middleware.Config{Explain: true}, bloomgate.Config{Source: db.asSource()}).newEngine(db)
	for _, c := range []struct {
		method, path string
		status       int
		layer        string
	}{
		{"GET", "/shops/7", 200, "origin"},
		{"GET", "/shops/007", 200, "origin"},
		{"GET", "/shops/99", 404, "bloomgate"},
		{"HEAD", "/shops/99", 404, "bloomgate"},
		{"GET", "/shops/99/reviews", 404, "bloomgate"},
		{"GET", "/shops/x", 404, "origin"},
		{"GET", "/shops/search", 200, "origin"},
		{"GET", "/users/99", 200, ""},
		{"PUT", "/shops/99", 200, "origin"},
		{"GET", "/shops/99", 200, "origin"},
	} {
		got := testenv.Send(r, c.method, c.path)
		if layer := got.Header().Get(middleware.LayerHeader); got.Code != c.status || layer != c.layer {
			t.Errorf("%s %s: %d at %q, expected %d at %q", c.method, c.path, got.Code, layer, c.status, c.layer)
		}
	}
}

func TestShadowStopsNothing(t *testing.T) {
	db := newFakeTable(1)
	in := startInstance(t, intResource, bloomgate.Config{Source: db.asSource(), Shadow: true})
	if got := testenv.Get(in.newEngine(db), "/shops/2").Body.String(); got != "origin" || !in.Shadow() {
		t.Errorf("got %q", got)
	}
	in.expectVerdict(absent, "2")
}

func TestStartOnAnEmptyTable(t *testing.T) {
	in := startInstance(t, intResource, bloomgate.Config{Source: newFakeTable(0).asSource()})
	in.expectVerdict(absent, "1")
	in.publishChanges("1")
	in.expectVerdict(pass, "1")
	requireNoError(t, in.log.Deleted(t.Context(), "2"))
	in.expectVerdict(absent, "2")
}

func TestFoldedIDs(t *testing.T) {
	db := newFakeTable(0)
	db.ids = map[string]bool{"abc": true, "Crème": true, "pad   ": true, "Straße": true}
	in := startInstance(t, stringResource, bloomgate.Config{Source: db.asSource()})
	in.expectVerdict(pass, "ABC", "abc ", "ａｂｃ", "creme", "CRÈME", "cre\u0300me", "pad", "STRASSE")
	in.expectVerdict(absent, "abd", " abc", "a-bc")
	exact := startInstance(t, stringResource, bloomgate.Config{Source: db.asSource(), ExactIDs: true})
	exact.expectVerdict(pass, "abc", "pad")
	exact.expectVerdict(absent, "ABC", "Creme")
}

func TestBadConfig(t *testing.T) {
	ok := newRangeSource(1)
	for expected, cfg := range map[string]bloomgate.Config{
		"Source: it is nil":       {},
		"Func(nil)":               {Source: bloomgate.Func(nil)},
		"*sql.DB is nil":          {Source: bloomgate.SQL(nil, "shops", "id")},
		"no path":                 {Source: bloomgate.File("")},
		"URL is malformed":        {Source: bloomgate.URL("ftp://x")},
		"FalsePositiveRate: NaN":  {Source: ok, FalsePositiveRate: math.NaN()},
		"FalsePositiveRate: 1":    {Source: ok, FalsePositiveRate: 1},
		"Headroom: 25":            {Source: ok, Headroom: 25},
		`Methods: "get"`:          {Source: ok, Methods: []string{"get"}},
		"RebuildEvery: 60ns":      {Source: ok, RebuildEvery: 60},
		"MaxLearnt: -1":           {Source: ok, MaxLearnt: -1},
		"MaxStaleness: 1ms":       {Source: ok, MaxStaleness: time.Millisecond},
		"panicked: oops":          {Source: bloomgate.Func(func(context.Context, func(string) bool) error { panic("oops") })},
		"are not IDs of kind int": {Source: bloomgate.Func(func(_ context.Context, yield func(string) bool) error { yield("shop-1"); return nil })},
	} {
		if err := newInstance(t, intResource, -1).openGate(cfg); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

func TestFailingSource(t *testing.T) {
	db := newFakeTable(10)
	db.err = errUnavailable
	in := newInstance(t, intResource, -1)
	if err := in.openGate(bloomgate.Config{Source: db.asSource()}); !errors.Is(err, errUnavailable) {
		t.Fatalf("New: %v", err)
	}
	requireNoError(t, in.openGate(bloomgate.Config{Source: db.asSource(), Background: true}))
	testenv.WaitUntil(t, "it has tried twice", func() bool { return in.Stats().Failures > 1 })
	if in.expectVerdict(pass, "9", "99"); in.Ready() {
		t.Error("ready with no filter")
	}
	db.set(func() { db.err = nil })
	testenv.WaitUntil(t, "it is ready", in.Ready)

	db.set(func() { db.err = errUnavailable })
	if err := in.Rebuild(t.Context()); !errors.Is(err, errUnavailable) || in.Stats().LastError == "" {
		t.Fatalf("Rebuild: %v", err)
	}
	in.expectVerdict(pass, "1", "9")
	in.expectVerdict(absent, "99")
	in.Close()
	in.expectVerdict(unverified, "99")
	if err := in.Rebuild(t.Context()); !errors.Is(err, bloomgate.ErrClosed) || in.Ready() {
		t.Errorf("after Close: %v", err)
	}
}

func TestChangeDuringTheFirstScan(t *testing.T) {
	db := newFakeTable(3)
	begun, release := db.blockNextScan()
	in := startInstance(t, intResource, bloomgate.Config{Source: db.asSource(), Background: true})
	<-begun
	in.publishChanges("50")
	release()
	in.waitUntilExact("1", "50")
}

func TestResetDuringAScan(t *testing.T) {
	for _, first := range []bool{true, false} {
		db := newFakeTable(3)
		begun, release := db.blockNextScan()
		in := startInstance(t, intResource, bloomgate.Config{Source: db.asSource(), Background: true})
		if !first {
			release()
			in.waitUntilExact()
			begun, release = db.blockNextScan()
			requireNoError(t, in.log.ChangedAll(t.Context()))
		}
		<-begun
		db.insert("50")
		requireNoError(t, in.log.ChangedAll(t.Context()))
		release()
		in.waitUntilExact("1", "50")
	}
}

func TestScanWaitsForALaggingReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replica, began := newFakeTable(1), time.Now()
		in := newInstance(t, intResource, 2*time.Second)
		requireNoError(t, in.openGate(bloomgate.Config{Source: replica.asSource()}))
		if time.Since(began) > 0 {
			t.Error("the first scan waited, with no write to wait for")
		}
		in.publishChanges("2")
		time.AfterFunc(1900*time.Millisecond, func() { replica.insert("2") })
		in.rebuildFilter()
		in.expectVerdict(pass, "2")
	})
}

func TestAutomaticRebuilds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newFakeTable(10)
		in := startInstance(t, intResource, bloomgate.Config{Source: db.asSource(), MinRebuildGap: time.Minute, RebuildEvery: 3 * time.Minute})
		scansAfter := func(d time.Duration, expected int64) {
			t.Helper()
			time.Sleep(d)
			if synctest.Wait(); db.completedScans.Load() != expected {
				t.Fatalf("%d scans, expected %d", db.completedScans.Load(), expected)
			}
		}
		for i := range 10_000 {
			db.insert(strconv.Itoa(100 + i))
			in.publishChanges(strconv.Itoa(100 + i))
		}
		scansAfter(59*time.Second, 1)
		scansAfter(2*time.Second, 2) // too full
		if s := in.Stats(); s.ExpectedRate > s.TargetRate {
			t.Errorf("%+v", s)
		}
		db.set(func() { delete(db.ids, "1") })
		scansAfter(2*time.Minute, 2)
		scansAfter(time.Minute, 3) // too old
		in.expectVerdict(absent, "1")

		requireNoError(t, in.log.ChangedAll(t.Context()))
		scansAfter(0, 4)
		for range 3 * 60 {
			time.Sleep(time.Second)
			requireNoError(t, in.log.ChangedAll(t.Context()))
		}
		if scans := db.completedScans.Load() - 4; scans > 9 {
			t.Errorf("%d scans for 180 resets in three minutes", scans)
		}
		time.Sleep(61 * time.Second)
		in.expectVerdict(absent, "1")
	})
}

func TestResetDoesNotWaitForAnOlderRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newFakeTable(1)
		in := startInstance(t, intResource, bloomgate.Config{Source: db.asSource(), MinRebuildGap: time.Minute})
		db.set(func() { db.err = errUnavailable })
		_ = in.Rebuild(t.Context())
		db.set(func() { db.err = nil })
		requireNoError(t, in.log.ChangedAll(t.Context()))
		synctest.Wait()
		in.expectVerdict(absent, "2")
	})
}

func TestSourceTooLargeToStageIsReadTwice(t *testing.T) {
	t.Parallel()
	const ids = 2_200_000
	in := startInstance(t, intResource, bloomgate.Config{Source: newRangeSource(ids), FalsePositiveRate: 0.5}) // two hashes, for speed
	if in.expectVerdict(pass, makeIDRange(ids-1000, ids)...); in.Stats().IDs != ids || in.Stats().ExpectedRate > 0.5 {
		t.Errorf("%+v", in.Stats())
	}
}

func TestNoFalseNegativeThroughRebuilds(t *testing.T) {
	db := newFakeTable(200)
	in := startInstance(t, intResource, bloomgate.Config{Source: db.asSource(), MinRebuildGap: time.Millisecond})
	var announced atomic.Int64
	announced.Store(200)
	var all sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	all.Go(func() {
		for random := rand.New(rand.NewPCG(1, 2)); ctx.Err() == nil; {
			db.set(func() { db.err = []error{nil, nil, errUnavailable}[random.IntN(3)] })
			_ = in.Rebuild(ctx)
		}
	})
	all.Go(func() {
		for random := rand.New(rand.NewPCG(3, 4)); ctx.Err() == nil; {
			id := strconv.FormatInt(announced.Load()-random.Int64N(200), 10)
			if in.getVerdict(id) == absent {
				t.Errorf("false 404 for %s", id)
				return
			}
		}
	})
	for random := rand.New(rand.NewPCG(5, 6)); in.Stats().Scans < 100 && !t.Failed(); time.Sleep(20 * time.Microsecond) {
		id := strconv.FormatInt(announced.Load()+1, 10)
		if db.insert(id); random.IntN(100) == 0 {
			requireNoError(t, in.log.ChangedAll(ctx))
		} else {
			in.publishChanges(id)
		}
		announced.Add(1)
	}
	stop()
	all.Wait()
}

func TestSizeAndRate(t *testing.T) {
	t.Parallel()
	const ids, tries = 100_000, 500_000
	in := newInstance(t, intResource, -1)
	var err error
	in.Gate, err = bloomgate.New(t.Context(), bloomgate.Config{Resource: in.res, Source: newRangeSource(ids), Authoritative: true})
	requireNoError(t, err)
	defer in.Close()
	passed := 0
	for i := range tries {
		if in.getVerdict(strconv.Itoa(ids+1+i)) == pass {
			passed++
		}
	}
	if s := in.Stats(); passed > tries*3/100_000 || s.Bytes > ids*35/10 || s.IDs != ids {
		t.Errorf("%d of %d absent IDs passed; %+v", passed, tries, s)
	}

	plain := startInstance(t, intResource, bloomgate.Config{Source: newRangeSource(ids), FalsePositiveRate: 0.01, Headroom: -1})
	testenv.WaitUntil(t, "it has probed", func() bool { return plain.Stats().MeasuredRate > 0 })
	// A million IDs take ten times as much: 1.14 MiB.
	s := plain.Stats()
	if s.Bytes != 119_816 || s.Hashes != 7 || math.Abs(s.ExpectedRate-0.01) > 0.001 || math.Abs(s.MeasuredRate-0.01) > 0.006 {
		t.Errorf("%+v", s)
	}
}

func TestMetrics(t *testing.T) {
	reader := sdk.NewManualReader()
	startInstance(t, middleware.Config{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader))}, bloomgate.Config{Source: newRangeSource(42)})
	var data metricdata.ResourceMetrics
	requireNoError(t, reader.Collect(t.Context(), &data))
	gauges := make(map[string][]metricdata.DataPoint[float64])
	for _, m := range data.ScopeMetrics[0].Metrics {
		if gauge, ok := m.Data.(metricdata.Gauge[float64]); ok {
			gauges[m.Name] = gauge.DataPoints
		}
	}
	if gauges["sluice.filter.ids"][0].Value != 42 || gauges["sluice.filter.unsure"][0].Value != 0 ||
		gauges["sluice.filter.size"][0].Value == 0 || len(gauges["sluice.filter.false_positive_rate"]) != 3 {
		t.Errorf("%v", gauges)
	}
}

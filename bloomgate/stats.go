package bloomgate

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sluice/sluice/bloomgate/internal/verify"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/internal/telemetry"
)

// The values of Stats.Verification.
const (
	byLookup = "lookup"
	byOrigin = "origin"
)

const explainTimeout = 30 * time.Second

// Stats describes a gate at one moment.
type Stats struct {
	// Loaded is false until the first filter is active. Sure means that the change log is synchronized
	// and the filter has every published ID, which every proof needs.
	Loaded, Sure bool
	// Verification says where an ID that the filter lacks is verified: "lookup", "origin", or "" for nowhere.
	Verification string
	// Proof says why such an ID may get 404 with no verification: "feed", "authoritative", "ceiling" for
	// integers above Ceiling only, or "" if it may not.
	Proof   string
	Ceiling int64
	// Feed is zero without Config.Feed.
	Feed changefeed.Stats

	// IDs counts those that the last scan returned and those added since.
	IDs int64
	// Bytes and Hashes are the filter's size and the bits that an ID sets.
	Bytes  int64
	Hashes int
	// Fill is the share of bits that are set.
	Fill float64
	// Age is the time since the filter's scan began.
	Age time.Duration
	// The false-positive rates: as configured, as computed from Fill, and as measured by random probes,
	// which take a few minutes to converge.
	TargetRate, ExpectedRate, MeasuredRate float64

	// Scans and Snapshots count the filters loaded from the source and from Redis.
	Scans, Snapshots uint64
	// Failures counts the loads that failed. LastError is empty if the last one did not.
	Failures  uint64
	LastError string
	// SourceQueries counts polls and batched lookups.
	SourceQueries uint64
	// FoundBehind counts the rows that this instance found before they were published.
	FoundBehind uint64
	// FalseAbsent counts the rows that were found to exist although the gate had evidence for a 404.
	FalseAbsent uint64
	// Learnt is the number of written IDs that are kept until a File or URL source lists them.
	Learnt int
}

// Stats returns the gate's state and totals.
func (g *Gate) Stats() Stats {
	now, scheduler, verifier := g.res.Now(), g.scheduler, g.verifier
	check, state := verifier.CheckState(now), g.filters.GetState()
	s := Stats{
		Loaded: state.Filter != nil, Sure: check.IsSynchronized, Proof: check.Proof, Verification: g.getVerification(check),
		TargetRate: g.cfg.FalsePositiveRate, Feed: g.getFeedStats(),
		Scans: scheduler.ScanCount.Load(), Snapshots: scheduler.SnapshotCount.Load(), Failures: scheduler.FailureCount.Load(),
		SourceQueries: verifier.QueryCount.Load(), FoundBehind: verifier.FoundCount.Load(), FalseAbsent: verifier.FalseAbsentCount.Load(),
	}
	if limit, ok := verifier.GetCeiling(now); ok && s.Sure && s.Proof == "" {
		s.Proof, s.Ceiling = verify.ByCeiling, limit
	}
	if g.pendingIDs != nil {
		s.Learnt = g.pendingIDs.CountIDs()
	}
	if text := scheduler.LastError.Load(); text != nil {
		s.LastError = *text
	}
	if f := state.Filter; f != nil {
		s.IDs, s.Bytes, s.Hashes = state.ScannedIDs+state.AddedIDs.Load(), f.Bytes(), int(f.Hashes)
		s.Fill, s.ExpectedRate, s.Age = f.Fill(), f.Rate(), time.Since(state.ScannedAt)
		s.MeasuredRate = float64(state.ProbePositives.Load()) / float64(max(state.Probes.Load(), 1))
	}
	return s
}

func (g *Gate) getVerification(check verify.Check) string {
	switch {
	case !g.verifier.SelectBucket(check.IsSynchronized).IsEnabled():
		return ""
	case g.verifier.UsesLookup(check.Proof):
		return byLookup
	case g.cfg.Authoritative && check.Proof != "":
		return ""
	}
	return byOrigin
}

func (g *Gate) publishMetrics() (stop func()) {
	readStat := func(read func(Stats) float64) func(telemetry.Emit) {
		return telemetry.Value(func() float64 { return read(g.Stats()) })
	}
	return telemetry.Observe(g.res.Meter(), g.res.Name(),
		telemetry.Series{Name: "sluice.filter.size", Unit: "By", Help: "Memory that the filter takes.",
			Read: readStat(func(s Stats) float64 { return float64(s.Bytes) })},
		telemetry.Series{Name: "sluice.filter.ids", Unit: "{id}", Help: "IDs in the filter.",
			Read: readStat(func(s Stats) float64 { return float64(s.IDs) })},
		telemetry.Series{Name: "sluice.filter.fill", Help: "Share of the filter's bits that are set.",
			Read: readStat(func(s Stats) float64 { return s.Fill })},
		telemetry.Series{Name: "sluice.filter.age", Unit: "s", Help: "Time since the filter's scan began.",
			Read: readStat(func(s Stats) float64 { return s.Age.Seconds() })},
		telemetry.Series{Name: "sluice.filter.learnt", Unit: "{id}", Help: "Written IDs that the source does not list yet.",
			Read: readStat(func(s Stats) float64 { return float64(s.Learnt) })},
		telemetry.Series{Name: "sluice.filter.unsure", Help: "1 while the log is unsynchronized or the filter is incomplete.",
			Read: telemetry.Flag(func() bool { return !g.Stats().Sure })},
		telemetry.Series{Name: "sluice.filter.false_positive_rate", Help: "Share of absent IDs that the filter lets through.",
			Read: func(emit telemetry.Emit) {
				s := g.Stats()
				emit(s.TargetRate, attribute.String("kind", "target"))
				emit(s.ExpectedRate, attribute.String("kind", "expected"))
				emit(s.MeasuredRate, attribute.String("kind", "measured"))
			}},
		telemetry.Series{Name: "sluice.filter.loads", Unit: "{load}", Help: "Filters loaded.", Counter: true,
			Read: func(emit telemetry.Emit) {
				emit(float64(g.scheduler.ScanCount.Load()), attribute.String("from", "source"))
				emit(float64(g.scheduler.SnapshotCount.Load()), attribute.String("from", "snapshot"))
			}},
		telemetry.Series{Name: "sluice.filter.failures", Unit: "{load}", Help: "Loads that failed.", Counter: true,
			Read: telemetry.Value(g.scheduler.FailureCount.Load)},
		telemetry.Series{Name: "sluice.filter.source_queries", Unit: "{query}", Help: "Polls of the source and batched lookups.", Counter: true,
			Read: telemetry.Value(g.verifier.QueryCount.Load)},
		telemetry.Series{Name: "sluice.filter.found_behind", Unit: "{row}", Help: "Rows found before they were published.", Counter: true,
			Read: telemetry.Value(g.verifier.FoundCount.Load)},
		telemetry.Series{Name: "sluice.audit.mismatches", Unit: "{mismatch}", Help: "Responses from memory that the source or the origin contradicted.", Counter: true,
			Read: func(emit telemetry.Emit) {
				emit(float64(g.verifier.FalseAbsentCount.Load()), attribute.String("kind", "false_absent"))
			}},
	)
}

// Explanation is what a gate knows of one ID.
type Explanation struct {
	// ID is the canonical form.
	ID string
	// Loaded and Sure are as in Stats.
	Loaded, Sure bool
	// InFilter means that the ID may exist.
	InFilter bool
	// Verification and Proof are as in Stats, for this ID. Both are empty if it may exist.
	Verification, Proof string
	// Asked is false if the source has no lookup, or SourceError says why the lookup failed.
	Asked, InSource bool
	SourceError     string
}

// Explain looks an ID up in the filter and, outside any budget, in a source that has a lookup. It
// changes nothing. The error is for a malformed ID.
func (g *Gate) Explain(ctx context.Context, id string) (Explanation, error) {
	id, err := g.res.Canonical(id)
	if err != nil {
		return Explanation{}, wrapError(err)
	}
	isLoaded := g.filters.GetState().Filter != nil
	check := g.verifier.CheckID(id, g.res.Now())
	e := Explanation{ID: id, Loaded: isLoaded, Sure: check.IsSynchronized, InFilter: isLoaded && check.MayExist}
	if !check.MayExist {
		e.Verification, e.Proof = g.getVerification(check), check.Proof
	}
	if reader := g.scheduler.Reader.Load(); reader != nil && reader.Lookup != nil {
		ctx, cancel := context.WithTimeout(ctx, explainTimeout)
		defer cancel()
		g.verifier.QueryCount.Add(1)
		found, err := reader.Lookup(ctx, []string{id})
		if e.Asked, e.InSource = err == nil, found[id] != ""; err != nil {
			e.SourceError = err.Error()
		}
	}
	return e, nil
}

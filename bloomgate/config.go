package bloomgate

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// Config describes a gate.
type Config struct {
	// Resource is required.
	Resource *middleware.Resource
	// Source lists the IDs that exist. It is required.
	Source Source
	// Log delivers the changed IDs. Nil means the gate makes and closes its own.
	Log *changelog.Log
	// Shadow counts what would be stopped and stops nothing.
	Shadow bool `key:"shadow"`
	// Background makes New return at once. The gate keeps trying to load, and passes everything
	// until it has. False means New waits, and returns the source's error.
	Background bool
	// Methods lists the request methods that may get 404. The others reach the origin within the
	// client's share. Empty means GET and HEAD: a PUT may create.
	Methods []string `key:"methods"`
	// Public says that it is no secret which IDs exist. False means that once the origin has answered
	// 401, the gate gives no 404 to a caller that the origin has not accepted.
	Public bool

	// Feed reports the rows committed to a SQL source, and so proves the filter current. Nil means none.
	Feed *changefeed.Feed
	// RequireFeed makes the first load fail unless Feed can attach. False means that the gate logs the
	// reason, verifies unknown IDs, and tries again.
	RequireFeed bool
	// Authoritative states that the source, plus the writes that pass through Sluice or call Changed,
	// has every ID. The gate then answers 404 from memory whenever its log is synchronized, and a row
	// written in any other way may get a 404. False means that a 404 needs a lookup or another proof.
	Authoritative bool `key:"authoritative"`
	// MaxStaleness is the greatest age of a feed's heartbeat, or of a poll, that still proves the filter
	// current. A row may get a 404 for this long after its commit. Zero means 1 s.
	MaxStaleness time.Duration `key:"max_staleness"`

	// FalsePositiveRate is the share of absent IDs that may get through. Zero means 0.00003.
	FalsePositiveRate float64 `key:"false_positive_rate"`
	// Headroom is the room for new IDs, as a share of those in the source.
	// Zero means 0.25; negative means none.
	Headroom float64 `key:"headroom" zero:"none"`
	// ExactIDs tells apart string IDs that differ only in case or accents. Set it only if the
	// origin does. False means that all such variants of a known ID pass.
	ExactIDs bool `key:"exact_ids"`

	// RebuildEvery is the age at which the filter is rebuilt. Zero means an hour for SQL and ten
	// minutes for other sources; negative means never.
	RebuildEvery time.Duration `key:"rebuild_every" zero:"none"`
	// MinRebuildGap is the least time between automatic scans. A stale filter is replaced at
	// once, and repeated replacements back off to this. Zero means a minute.
	MinRebuildGap time.Duration `key:"min_rebuild_gap"`
	// NoSnapshots makes this instance scan for itself, and store no filter in Redis.
	NoSnapshots bool `key:"no_snapshots"`

	// AskBudget is how many lookups or origin calls a second may find nothing. A lookup carries up to
	// 1,000 IDs. Zero means 10, after a burst of 200; negative means that no ID is verified.
	AskBudget int `key:"ask_budget" zero:"none"`
	// AskTimeout is how long a request waits for a lookup that has been sent, before it is verified at
	// the origin instead. Zero means 250 ms.
	AskTimeout time.Duration `key:"ask_timeout"`
	// PollEvery is how often a SQL source is queried for its highest integer IDs. Zero means half of
	// MaxStaleness, or 1 s if that is less; negative means never.
	PollEvery time.Duration `key:"poll_every" zero:"none"`
	// UnsureBudget replaces AskBudget while the log is unsynchronized or the filter is incomplete.
	// Zero means 50; negative means none.
	UnsureBudget int `key:"unsure_budget" zero:"none"`

	// StateDir keeps the IDs that were written but that a File or URL source does not list yet.
	// Empty means they are kept in memory, and in Redis if there is one.
	StateDir string
	// MaxLearnt is the most written IDs that are kept until a file or URL lists them.
	// Past it the filter is incomplete. Zero means 100,000.
	MaxLearnt int `key:"max_learnt"`
}

const maxBudget = 1_000_000

func (cfg Config) applyDefaults() (Config, error) {
	if err := validateSource(cfg.Resource, cfg.Source); err != nil {
		return cfg, err
	}
	cfg.Methods = slices.Clone(cfg.Methods)
	if len(cfg.Methods) == 0 {
		cfg.Methods = []string{http.MethodGet, http.MethodHead}
	}
	rebuildEvery := 10 * time.Minute
	if cfg.Source.getSpec().IsSQL {
		rebuildEvery = time.Hour
	}
	cfg.RebuildEvery = cmp.Or(cfg.RebuildEvery, rebuildEvery)
	cfg.FalsePositiveRate = cmp.Or(cfg.FalsePositiveRate, 0.00003)
	cfg.Headroom = max(cmp.Or(cfg.Headroom, 0.25), 0)
	cfg.MinRebuildGap = cmp.Or(cfg.MinRebuildGap, time.Minute)
	cfg.AskBudget = cmp.Or(cfg.AskBudget, 10)
	cfg.AskTimeout = cmp.Or(cfg.AskTimeout, 250*time.Millisecond)
	cfg.MaxStaleness = cmp.Or(cfg.MaxStaleness, time.Second)
	cfg.PollEvery = cmp.Or(cfg.PollEvery, min(cfg.MaxStaleness/2, time.Second))
	cfg.UnsureBudget = cmp.Or(cfg.UnsureBudget, 50)
	cfg.MaxLearnt = cmp.Or(cfg.MaxLearnt, 100_000)
	return cfg, cmp.Or(cfg.validateFields(), cfg.validateFeed())
}

func validateSource(res *middleware.Resource, source Source) error {
	switch {
	case res == nil || !res.HasIDs():
		return setting.Errorf("Resource", "it is nil or has no Route; create one with middleware.New")
	case source == nil:
		return setting.Errorf("Source", "it is nil; use bloomgate.SQL, Func, File or URL")
	}
	return source.getSpec().Err
}

func (cfg Config) validateFields() error {
	for _, method := range cfg.Methods {
		if method == "" || strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
			return setting.Errorf("Methods", "%q is invalid; use upper-case names, such as GET", method)
		}
	}
	if cfg.Log != nil && !cfg.Log.Resource().Same(cfg.Resource) {
		return setting.Errorf("Log", "it belongs to another resource; create it on the same Resource, or leave it nil")
	}
	return cmp.Or(
		setting.CheckRange("FalsePositiveRate", cfg.FalsePositiveRate, 1e-9, 0.5),
		setting.CheckMaximum("Headroom", cfg.Headroom, 10),
		checkInterval("RebuildEvery", cfg.RebuildEvery),
		setting.CheckRange("MaxStaleness", cfg.MaxStaleness, 100*time.Millisecond, time.Hour),
		checkInterval("PollEvery", cfg.PollEvery),
		setting.CheckMinimum("MinRebuildGap", cfg.MinRebuildGap, time.Millisecond),
		setting.CheckMinimum("AskTimeout", cfg.AskTimeout, time.Millisecond),
		setting.CheckMaximum("AskBudget", cfg.AskBudget, maxBudget),
		setting.CheckMaximum("UnsureBudget", cfg.UnsureBudget, maxBudget),
		setting.CheckRange("MaxLearnt", cfg.MaxLearnt, 1, 10_000_000))
}

// checkInterval accepts a negative interval, which means never.
func checkInterval(path string, interval time.Duration) error {
	if interval < 0 {
		return nil
	}
	return setting.CheckMinimum(path, interval, 10*time.Millisecond)
}

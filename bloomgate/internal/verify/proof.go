package verify

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/sluice/sluice/bloomgate/internal/filter"
)

// Proof names the reason why an ID that the filter lacks is absent. It is empty if there is none.
type Proof = string

// The proofs. Each needs a synchronized log and a complete filter.
const (
	ByFeed      Proof = "feed"          // a heartbeat sent less than MaxStaleness ago has been applied
	ByAuthority Proof = "authoritative" // the user states that every write is published
	ByCeiling   Proof = "ceiling"       // the ID is far above the highest, as polled less than MaxStaleness ago
)

// Check is what memory says of an ID.
type Check struct {
	// MayExist means that the filter has the ID, or that there is no filter yet.
	MayExist bool
	// IsSynchronized means that the log is synchronized and the filter is complete.
	IsSynchronized bool
	Proof          Proof
}

// CheckState returns the part of a Check that holds for every ID.
func (v *Verifier) CheckState(now time.Time) Check {
	check, _ := v.readState(now)
	return check
}

// readState reads the log before the filter: a lease or heartbeat read later could cover changes
// that the filter's state does not show.
func (v *Verifier) readState(now time.Time) (check Check, _ *filter.State) {
	isLogSynchronized, isFeedCurrent := v.cfg.Log.Sure(now), v.cfg.HasFeed && v.cfg.Log.IsFeedCurrent(now, v.cfg.MaxStaleness)
	state := v.cfg.Filters.GetState()
	switch check.IsSynchronized = isLogSynchronized && state.IsComplete(); {
	case !check.IsSynchronized:
	case isFeedCurrent && !v.cfg.Reader.Load().MayLackRows():
		check.Proof = ByFeed
	case v.cfg.Authoritative && !state.HasUnidentifiedCreates:
		check.Proof = ByAuthority
	}
	return check, state
}

// CheckID looks for a canonical ID in the filter. It takes no lock and does not allocate.
func (v *Verifier) CheckID(id string, now time.Time) Check {
	check, state := v.readState(now)
	if check.MayExist = state.Filter == nil || state.Filter.Has(id); check.MayExist || !check.IsSynchronized || check.Proof != "" {
		return check
	}
	if limit, ok := v.GetCeiling(now); ok {
		if number, _ := strconv.ParseInt(id, 10, 64); number > limit { // only integer IDs have a ceiling
			check.Proof = ByCeiling
		}
	}
	return check
}

const (
	// ceilingMargin is the least distance from the highest ID to the ceiling.
	ceilingMargin = 100_000
	// pollPageSize rows are read at each poll, because IDs are committed out of order.
	pollPageSize = 500
	// maxPolledIDs bounds the new rows that one poll adds. A rebuild reads the rest.
	maxPolledIDs = 50_000
	pollTimeout  = 30 * time.Second
)

// ceiling is an integer that was far above every ID when the poll began.
type ceiling struct {
	limit    int64
	polledAt time.Time
}

// GetCeiling returns the integer above which IDs are absent, if a poll is recent enough to prove it.
func (v *Verifier) GetCeiling(now time.Time) (limit int64, ok bool) {
	if c := v.ceiling.Load(); c != nil && now.Sub(c.polledAt) < v.cfg.MaxStaleness {
		return c.limit, true
	}
	return 0, false
}

// pollHighestIDs renews the ceiling and records new rows. It reads another page only while the
// last one still had new rows near its end.
func (v *Verifier) pollHighestIDs(ctx context.Context) {
	reader, state, polledAt := v.cfg.Reader.Load(), v.cfg.Filters.GetState(), v.res.Now()
	if reader == nil || !reader.HasNumericOrder || state.Filter == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	var newIDs []string
	var highest int64
	rowCount, lastNewRow := 0, 0
	v.QueryCount.Add(1)
	err := reader.ScanDescending(ctx, pollPageSize, func(id string) bool {
		if rowCount++; rowCount == 1 {
			highest, _ = strconv.ParseInt(id, 10, 64)
		}
		if !state.Filter.Has(id) {
			newIDs, lastNewRow = append(newIDs, id), rowCount
		}
		if rowCount%pollPageSize != 0 {
			return true
		}
		needsNextPage := rowCount-lastNewRow < pollPageSize/2 && len(newIDs) < maxPolledIDs
		if needsNextPage {
			v.QueryCount.Add(1)
		}
		return needsNextPage
	})
	if err != nil {
		v.logQueryError(err)
	} else if !reader.MayLackRows() {
		highest = max(highest, 0)
		margin := min(max(highest, ceilingMargin), math.MaxInt64-highest)
		v.ceiling.Store(&ceiling{limit: highest + margin, polledAt: polledAt})
	}
	for _, id := range newIDs {
		v.RecordRow(id, "")
	}
	if len(newIDs) >= maxPolledIDs {
		v.cfg.ScheduleRebuild()
	}
}

// Package source reads IDs from SQL tables, functions, files and URLs.
package source

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/sluice/sluice/middleware"
)

const sampleSize = 200

// Spec describes a source before any I/O.
type Spec struct {
	// Err is the error in the source's configuration, if any.
	Err   error
	Open  func(ctx context.Context, res *middleware.Resource) (*Reader, error)
	IsSQL bool
	// IsList means that the source is an export, which may lack IDs that were written long ago.
	IsList bool
	// WatchPath is a file whose modification requires a new scan.
	WatchPath string
}

// ScanFunc passes canonical IDs to yield until it returns false.
type ScanFunc func(ctx context.Context, yield func(id string) bool) error

// Reader is an open source. Every function but Scan is nil if the source does not support it.
type Reader struct {
	Scan  ScanFunc
	Count func(ctx context.Context) (int64, error)
	// ScanDescending yields IDs from the highest down, with one query for each pageSize rows.
	ScanDescending func(ctx context.Context, pageSize int, yield func(id string) bool) error
	// Lookup maps each of ids that has a row to that row's own ID, which a collation may let differ.
	Lookup func(ctx context.Context, ids []string) (map[string]string, error)
	// DetectReplacement reports whether the whole database was replaced since the last call.
	DetectReplacement func() bool
	// HasNumericOrder means that ScanDescending starts at the highest integer.
	HasNumericOrder bool
	// Identity distinguishes the source from others in snapshot keys. It is empty for a list, whose
	// filter is not shared because instances may hold different versions of it.
	Identity string

	mayLackRows, isLookupUnreliable atomic.Bool
}

// MayLackRows reports whether the origin may serve rows which this reader cannot see, as on a replica or
// under row-level security.
func (r *Reader) MayLackRows() bool { return r.mayLackRows.Load() }

// IsLookupComplete reports whether the reader has a Lookup that finds every row.
func (r *Reader) IsLookupComplete() bool {
	return r.Lookup != nil && !r.MayLackRows() && !r.isLookupUnreliable.Load()
}

// SampleIDs returns the source's first IDs and, if it can be read backwards, its last ones.
func (r *Reader) SampleIDs(ctx context.Context) (ids []string, err error) {
	limit := sampleSize
	collect := func(id string) bool {
		ids = append(ids, id)
		return len(ids) < limit
	}
	if err = r.Scan(ctx, collect); err == nil && r.ScanDescending != nil {
		limit = len(ids) + sampleSize
		err = r.ScanDescending(ctx, sampleSize, collect)
	}
	return ids, err
}

// rowValidator drops values that are not valid IDs, so that one such row does not fail a load.
type rowValidator struct {
	res                      *middleware.Resource
	validCount, invalidCount int64
	firstErr                 error
}

func (v *rowValidator) canonicalizeID(raw string) (string, bool) {
	id, err := v.res.Canonical(raw)
	if err == nil {
		v.validCount++
		return id, true
	}
	if v.invalidCount++; v.firstErr == nil {
		v.firstErr = fmt.Errorf("%.40q: %w", raw, err)
	}
	return "", false
}

// checkCounts fails if most values were dropped, which indicates the wrong column or ID kind.
func (v *rowValidator) checkCounts() error {
	if v.invalidCount > v.validCount {
		return fmt.Errorf("%d of %d values are not IDs of kind %v, such as %w", v.invalidCount, v.invalidCount+v.validCount, v.res.IDKind(), v.firstErr)
	}
	if v.invalidCount > 0 {
		v.res.Logger().Warn("sluice: skipped source values that are not valid IDs", "count", v.invalidCount, "first", v.firstErr)
	}
	return nil
}

package source

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/middleware"
)

// lookupIDs implements Reader.Lookup.
func (t *table) lookupIDs(ctx context.Context, ids []string) (map[string]string, error) {
	found := make(map[string]string)
	err := t.matchRows(ctx, ids, found)
	if err == nil && len(found) < len(ids) {
		err = t.confirmAbsence(ctx)
	}
	return found, err
}

// matchRows adds to found the IDs that have a row. A batch that finds nothing takes one query.
//
// A collation can return the row "Café" for the ID "cafe". So once a query has returned rows, the
// string IDs that equal none of them are queried again, and bisected if that matches none.
func (t *table) matchRows(ctx context.Context, ids []string, found map[string]string) error {
	rowIDs, err := t.selectRowIDs(ctx, ids)
	if err != nil || len(rowIDs) == 0 {
		return err
	}
	if len(ids) == 1 {
		for rowID := range rowIDs {
			found[ids[0]] = cmp.Or(rowID, ids[0])
		}
		return nil
	}
	var unmatched []string
	for _, id := range ids {
		if rowIDs[id] {
			found[id] = id
		} else if t.res.IDKind() == middleware.String {
			unmatched = append(unmatched, id)
		}
	}
	if len(unmatched) < len(ids) {
		return t.matchRows(ctx, unmatched, found)
	}
	if err := t.matchRows(ctx, ids[:len(ids)/2], found); err != nil {
		return err
	}
	return t.matchRows(ctx, ids[len(ids)/2:], found)
}

// selectRowIDs returns the canonical IDs of the rows that the database considers equal to any of ids.
func (t *table) selectRowIDs(ctx context.Context, ids []string) (map[string]bool, error) {
	predicate, args := t.buildLookup(ids)
	if len(args) == 0 {
		return nil, nil
	}
	rowIDs := make(map[string]bool)
	return rowIDs, t.queryKeys(ctx, predicate, args, func(row []any) bool {
		rowID, _ := t.res.Canonical(FormatRow(t.res, row))
		rowIDs[rowID] = true
		return true
	})
}

// buildLookup returns the predicate that matches ids, and its arguments. With none, no row can match.
func (t *table) buildLookup(ids []string) (predicate string, args []any) {
	if len(t.keys) > 1 {
		return t.buildCompositeLookup(ids)
	}
	for _, id := range ids {
		args = t.keys[0].appendEncodings(args, id)
	}
	if t.dialect != postgres || len(args) == 0 {
		return t.keys[0].formatInList(args), args
	}
	// One array keeps the statement's text, and so its cached plan, the same for every batch.
	return t.keyList + " = ANY(" + t.getKeyPlaceholder(0, "[]") + ")", []any{formatArray(args)}
}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// formatArray returns a PostgreSQL array literal, which every driver can send as text.
func formatArray(values []any) string {
	elements := make([]string, len(values))
	for i, value := range values {
		if raw, ok := value.([]byte); ok {
			value = `\x` + hex.EncodeToString(raw)
		}
		elements[i] = arrayEscaper.Replace(fmt.Sprint(value))
	}
	return `{"` + strings.Join(elements, `","`) + `"}`
}

// encodingSampler keeps one ID for each way in which a scan's values differ from their canonical IDs.
type encodingSampler map[encodingShape]string

type encodingShape struct {
	columnIndex, length         int
	isBytes, hasUpper, hasLower bool
}

const maxSampledEncodings = 100

func (s encodingSampler) recordRow(row []any, id string) {
	for i, value := range row {
		text, isText := value.(string)
		raw, isBytes := value.([]byte)
		if isBytes {
			text = string(raw)
		}
		if (isBytes || isText && !strings.Contains(id, text)) && len(s) < maxSampledEncodings {
			s[encodingShape{i, len(text), isBytes, strings.ContainsAny(text, "ABCDEF"), strings.ContainsAny(text, "abcdef")}] = id
		}
	}
}

// checkEncodings looks up sampled rows. If it misses one, the column holds a form of ID that lookups
// do not try, and their results are no evidence. Only a full scan can show the opposite.
func (t *table) checkEncodings(ctx context.Context, samples encodingSampler, isFullScan bool) {
	ids := slices.Compact(slices.Sorted(maps.Values(samples)))
	found, err := t.lookupIDs(ctx, ids)
	index := slices.IndexFunc(ids, func(id string) bool { return found[id] == "" })
	if err != nil || index < 0 && !isFullScan {
		return
	}
	if wasUnreliable := t.reader.isLookupUnreliable.Swap(index >= 0); index >= 0 && !wasUnreliable {
		t.warnNoLookup(fmt.Sprintf("the row with ID %q stores it in a form that a lookup cannot find", ids[index]))
	}
}

func (t *table) warnNoLookup(reason string) {
	t.res.Logger().Warn("sluice: a lookup in this database is no evidence for a 404, so the gate verifies IDs at the origin", "table", t.Table, "reason", reason)
}

package source

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
	"uuid"

	"github.com/sluice/sluice/middleware"
)

// ListKeyColumns returns the names of the key's columns, in the order of res.KeyParams.
func (c SQLConfig) ListKeyColumns(res *middleware.Resource) ([]string, error) {
	params := res.KeyParams()
	if params == nil && len(c.Columns) > 1 {
		return nil, fmt.Errorf("Columns names %d parameters, but the resource has no KeyParams", len(c.Columns))
	}
	if params == nil {
		return []string{cmp.Or(strings.Join(slices.Collect(maps.Values(c.Columns)), ""), c.Column)}, nil
	}
	for param := range c.Columns {
		if !slices.Contains(params, param) {
			return nil, fmt.Errorf("Columns names the parameter %q, which is not in the key %q", param, params)
		}
	}
	names := make([]string, len(params))
	for i, param := range params {
		if names[i] = c.Columns[param]; i == len(params)-1 {
			names[i] = cmp.Or(names[i], c.Column)
		} else if names[i] == "" {
			return nil, fmt.Errorf("Columns has no column for the key's parameter %q", param)
		}
	}
	return names, nil
}

// FormatRow returns the ID of a row, not yet canonical, given the values of its key columns.
func FormatRow(res *middleware.Resource, row []any) string {
	last := FormatKey(res.ItemKind(), row[len(row)-1])
	if len(row) == 1 {
		return last
	}
	parts := make([]string, 0, len(row))
	for _, value := range row[:len(row)-1] {
		kind := middleware.String
		if raw, ok := value.([]byte); ok && (!utf8.Valid(raw) || bytes.ContainsFunc(bytes.TrimRight(raw, "\x00"), unicode.IsControl)) {
			kind = middleware.UUID // a leading part has no declared kind, and these bytes are not text
		}
		parts = append(parts, strings.TrimRight(FormatKey(kind, value), " ")) // the padding of CHAR(n)
	}
	return res.JoinKey(append(parts, last)...)
}

// listPartEncodings returns the values that each key column may hold for id, or nil if one rules it out.
func (t *table) listPartEncodings(id string) [][]any {
	encodings := make([][]any, len(t.keys))
	for i, part := range t.res.SplitKey(id) {
		column := t.keys[i]
		if _, err := uuid.Parse(part); err == nil && len(part) == 36 && i < len(t.keys)-1 {
			column.kind = middleware.UUID
		}
		if encodings[i] = column.appendEncodings(nil, part); encodings[i] == nil {
			return nil
		}
	}
	return encodings
}

// buildCompositeLookup is buildLookup for a key of several columns.
func (t *table) buildCompositeLookup(ids []string) (predicate string, args []any) {
	if t.dialect == postgres {
		return t.buildUnnestLookup(ids)
	}
	var alternatives []string
	for _, id := range ids {
		var conditions []string
		for i, values := range t.listPartEncodings(id) {
			conditions, args = append(conditions, t.keys[i].formatInList(values)), append(args, values...)
		}
		if conditions != nil {
			alternatives = append(alternatives, strings.Join(conditions, " AND "))
		}
	}
	// Two levels keep the expression below SQLite's depth limit of 1,000.
	var groups []string
	for group := range slices.Chunk(alternatives, 32) {
		groups = append(groups, "("+strings.Join(group, " OR ")+")")
	}
	return "(" + strings.Join(groups, " OR ") + ")", args
}

// buildUnnestLookup passes one array for each column, with an element for each combination of encodings.
func (t *table) buildUnnestLookup(ids []string) (predicate string, args []any) {
	columns := make([][]any, len(t.keys))
	for _, id := range ids {
		encodings, combinationCount := t.listPartEncodings(id), 1
		for _, values := range encodings {
			combinationCount *= len(values)
		}
		for combination := range combinationCount {
			for i, values := range encodings {
				columns[i] = append(columns[i], values[combination%len(values)])
				combination /= len(values)
			}
		}
	}
	if columns[0] == nil {
		return "", nil
	}
	arrays := make([]string, len(t.keys))
	for i, column := range t.keys {
		arrays[i], args = t.getPlaceholder(i)+"::"+column.getPostgresType()+"[]", append(args, formatArray(columns[i]))
	}
	return "(" + t.keyList + ") IN (SELECT * FROM unnest(" + strings.Join(arrays, ", ") + "))", args
}

// getPostgresType returns the type to which an array element is cast, or "" if there is no safe one.
func (c keyColumn) getPostgresType() string {
	if c.storage == asInteger {
		return "bigint"
	}
	if slices.Contains([]string{"NUMERIC", "UUID", "BYTEA", "TEXT", "VARCHAR", "BPCHAR"}, c.typeName) {
		return c.typeName
	}
	return ""
}

package source

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

const pageRows = 10_000

// SQLConfig names a key column and the rows to read from it.
type SQLConfig struct {
	DB                       *sql.DB
	Table, Column, Condition string
	Args                     []any
	// Columns maps route parameters to columns, for a composite key. Column is the ID's default.
	Columns map[string]string
}

// NewSQLSpec describes the column that c names.
func NewSQLSpec(c SQLConfig) Spec {
	spec := Spec{IsSQL: true, Open: c.openTable}
	switch {
	case c.DB == nil:
		spec.Err = setting.Errorf("Source", "the *sql.DB is nil; open the database first")
	case slices.Contains(strings.Split(c.Table, "."), "") || strings.ContainsRune(c.Table, 0):
		spec.Err = setting.Errorf("Source", "table %q is invalid; use a name such as shops or public.shops", c.Table)
	case c.Column == "" || strings.ContainsRune(c.Column, 0):
		spec.Err = setting.Errorf("Source", "column %q is invalid; use a name such as id", c.Column)
	}
	for param, column := range c.Columns {
		if column == "" || strings.ContainsRune(column, 0) {
			spec.Err = setting.Errorf("Source", "column %q for the parameter %q is invalid; use a name such as org_id", column, param)
		}
	}
	return spec
}

// table is a SQLConfig whose dialect and column type are known.
type table struct {
	rowSecurityCheckedAt atomic.Int64 // Unix nanoseconds
	SQLConfig
	executor
	res         *middleware.Resource
	reader      *Reader
	dialect     dialect
	isCockroach bool
	database    string
	quotedName  string
	keys        []keyColumn // the ID's own column is the last
	// keyList is the quoted names with commas, and keysNotNull the predicate that none is NULL.
	keyList, keysNotNull string
}

func (c SQLConfig) openTable(ctx context.Context, res *middleware.Resource) (*Reader, error) {
	names, err := c.ListKeyColumns(res)
	if err != nil {
		return nil, fmt.Errorf("table %q: %w", c.Table, err)
	}
	c.Column = strings.Join(names, ", ") // for errors and the identity
	t := &table{SQLConfig: c, res: res, executor: executor{db: c.DB}}
	t.reader = &Reader{Scan: t.scanIDs, Count: t.countRows, ScanDescending: t.scanDescending}
	if err := t.detectDialect(ctx); err != nil {
		return nil, t.wrapError(err)
	}
	t.quotedName = t.dialect.quoteName(strings.Split(c.Table, ".")...)
	quotedNames := make([]string, len(names))
	for i, name := range names {
		quotedNames[i] = t.dialect.quoteName(name)
		t.keys = append(t.keys, keyColumn{rawName: name, name: quotedNames[i], kind: middleware.String, dialect: t.dialect})
	}
	t.keys[len(names)-1].kind = res.ItemKind()
	t.keyList, t.keysNotNull = strings.Join(quotedNames, ", "), strings.Join(quotedNames, " IS NOT NULL AND ")+" IS NOT NULL"
	// This query reports a wrong name or condition even if the filter then comes from a snapshot.
	err = t.runQuery(ctx, t.buildQuery(t.keyList, "1 = 0"), c.Args, func(rows *sql.Rows) error {
		types, err := rows.ColumnTypes()
		for i, columnType := range types {
			t.keys[i].typeName, t.keys[i].storage = columnType.DatabaseTypeName(), classifyStorage(columnType.DatabaseTypeName())
		}
		return err
	})
	if err != nil {
		return nil, t.wrapError(err)
	}
	switch noLookupReason, err := t.inspectCatalog(ctx); {
	case err != nil:
		return nil, t.wrapError(err)
	case noLookupReason != "":
		t.warnNoLookup(noLookupReason)
	default:
		t.reader.Lookup = t.lookupIDs
	}
	if t.reader.Identity = t.getIdentity(); t.reader.MayLackRows() {
		t.reader.Identity += " incomplete" // an instance that has proof must not load this reader's filter
	}
	t.reader.HasNumericOrder = res.IDKind() == middleware.Int && t.keys[0].storage.isNumeric()
	return t.reader, nil
}

func (t *table) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("column %q of table %q: %w", t.Column, t.Table, err)
}

func (t *table) getIdentity() string {
	args := slices.Clone(t.Args)
	for i, arg := range args {
		// A pointer would be printed as its address, which says nothing of the rows.
		if value, err := driver.DefaultParameterConverter.ConvertValue(arg); err == nil {
			args[i] = value
		}
	}
	return fmt.Sprintf("sql %d %q %q %q %q %#v", t.dialect, t.database, t.Table, t.Column, t.Condition, args)
}

func (t *table) buildQuery(selectList, predicate string) string {
	if t.Condition != "" {
		predicate = "(" + t.Condition + "\n) AND " + predicate // the line break ends a trailing comment
	}
	return "SELECT " + selectList + " FROM " + t.quotedName + " WHERE " + predicate
}

// namedArgPrefix, with an index, names the gate's own arguments when the condition's are named.
const namedArgPrefix = "sluice_key_"

// isNamedArgs reports whether arg is a map of named arguments, such as pgx.NamedArgs.
func isNamedArgs(arg any) bool {
	return arg != nil && reflect.TypeOf(arg).ConvertibleTo(reflect.TypeFor[map[string]any]())
}

func (t *table) hasNamedArgs() bool { return len(t.Args) > 0 && isNamedArgs(t.Args[len(t.Args)-1]) }

// getPlaceholder returns the placeholder for the argument at index after the condition's Args.
func (t *table) getPlaceholder(index int) string {
	switch {
	case t.dialect != postgres:
		return "?"
	case t.hasNamedArgs():
		return "@" + namedArgPrefix + strconv.Itoa(index)
	}
	return "$" + strconv.Itoa(len(t.Args)+1+index)
}

// getKeyPlaceholder is getPlaceholder for a value of the key column at index. typeSuffix is "[]" for a
// PostgreSQL array, and otherwise empty.
func (t *table) getKeyPlaceholder(index int, typeSuffix string) string {
	if t.dialect == postgres && t.keys[index].storage == asInteger {
		return t.getPlaceholder(index) + "::bigint" + typeSuffix // or an ID too large for the column would be an error
	}
	return t.getPlaceholder(index)
}

// appendArgs returns the condition's Args followed by args.
func (t *table) appendArgs(args []any) []any {
	if len(args) == 0 || !t.hasNamedArgs() {
		return slices.Concat(t.Args, args)
	}
	// The copy keeps the driver's type, which this package does not import.
	last := len(t.Args) - 1
	original := reflect.ValueOf(t.Args[last])
	named := make(map[string]any)
	for i, arg := range args {
		named[namedArgPrefix+strconv.Itoa(i)] = arg
	}
	for key, value := range original.Seq2() {
		named[key.String()] = value.Interface()
	}
	return append(slices.Clone(t.Args[:last]), reflect.ValueOf(named).Convert(original.Type()).Interface())
}

// queryKeys selects the key columns where predicate holds, and passes each row to yield until it returns
// false. The slice is reused, but not its values.
func (t *table) queryKeys(ctx context.Context, predicate string, args []any, yield func(row []any) bool) error {
	row, targets := make([]any, len(t.keys)), make([]any, len(t.keys))
	for i := range row {
		targets[i] = &row[i]
	}
	return t.wrapError(t.runQuery(ctx, t.buildQuery(t.keyList, predicate), t.appendArgs(args), func(rows *sql.Rows) error {
		for rows.Next() {
			if err := rows.Scan(targets...); err != nil || !yield(row) {
				return err
			}
		}
		return nil
	}))
}

// scanPages yields the rows in key order. Each page is a query of its own, so that no transaction or
// connection is held for the length of a scan.
func (t *table) scanPages(ctx context.Context, descending bool, pageSize int, yield func(row []any) bool) error {
	operator, direction, sortKeys := " > ", "", make([]string, len(t.keys))
	if descending {
		operator, direction = " < ", " DESC"
	}
	for i, column := range t.keys {
		sortKeys[i] = column.name + direction
	}
	order := " ORDER BY " + strings.Join(sortKeys, ", ") + " LIMIT " + strconv.Itoa(pageSize)
	for predicate, args := t.keysNotNull, []any(nil); ; {
		var lastRow []any
		rowCount, shouldContinue := 0, true
		err := t.queryKeys(ctx, predicate+order, args, func(row []any) bool {
			rowCount, lastRow, shouldContinue = rowCount+1, row, yield(row)
			return shouldContinue
		})
		if err != nil || !shouldContinue || rowCount < pageSize {
			return err
		}
		predicate, args = t.buildCursor(operator, lastRow)
		predicate = t.keysNotNull + " AND " + predicate
	}
}

// buildCursor returns the predicate for the rows that sort after row, and its arguments.
func (t *table) buildCursor(operator string, row []any) (predicate string, args []any) {
	var placeholders []string
	for i, column := range t.keys {
		cursor := column.toCursor(row[i])
		placeholders, args = append(placeholders, t.getKeyPlaceholder(i, "")), append(args, cursor)
		if t.dialect == mysql && i < len(t.keys)-1 {
			predicate, args = predicate+"("+column.name+operator+"? OR "+column.name+" = ? AND ", append(args, cursor)
		}
	}
	if t.dialect == mysql { // it cannot seek an index by a row comparison
		return predicate + t.keys[len(t.keys)-1].name + operator + "?" + strings.Repeat(")", len(t.keys)-1), args
	}
	return "(" + t.keyList + ")" + operator + "(" + strings.Join(placeholders, ", ") + ")", args
}

func (t *table) scanIDs(ctx context.Context, yield func(string) bool) error {
	validator, layout, samples, isFullScan := rowValidator{res: t.res}, uuidLayout{}, encodingSampler{}, true
	err := t.scanPages(ctx, false, pageRows, func(row []any) bool {
		if value := row[len(row)-1]; isBinaryUUID(t.res.ItemKind(), value) {
			layout.recordValue(value)
		}
		id, ok := validator.canonicalizeID(FormatRow(t.res, row))
		if ok {
			samples.recordRow(row, id)
			isFullScan = yield(id)
		}
		return isFullScan
	})
	if err == nil {
		err = t.wrapError(t.checkRowSecurity(ctx)) // after the scan, which it may have emptied
	}
	if err != nil {
		return err
	}
	if t.reader.Lookup != nil {
		t.checkEncodings(ctx, samples, isFullScan)
	}
	return t.wrapError(errors.Join(validator.checkCounts(), layout.checkOrder()))
}

func (t *table) scanDescending(ctx context.Context, pageSize int, yield func(string) bool) error {
	return t.scanPages(ctx, true, pageSize, func(row []any) bool {
		id, err := t.res.Canonical(FormatRow(t.res, row))
		return err != nil || yield(id)
	})
}

func (t *table) countRows(ctx context.Context) (rowCount int64, err error) {
	err = t.queryRow(ctx, t.buildQuery("COUNT(*)", t.keysNotNull), t.Args, &rowCount)
	return rowCount, t.wrapError(err)
}

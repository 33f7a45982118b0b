package source

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/middleware"
)

// inspectCatalog reads what lookups must know of the column, and whether the reader may lack rows. It
// returns why the column cannot be looked up, or "" if it can.
func (t *table) inspectCatalog(ctx context.Context) (noLookupReason string, err error) {
	isReplica := false
	switch {
	case t.dialect == mysql:
		_ = t.queryRow(ctx, "SELECT CONCAT(@@global.read_only) NOT IN ('0', 'OFF')", nil, &isReplica) // a proxy may not have the variable
		for i := range t.keys {
			err = cmp.Or(err, t.inspectMySQLColumn(ctx, &t.keys[i]))
		}
	case t.dialect == postgres && !t.isCockroach:
		if err = t.queryRow(ctx, "SELECT pg_is_in_recovery()", nil, &isReplica); err == nil {
			noLookupReason, err = t.inspectPostgres(ctx)
		}
	}
	if t.dialect == postgres && len(t.keys) > 1 && slices.ContainsFunc(t.keys, func(c keyColumn) bool { return c.getPostgresType() == "" }) {
		noLookupReason = "a column of the composite key is not a number, text, bytea or uuid"
	}
	if isReplica {
		t.reader.mayLackRows.Store(true)
		t.warnNoLookup("the database is a replica, which may lag")
	}
	if noLookupReason == "" && err == nil && t.res.IDRule().IgnoreCase && !t.ignoresCase(ctx, t.keys[len(t.keys)-1]) {
		noLookupReason = "IDs ignore case and the column does not"
	}
	return noLookupReason, err
}

// ignoresCase tests the column's collation, which a UNION applies to its other operands.
func (t *table) ignoresCase(ctx context.Context, column keyColumn) bool {
	var distinctCount int
	statement := "SELECT COUNT(*) FROM (SELECT " + column.name + " FROM " + t.quotedName + " WHERE 1 = 0 UNION SELECT 'a' UNION SELECT 'A') AS probe"
	return column.storage == asUUID || t.queryRow(ctx, statement, nil, &distinctCount) == nil && distinctCount == 1
}

func (t *table) inspectMySQLColumn(ctx context.Context, column *keyColumn) error {
	schema, name, isQualified := strings.Cut(t.Table, ".")
	if !isQualified {
		schema, name = t.database, t.Table
	}
	var paddedLength sql.NullInt64
	var charset, collation sql.NullString
	err := t.queryRow(ctx, `SELECT CASE WHEN data_type = 'binary' THEN character_octet_length END, character_set_name, collation_name
		FROM information_schema.columns WHERE table_schema = ? AND table_name = ? AND column_name = ?`,
		[]any{schema, name, column.rawName}, &paddedLength, &charset, &collation)
	if errors.Is(err, sql.ErrNoRows) { // a proxy may hide the catalog; checkEncodings still notices padding
		return nil
	}
	column.paddedLength = int(paddedLength.Int64)
	if charset.Valid && charset.String != "utf8mb4" {
		column.charsetClause = " USING " + t.dialect.quoteName(charset.String) + ") COLLATE " + t.dialect.quoteName(collation.String)
	}
	return err
}

// hasHiddenRowsQuery is true if row-level security applies to the role, unless its policies are all
// permissive and one of them is USING (true).
const hasHiddenRowsQuery = `SELECT row_security_active($1::text::regclass::oid) AND NOT COALESCE((
	SELECT bool_and(polpermissive) AND bool_or(pg_get_expr(polqual, polrelid) = 'true') FROM pg_policy
	WHERE polrelid = $1::text::regclass::oid AND polcmd IN ('r', '*')
	AND EXISTS (SELECT FROM unnest(polroles) AS role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(role, 'USAGE') END)), false)`

// checkRowSecurity finds out whether row-level security hides rows, and fails if it hides all of them. A
// migration can enable it at any time, so scans and lookups call it too.
func (t *table) checkRowSecurity(ctx context.Context) error {
	if t.dialect != postgres || t.isCockroach {
		return nil
	}
	var hasHiddenRows bool
	t.rowSecurityCheckedAt.Store(time.Now().UnixNano())
	if err := t.queryRow(ctx, hasHiddenRowsQuery, []any{t.quotedName}, &hasHiddenRows); err != nil || !hasHiddenRows {
		return err
	}
	if !t.reader.mayLackRows.Swap(true) {
		t.warnNoLookup("row-level security may hide rows from this role")
	}
	err := t.queryRow(ctx, "SELECT 1 FROM "+t.quotedName+" LIMIT 1", nil, new(int))
	if errors.Is(err, sql.ErrNoRows) {
		err = errors.New("row-level security hides every row from this role: use a role with BYPASSRLS, or give it a policy FOR SELECT USING (true)")
	}
	return err
}

// confirmAbsence follows a lookup that missed some IDs. At most once a second, it checks that row-level
// security has not begun to hide rows, and returns an error if it has.
func (t *table) confirmAbsence(ctx context.Context) error {
	if t.reader.MayLackRows() || time.Since(time.Unix(0, t.rowSecurityCheckedAt.Load())).Abs() < time.Second {
		return nil
	}
	if err := t.checkRowSecurity(ctx); err != nil || !t.reader.MayLackRows() {
		return t.wrapError(err)
	}
	return t.wrapError(errors.New("row-level security now hides rows from this role"))
}

func (t *table) inspectPostgres(ctx context.Context) (noLookupReason string, err error) {
	if err := t.checkRowSecurity(ctx); err != nil {
		return "", err
	}
	// One value that the server cannot convert would fail the batch of every client.
	for _, column := range t.keys {
		if column.storage != asText {
			continue
		}
		var category, encoding string
		switch err := t.queryRow(ctx, "SELECT typcategory::text, current_setting('server_encoding') FROM pg_type WHERE oid = pg_typeof((SELECT "+
			column.name+" FROM "+t.quotedName+" LIMIT 0))", nil, &category, &encoding); {
		case err != nil:
			return "", err
		case category != "S":
			return "the column's type is not a number, text, bytea or uuid", nil
		case column.kind == middleware.String && encoding != "UTF8" && encoding != "SQL_ASCII":
			return "server_encoding " + encoding + " cannot represent every ID", nil
		}
	}
	return "", nil
}

package sqlite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/internal/sqlconn"
)

const (
	maxKeyColumns = 4
	retainedRows  = 100_000

	// The key columns have no type, so that they keep the type of each value. No constraint can
	// fail, so a trigger never makes the application's statement fail. nonce tells a row from
	// another with the same seq, as after a restore.
	createChangesTable = "CREATE TABLE sluice_changes (seq INTEGER PRIMARY KEY, nonce INTEGER DEFAULT (random()), source TEXT, is_deleted INTEGER, key1, key2, key3, key4)"
	// The table always has a row, which a stream's cursor can point to.
	insertFirstRow = "INSERT INTO sluice_changes (source, is_deleted) VALUES ('', 0)"
)

// schemaObject is a row of sqlite_master.
type schemaObject struct {
	kind, name, definition string
}

// getSourceName returns the value of the column source for a table's changes.
func getSourceName(table changefeed.Table) string {
	_, name := table.SplitName()
	return strings.ToLower(name + "(" + strings.Join(table.KeyColumns, ",") + ")")
}

// buildTriggers returns the triggers that record a table's changes.
func buildTriggers(table changefeed.Table) []schemaObject {
	_, tableName := table.SplitName()
	source := getSourceName(table)
	listKey := func(row string) string {
		var values []string
		for _, column := range table.KeyColumns {
			values = append(values, row+"."+quoteName(column))
		}
		return strings.Join(values, ", ")
	}
	keyColumns := strings.Join([]string{"key1", "key2", "key3", "key4"}[:min(len(table.KeyColumns), maxKeyColumns)], ", ")
	buildInsert := func(row string, isDeleted int) string {
		return fmt.Sprintf("INSERT INTO sluice_changes (source, is_deleted, %s) SELECT '%s', %d, %s", keyColumns, strings.ReplaceAll(source, "'", "''"), isDeleted, listKey(row))
	}
	buildTrigger := func(operation string, statements ...string) schemaObject {
		name := "sluice_" + source + "_" + strings.ToLower(operation)
		statements = append(statements, fmt.Sprintf("DELETE FROM sluice_changes WHERE seq <= (SELECT max(seq) FROM sluice_changes) - %d", retainedRows))
		return schemaObject{"trigger", name, fmt.Sprintf("CREATE TRIGGER %s AFTER %s ON %s BEGIN\n  %s;\nEND",
			quoteName(name), operation, quoteName(tableName), strings.Join(statements, ";\n  "))}
	}
	// BINARY overrides a column's collation, under which two different IDs could be equal.
	hasNewKey := " WHERE (" + strings.ReplaceAll(listKey("OLD"), `", `, `" COLLATE BINARY, `) + " COLLATE BINARY) IS NOT (" + listKey("NEW") + ")"
	return []schemaObject{
		buildTrigger("INSERT", buildInsert("NEW", 0)),
		buildTrigger("UPDATE", buildInsert("OLD", 1)+hasNewKey, buildInsert("NEW", 0)),
		buildTrigger("DELETE", buildInsert("OLD", 1)),
	}
}

func inspectTable(ctx context.Context, conn sqlconn.Conn, table changefeed.Table) (status changefeed.TableStatus, err error) {
	schema, tableName := table.SplitName()
	var objects []schemaObject
	var object schemaObject
	err = conn.ForEachRow(ctx, "SELECT type, name, coalesce(sql, '') FROM sqlite_master WHERE name = ? COLLATE NOCASE OR name GLOB 'sluice_*'",
		[]any{tableName}, []any{&object.kind, &object.name, &object.definition}, func() { objects = append(objects, object) })
	if err != nil {
		return status, err
	}
	var column string
	err = conn.ForEachRow(ctx, "SELECT name FROM pragma_table_xinfo(?)", []any{tableName}, []any{&column}, func() { status.Columns = append(status.Columns, column) })
	if err != nil {
		return status, err
	}
	var journalMode string
	if err := conn.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&journalMode); err != nil {
		return status, err
	}
	if err := planStatements(ctx, conn, table, objects, &status); err != nil {
		return status, err
	}

	target, changes := findObject(objects, tableName), findObject(objects, "sluice_changes")
	missingKey := slices.IndexFunc(table.KeyColumns, func(key string) bool {
		return !slices.ContainsFunc(status.Columns, func(column string) bool { return strings.EqualFold(column, key) })
	})
	switch {
	case schema != "" && schema != "main":
		status.Blocker = fmt.Sprintf("it is in the attached database %q, and a change feed follows only the main one", schema)
	case target.kind == "view":
		status.Blocker = "it is a view, which a change feed cannot see: name the table itself"
	case target.kind != "table":
		status.Blocker = "the table does not exist"
	case strings.HasPrefix(target.definition, "CREATE VIRTUAL"):
		status.Blocker = "it is a virtual table, which cannot have triggers"
	case missingKey >= 0:
		status.Blocker = fmt.Sprintf("column %q does not exist", table.KeyColumns[missingKey])
	case len(table.KeyColumns) > maxKeyColumns:
		status.Blocker = fmt.Sprintf("the key has %d columns, and the SQLite feed supports %d", len(table.KeyColumns), maxKeyColumns)
	case changes.kind != "" && changes.definition != createChangesTable:
		status.Blocker = "sluice_changes exists with another definition, so the triggers would make the application's writes fail: rename or drop it"
	case journalMode == "memory":
		status.Blocker = "the database is in memory, where other connections cannot read it: use a file"
	case journalMode != "wal":
		status.Blocker = fmt.Sprintf("journal_mode is %s, in which the feed's polling could make the application's writes fail with SQLITE_BUSY: run `PRAGMA journal_mode = WAL`", journalMode)
	}
	return status, nil
}

// planStatements sets InstallSQL and RemoveSQL from the objects that exist.
func planStatements(ctx context.Context, conn sqlconn.Conn, table changefeed.Table, objects []schemaObject, status *changefeed.TableStatus) error {
	hasChangesTable, hasRow := findObject(objects, "sluice_changes").definition == createChangesTable, false
	if !hasChangesTable {
		status.InstallSQL = append(status.InstallSQL, createChangesTable)
	} else if err := conn.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM sluice_changes)").Scan(&hasRow); err != nil {
		return err
	}
	if !hasRow {
		status.InstallSQL = append(status.InstallSQL, insertFirstRow)
	}
	for _, trigger := range buildTriggers(table) {
		existing, drop := findObject(objects, trigger.name), "DROP TRIGGER "+quoteName(trigger.name)
		if existing.kind == "trigger" {
			status.RemoveSQL = append(status.RemoveSQL, drop)
		}
		if existing.definition == trigger.definition {
			continue
		}
		if existing.kind == "trigger" {
			status.InstallSQL = append(status.InstallSQL, drop)
		}
		status.InstallSQL = append(status.InstallSQL, trigger.definition)
	}
	// Dropping sluice_changes while another table's triggers write to it would break that table.
	triggerCount := 0
	for _, object := range objects {
		if object.kind == "trigger" && strings.Contains(object.definition, "sluice_changes") {
			triggerCount++
		}
	}
	if hasChangesTable && triggerCount == len(status.RemoveSQL) {
		status.RemoveSQL = append(status.RemoveSQL, "DROP TABLE sluice_changes")
	}
	return nil
}

// findObject returns the zero schemaObject if none has the name.
func findObject(objects []schemaObject, name string) schemaObject {
	for _, object := range objects {
		if strings.EqualFold(object.name, name) {
			return object
		}
	}
	return schemaObject{}
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

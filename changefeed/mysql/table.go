package mysql

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/internal/sqlconn"
)

// tableInfo is what a stream needs to know about a table.
type tableInfo struct {
	status       changefeed.TableStatus
	schema, name string
	ignoresCase  bool // in the names of schemas and tables
	keyColumns   []column
}

// The binary log has column names only with binlog_row_metadata=FULL, so positions come from the
// catalog. They stay valid because any DDL on the table ends the stream.
const columnsQuery = `SELECT COLUMN_NAME, ORDINAL_POSITION - 1, DATA_TYPE, COLUMN_TYPE LIKE '%unsigned%', COALESCE(CHARACTER_SET_NAME, ''),
	COALESCE(CHARACTER_OCTET_LENGTH, 0), COLUMN_KEY = 'PRI' FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?`

var (
	// These engines store their rows themselves, so every write passes through this server.
	localEngines = []string{"InnoDB", "MyISAM", "Aria", "ROCKSDB"}
	// foreignKey matches a constraint in SHOW CREATE TABLE: its columns, and its target and actions.
	foreignKey = regexp.MustCompile(`FOREIGN KEY \((.*?)\) REFERENCES (.*)`)
	// updatingAction matches the actions that change the columns of a foreign key.
	updatingAction = regexp.MustCompile(`ON UPDATE CASCADE|SET NULL|SET DEFAULT`)
)

func inspectTable(ctx context.Context, conn sqlconn.Conn, server *serverInfo, table changefeed.Table) (tableInfo, error) {
	info := tableInfo{ignoresCase: server.variables["lower_case_table_names"] != "0"}
	info.schema, info.name = table.SplitName()
	info.schema = cmp.Or(info.schema, server.schema)
	if server.isDenied {
		info.status.MissingPrivilege = server.describeGrant()
	}
	names := []any{info.schema, info.name}
	var tableType, engine string
	err := conn.ForEachRow(ctx, "SELECT TABLE_TYPE, COALESCE(ENGINE, '') FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?",
		names, []any{&tableType, &engine}, func() {})
	switch {
	case err != nil:
		return info, err
	case tableType == "":
		info.status.Blocker = "the table does not exist"
	case tableType == "VIEW":
		info.status.Blocker = "it is a view, which a change feed cannot see: name the table itself"
	case tableType != "BASE TABLE" || !slices.Contains(localEngines, engine):
		info.status.Blocker = fmt.Sprintf("it is a %s with the engine %s: a change feed needs a BASE TABLE with one of %v", tableType, engine, localEngines)
	}
	if info.status.Blocker != "" {
		return info, nil
	}
	// This also waits for DDL that is already in the binary log but not yet in the catalog.
	var definition string
	if err := conn.QueryRowContext(ctx, "SHOW CREATE TABLE "+quoteName(info.schema)+"."+quoteName(info.name)).Scan(new(string), &definition); err != nil {
		return info, err
	}
	var columns []column
	var c column
	err = conn.ForEachRow(ctx, columnsQuery, names, []any{&c.name, &c.index, &c.dataType, &c.isUnsigned, &c.charset, &c.byteLength, &c.isPrimaryKey}, func() {
		columns, info.status.Columns = append(columns, c), append(info.status.Columns, c.name)
	})
	info.status.Blocker = cmp.Or(info.resolveKeyColumns(table, columns, server), info.checkForeignKeys(table, definition), server.checkSettings(info.schema))
	return info, err
}

// resolveKeyColumns sets keyColumns, and returns a blocker if one of them cannot be streamed.
func (info *tableInfo) resolveKeyColumns(table changefeed.Table, columns []column, server *serverInfo) string {
	for _, name := range table.KeyColumns {
		i := slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) })
		switch {
		case i < 0:
			return fmt.Sprintf("column %q does not exist", name)
		case !columns[i].isSupported():
			return fmt.Sprintf("column %q has type %s: a change feed supports integer, decimal, binary and uuid keys, and text in %v",
				name, strings.TrimSpace(columns[i].dataType+" "+columns[i].charset), supportedCharsets)
		case !columns[i].isPrimaryKey && server.variables["binlog_row_image"] == "MINIMAL":
			return fmt.Sprintf("binlog_row_image is MINIMAL, so updated rows would arrive without column %q: set `binlog_row_image = FULL`", name)
		}
		info.keyColumns = append(info.keyColumns, columns[i])
	}
	return ""
}

// checkForeignKeys looks for cascades, which InnoDB performs without logging them. One that can
// make an ID appear is a blocker; any other is a warning.
func (info *tableInfo) checkForeignKeys(table changefeed.Table, definition string) string {
	for _, match := range foreignKey.FindAllStringSubmatch(definition, -1) {
		columns, updatesColumns := match[1], updatingAction.MatchString(match[2])
		for quoted := range strings.SplitSeq(columns, ",") {
			name := strings.Trim(quoted, "`\" ")
			isKey := slices.ContainsFunc(table.KeyColumns, func(key string) bool { return strings.EqualFold(key, name) })
			if updatesColumns && (isKey || containsIdentifier(table.Where, name)) {
				return fmt.Sprintf("a foreign key can change column %q by a cascade, which may be missing from the binary log: use ON UPDATE RESTRICT and no SET NULL", name)
			}
		}
		if updatesColumns || strings.Contains(match[2], "ON DELETE CASCADE") {
			info.status.Warnings = append(info.status.Warnings,
				fmt.Sprintf("cascades of the foreign key (%s) may be missing from the binary log, so cached responses for those rows last until their TTL", columns))
		}
	}
	return ""
}

func (info *tableInfo) hasName(schema, name []byte) bool {
	if info.ignoresCase {
		return strings.EqualFold(string(schema), info.schema) && strings.EqualFold(string(name), info.name)
	}
	return string(schema) == info.schema && string(name) == info.name
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

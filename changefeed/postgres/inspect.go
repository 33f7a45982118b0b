package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/changefeed"
)

// tableInfo is what a stream needs to know about a table.
type tableInfo struct {
	status      changefeed.TableStatus
	oid         uint32
	publication string
	keyColumns  []string
	isBytea     []bool // for each key column
}

// serverQuery reads the settings that apply to every table. $1 is the table's quoted name.
const serverQuery = `
SELECT current_setting('server_version_num')::int, current_setting('wal_level'), pg_is_in_recovery(), quote_ident(current_user),
	EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolreplication OR rolsuper)
		OR rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')),
	coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)), current_schema(), '')`

// relationsQuery lists the table, first, and all its descendants. For each it returns the columns
// of the replica identity's index, which is NULL if there is no usable index.
const relationsQuery = `
WITH RECURSIVE tree (oid, depth) AS (
	SELECT to_regclass($1)::oid, 0
	UNION ALL SELECT inhrelid, depth + 1 FROM pg_inherits JOIN tree ON inhparent = tree.oid)
SELECT c.oid, c.oid::regclass::text, relkind::text, relpersistence::text, relispartition, relreplident::text, row_security_active(c.oid),
	(SELECT array_agg(attname::text) FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[0:indnkeyatts - 1])
		WHERE indrelid = c.oid AND indisvalid AND indimmediate
		AND (relreplident IN ('d', 'f') AND indisprimary OR relreplident = 'i' AND indisreplident))
FROM tree JOIN pg_class c USING (oid) ORDER BY depth, c.oid`

type relation struct {
	OID                 uint32
	Name                string
	Kind, Persistence   string
	IsPartition         bool
	ReplicaIdentity     string
	IsRowSecurityActive bool
	IndexColumns        []string
}

// columnsQuery identifies a type by its output function, which a domain shares with its base type.
const columnsQuery = `
SELECT attname::text, format_type(atttypid, atttypmod), proname::text, attgenerated <> ''
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_proc p ON p.oid = typoutput
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

type column struct {
	Name, Type, OutputFunction string
	IsGenerated                bool
}

// The output functions of the types whose text in the stream is what a scan reads.
var keyOutputFunctions = strings.Fields("int2out int4out int8out numeric_out textout varcharout bpcharout citextout uuid_out byteaout enum_out")

// publicationQuery reports whether the publication $2 has every change of the table. It returns no
// row if there is no such publication. to_jsonb reads columns that only PostgreSQL 15 and later have.
const publicationQuery = `
SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot AND EXISTS (
	SELECT FROM pg_publication_rel r WHERE prpubid = p.oid AND prrelid = to_regclass($1)
	AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL)
FROM pg_publication p WHERE pubname = $2`

func inspectTable(ctx context.Context, conn *pgx.Conn, table changefeed.Table) (tableInfo, error) {
	info := tableInfo{keyColumns: table.KeyColumns}
	quotedName := quoteTableName(table)
	var version int
	var walLevel, user, schema string
	var isStandby, canReplicate bool
	if err := conn.QueryRow(ctx, serverQuery, quotedName).Scan(&version, &walLevel, &isStandby, &user, &canReplicate, &schema); err != nil {
		return info, err
	}
	if version < 130000 {
		info.status.Blocker = fmt.Sprintf("server_version_num is %d: a change feed needs PostgreSQL 13 or later", version)
		return info, nil
	}
	relations, err := queryRows[relation](ctx, conn, relationsQuery, quotedName)
	if err != nil {
		return info, err
	}
	columns, err := queryRows[column](ctx, conn, columnsQuery, quotedName)
	if err != nil {
		return info, err
	}
	for _, c := range columns {
		info.status.Columns = append(info.status.Columns, c.Name)
	}
	if err := info.planStatements(ctx, conn, table, schema); err != nil {
		return info, err
	}
	if !canReplicate {
		info.status.MissingPrivilege = fmt.Sprintf("role %[1]s may not replicate: run `ALTER ROLE %[1]s REPLICATION` (on Amazon RDS, `GRANT rds_replication TO %[1]s`)", user)
	}
	if len(relations) == 0 {
		info.status.Blocker = "the table does not exist"
		return info, nil
	}
	info.oid = relations[0].OID
	// Causes that no server setting removes come first.
	blockers := []string{checkRelationKinds(relations), info.resolveKeyColumns(columns), checkReplicaIdentity(relations, table.KeyColumns),
		checkGeneratedColumns(relations, columns)}
	if isStandby {
		blockers = append(blockers, "the server is a standby, which may lag its primary: connect to the primary")
	}
	if walLevel != "logical" {
		blockers = append(blockers, fmt.Sprintf("wal_level is %s: run `ALTER SYSTEM SET wal_level = logical` and restart PostgreSQL", walLevel))
	}
	if i := slices.IndexFunc(blockers, func(blocker string) bool { return blocker != "" }); i >= 0 {
		info.status.Blocker = blockers[i]
	}
	return info, nil
}

// planStatements sets the publication's name, InstallSQL and RemoveSQL.
func (info *tableInfo) planStatements(ctx context.Context, conn *pgx.Conn, table changefeed.Table, resolvedSchema string) error {
	schema, name := table.SplitName()
	if schema == "" {
		schema = resolvedSchema
	}
	info.publication = getPublicationName(schema, name)
	var isComplete bool
	err := conn.QueryRow(ctx, publicationQuery, quoteTableName(table), info.publication).Scan(&isComplete)
	if err == nil {
		info.status.RemoveSQL = []string{"DROP PUBLICATION " + info.publication}
	} else if !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	if !isComplete {
		info.status.InstallSQL = append(slices.Clone(info.status.RemoveSQL), fmt.Sprintf(
			"CREATE PUBLICATION %s FOR TABLE %s WITH (publish_via_partition_root = true)", info.publication, pgx.Identifier{schema, name}.Sanitize()))
	}
	return nil
}

// getPublicationName returns a name that needs no quotes and fits PostgreSQL's 63 bytes.
func getPublicationName(schema, table string) string {
	readable := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(table))
	digest := sha256.Sum256([]byte(schema + "\x00" + table))
	return fmt.Sprintf("sluice_%.40s_%x", readable, digest[:4])
}

func checkRelationKinds(relations []relation) string {
	switch root := relations[0]; {
	case root.Kind == "v" || root.Kind == "m":
		return "it is a view, which a change feed cannot see: name the table itself"
	case root.IsPartition:
		return "it is a partition: name the partitioned table"
	case root.IsRowSecurityActive:
		return "row-level security applies to this role, and a change feed cannot see what its policies depend on: use a role with BYPASSRLS"
	}
	for i, r := range relations {
		switch {
		case r.Kind != "r" && r.Kind != "p":
			return fmt.Sprintf("%s is not an ordinary table (relkind %s), so its changes are not in the WAL", r.Name, r.Kind)
		case r.Persistence != "p":
			return fmt.Sprintf("%[1]s is unlogged, so its changes are not in the WAL: run `ALTER TABLE %[1]s SET LOGGED`", r.Name)
		case i > 0 && !r.IsPartition:
			return fmt.Sprintf("%s inherits from it, and a change feed follows only declarative partitions", r.Name)
		}
	}
	return ""
}

// resolveKeyColumns sets isBytea, and returns a blocker if a key column cannot be streamed.
func (info *tableInfo) resolveKeyColumns(columns []column) string {
	for _, name := range info.keyColumns {
		i := slices.IndexFunc(columns, func(c column) bool { return c.Name == name })
		switch {
		case i < 0:
			return fmt.Sprintf("column %q does not exist", name)
		case columns[i].IsGenerated:
			return fmt.Sprintf("column %q is generated, and logical replication omits generated columns", name)
		case !slices.Contains(keyOutputFunctions, columns[i].OutputFunction):
			return fmt.Sprintf("column %q has type %s: a change feed supports integer, numeric, text, uuid, bytea and enum keys", name, columns[i].Type)
		}
		info.isBytea = append(info.isBytea, columns[i].OutputFunction == "byteaout")
	}
	return ""
}

// checkReplicaIdentity protects the application's writes: once a table with no replica identity is
// published, PostgreSQL rejects every UPDATE and DELETE on it. It also requires the identity to
// contain the key, because the stream has no other column of a deleted row.
func checkReplicaIdentity(relations []relation, keyColumns []string) string {
	for _, r := range relations {
		missingKey := slices.IndexFunc(keyColumns, func(name string) bool { return !slices.Contains(r.IndexColumns, name) })
		switch {
		case r.Kind == "p" && (r.IndexColumns == nil || r.ReplicaIdentity == "i"):
			// New partitions inherit a primary key, but not a REPLICA IDENTITY setting.
			return fmt.Sprintf("%s is partitioned and does not use a primary key as its replica identity, so publishing it "+
				"would make UPDATE and DELETE fail on every new partition: add a primary key", r.Name)
		case r.ReplicaIdentity == "f":
		case r.IndexColumns == nil:
			return fmt.Sprintf("%[1]s has no replica identity, so publishing it would make the application's UPDATE and DELETE fail: "+
				"add a primary key that is not deferrable, or run `ALTER TABLE %[1]s REPLICA IDENTITY FULL`", r.Name)
		case missingKey >= 0:
			return fmt.Sprintf("column %[2]q is not in the replica identity of %[1]s, so deleted rows would arrive without it: "+
				"run `ALTER TABLE %[1]s REPLICA IDENTITY FULL`", r.Name, keyColumns[missingKey])
		}
	}
	return ""
}

// checkGeneratedColumns protects the application's writes: from PostgreSQL 18, UPDATE and DELETE fail
// on a published table whose replica identity has a generated column. Earlier versions are refused
// too, because an upgrade keeps the publication.
func checkGeneratedColumns(relations []relation, columns []column) string {
	for _, r := range relations {
		for _, c := range columns {
			if c.IsGenerated && (r.ReplicaIdentity == "f" || slices.Contains(r.IndexColumns, c.Name)) {
				return fmt.Sprintf("the replica identity of %s contains the generated column %q, so publishing it would make UPDATE and DELETE fail "+
					"on PostgreSQL 18 and later: use `REPLICA IDENTITY USING INDEX` with a unique index on the key", r.Name, c.Name)
			}
		}
	}
	return ""
}

func quoteTableName(table changefeed.Table) string {
	return pgx.Identifier(strings.Split(table.Name, ".")).Sanitize()
}

func queryRows[T any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]T, error) {
	rows, err := conn.Query(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/changefeed"
)

// stream reads events on a replication connection, and positions on an ordinary one.
type stream struct {
	control     *pgx.Conn
	replication *pgconn.PgConn
	slotName    string
	startLSN    pglogrepl.LSN
	tables      []tableInfo

	// The parameters of fingerprintQuery, and its result when the stream was opened.
	tableNames, publications []string
	fingerprint              string
}

// fingerprintQuery digests the catalog rows that decide which keys a table has and whether they
// are published. Logical replication reports no DDL, yet ATTACH PARTITION, a rewrite by ALTER
// COLUMN TYPE or a swap by RENAME changes keys, and ALTER PUBLICATION hides changes.
const fingerprintQuery = `
WITH RECURSIVE tree (oid, link) AS (
	SELECT to_regclass(name)::oid, name FROM unnest($1::text[]) name
	UNION ALL SELECT inhrelid, pg_inherits.xmin::text FROM pg_inherits JOIN tree ON inhparent = tree.oid)
SELECT md5(coalesce(string_agg(item, ' ' ORDER BY item), '')) FROM (
	SELECT (c.oid, link, relfilenode, relreplident, row_security_active(c.oid))::text FROM tree JOIN pg_class c USING (oid)
	UNION ALL SELECT (attrelid, attnum, attname, atttypid)::text FROM unnest($1::text[]) name
		JOIN pg_attribute ON attrelid = to_regclass(name) AND attnum > 0
	UNION ALL SELECT (p.oid, p.xmin, r.oid)::text FROM pg_publication p
		LEFT JOIN pg_publication_rel r ON prpubid = p.oid WHERE pubname = ANY ($2::text[])) items (item)`

// positionQuery returns the fingerprint, whether the slot $3 is on this server, and a position.
//
// The server streams only flushed WAL, and with synchronous_commit=off a commit is visible before
// it is flushed. If there is unflushed WAL, the query therefore emits an empty logical message,
// whose commit flushes everything before it. On an idle database it writes nothing.
const positionQuery = `
SELECT (` + fingerprintQuery + `), EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $3),
	CASE WHEN pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn() THEN pg_current_wal_flush_lsn()
	ELSE pg_logical_emit_message(true, 'sluice', '') END::text`

// OpenStream implements changefeed.Driver.
func (d *Driver) OpenStream(ctx context.Context, tables []changefeed.Table) (changefeed.Stream, error) {
	s := &stream{slotName: "sluice_" + strings.ToLower(rand.Text())}
	var err error
	if s.control, err = pgx.ConnectConfig(ctx, d.config); err != nil {
		return nil, err
	}
	if err = s.inspectTables(ctx, tables); err == nil {
		err = s.startReplication(ctx, d)
	}
	if err == nil {
		// A stream that can never give a heartbeat must fail here, before it causes a reset.
		_, err = s.ReadPosition(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *stream) inspectTables(ctx context.Context, tables []changefeed.Table) error {
	// A position's commit must flush the WAL, but need not wait for a synchronous standby.
	if _, err := s.control.Exec(ctx, "SET synchronous_commit = local; SET jit = off; SET plan_cache_mode = force_generic_plan"); err != nil {
		return err
	}
	// The first pass finds the publications' names. The second follows the fingerprint, so that
	// any DDL which it does not see changes the fingerprint.
	for pass := range 2 {
		if pass == 1 {
			if err := s.control.QueryRow(ctx, fingerprintQuery, s.tableNames, s.publications).Scan(&s.fingerprint); err != nil {
				return err
			}
		}
		s.tables, s.tableNames, s.publications = nil, nil, nil
		for _, table := range tables {
			info, err := inspectTable(ctx, s.control, table)
			if err == nil {
				err = info.status.CheckReady(table)
			}
			if err != nil {
				return err
			}
			s.tables = append(s.tables, info)
			s.tableNames = append(s.tableNames, quoteTableName(table))
			if !slices.Contains(s.publications, info.publication) {
				s.publications = append(s.publications, info.publication)
			}
		}
	}
	return nil
}

func (d *Driver) connectReplication(ctx context.Context) (*pgconn.PgConn, error) {
	config := d.config.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["bytea_output"] = "hex"
	// Whatever the server's setting, it must drop the slot of a frozen consumer.
	config.RuntimeParams["wal_sender_timeout"] = "30s"
	// A slot reserves WAL while its creation waits for other transactions, which may never end.
	if timeout := config.RuntimeParams["lock_timeout"]; timeout == "" || timeout == "0" {
		config.RuntimeParams["lock_timeout"] = "30s"
	}
	return pgconn.ConnectConfig(ctx, config)
}

// checkReplicationConnection returns why no replication connection can be made, or "".
func (d *Driver) checkReplicationConnection(ctx context.Context) string {
	conn, err := d.connectReplication(ctx)
	if err == nil {
		defer closeConnection(conn)
		_, err = pglogrepl.IdentifySystem(ctx, conn)
	}
	if err != nil {
		return fmt.Sprintf("the replication connection failed: connect to PostgreSQL itself, not to a pooler, and check max_wal_senders (%v)", err)
	}
	return ""
}

func (s *stream) startReplication(ctx context.Context, d *Driver) (err error) {
	if s.replication, err = d.connectReplication(ctx); err != nil {
		return err
	}
	// This waits for the write transactions in progress to end.
	slot, err := pglogrepl.CreateReplicationSlot(ctx, s.replication, s.slotName, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT", Mode: pglogrepl.LogicalReplication})
	if err != nil {
		return fmt.Errorf("creating a temporary replication slot, which waits for open and prepared write transactions: %w", err)
	}
	if s.startLSN, err = pglogrepl.ParseLSN(slot.ConsistentPoint); err != nil {
		return err
	}
	// With protocol version 1, the server sends a transaction only after it has committed.
	return pglogrepl.StartReplication(ctx, s.replication, s.slotName, s.startLSN, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names '" + strings.Join(s.publications, ",") + "'"},
	})
}

// ReadPosition implements changefeed.Stream.
func (s *stream) ReadPosition(ctx context.Context) (uint64, error) {
	var fingerprint, position string
	var hasSlot bool
	err := s.control.QueryRow(ctx, positionQuery, s.tableNames, s.publications, s.slotName).Scan(&fingerprint, &hasSlot, &position)
	switch {
	case err != nil:
		return 0, err
	case !hasSlot:
		return 0, errors.New("the replication slot was dropped, or is on another server")
	case fingerprint != s.fingerprint:
		return 0, errors.New("a table's definition, storage, partitions or publication changed")
	}
	lsn, err := pglogrepl.ParseLSN(position)
	return uint64(lsn), err
}

// Close implements changefeed.Stream.
func (s *stream) Close() {
	if s.replication != nil {
		closeConnection(s.replication)
	}
	closeConnection(s.control)
}

package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"os"
	"sync"
	"sync/atomic"
)

// executor runs queries on a pool that the application owns and has configured.
type executor struct {
	db   *sql.DB
	file *databaseFile // nil unless the database is a SQLite file
	// isBehindPooler is set once an error has shown that consecutive statements on one connection may
	// reach different server sessions, as with PgBouncer in transaction mode.
	isBehindPooler atomic.Bool
}

// runQuery runs statement and passes its rows to read.
func (e *executor) runQuery(ctx context.Context, statement string, args []any, read func(*sql.Rows) error) error {
	if e.file != nil {
		e.file.discardStaleConnections(ctx, e.db)
	}
	if !e.isBehindPooler.Load() {
		rows, err := e.db.QueryContext(ctx, statement, args...)
		if err == nil {
			return consumeRows(rows, read)
		}
		if !isPreparedStatementError(err) {
			return err
		}
		e.isBehindPooler.Store(true)
	}
	if len(args) > 0 && isNamedArgs(args[0]) {
		return errors.New("named arguments cannot be prepared behind a transaction pooler: use $1, or add default_query_exec_mode=exec to the database URL")
	}
	// A transaction stays on one server session, from the prepare to the deallocation. The driver names
	// a statement by its text, so the nonce avoids a clash with one that a cancelled query left behind.
	tx, err := e.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	prepared, err := tx.PrepareContext(ctx, statement+" /* "+rand.Text()+" */")
	if err != nil {
		return err
	}
	defer func() { _ = prepared.Close() }()
	rows, err := prepared.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	return consumeRows(rows, read)
}

func consumeRows(rows *sql.Rows, read func(*sql.Rows) error) error {
	defer func() { _ = rows.Close() }()
	if err := read(rows); err != nil {
		return err
	}
	return rows.Err()
}

// queryRow scans the first row of statement into targets. With no row it returns sql.ErrNoRows.
func (e *executor) queryRow(ctx context.Context, statement string, args []any, targets ...any) error {
	return e.runQuery(ctx, statement, args, func(rows *sql.Rows) error {
		if !rows.Next() {
			return cmp.Or(rows.Err(), sql.ErrNoRows)
		}
		return rows.Scan(targets...)
	})
}

// isPreparedStatementError matches PostgreSQL's duplicate_prepared_statement and
// invalid_sql_statement_name.
func isPreparedStatementError(err error) bool {
	serverErr, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	return ok && (serverErr.SQLState() == "42P05" || serverErr.SQLState() == "26000")
}

// databaseFile detects that a SQLite file was replaced by a rename. Open connections would keep
// reading the old file.
type databaseFile struct {
	path string

	mu                  sync.Mutex
	info                os.FileInfo
	hasStaleConnections bool
	isUnreported        bool
}

func (f *databaseFile) refreshLocked() {
	if info, err := os.Stat(f.path); err == nil && !os.SameFile(info, f.info) {
		f.info, f.hasStaleConnections, f.isUnreported = info, true, true
	}
}

// detectReplacement reports whether the file was replaced since the last call.
func (f *databaseFile) detectReplacement() (isReplaced bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refreshLocked()
	isReplaced, f.isUnreported = f.isUnreported, false
	return isReplaced
}

// discardStaleConnections closes db's idle connections after a replacement. A connection that is in
// use may be stale too, so this repeats before each query until the pool has once been empty.
func (f *databaseFile) discardStaleConnections(ctx context.Context, db *sql.DB) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refreshLocked(); !f.hasStaleConnections {
		return
	}
	for range db.Stats().Idle {
		if conn, err := db.Conn(ctx); err == nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // makes the pool close it
		}
	}
	f.hasStaleConnections = db.Stats().OpenConnections > 0
}

// Package sqlconn gives the drivers on database/sql a connection that is never replaced. A pool
// would silently reconnect, perhaps to another server or file.
package sqlconn

import (
	"context"
	"database/sql"
)

// Conn is the only connection of a pool that it owns.
type Conn struct {
	*sql.Conn
	db *sql.DB
}

// Open takes ownership of db, and connects.
func Open(ctx context.Context, db *sql.DB) (Conn, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		_ = db.Close()
		return Conn{}, err
	}
	return Conn{conn, db}, nil
}

// Close closes the connection and its pool.
func (c Conn) Close() {
	_ = c.Conn.Close()
	_ = c.db.Close()
}

// ForEachRow runs query with args. For each row it scans the first columns into destinations,
// ignores any others, and calls handle.
func (c Conn) ForEachRow(ctx context.Context, query string, args, destinations []any, handle func()) error {
	rows, err := c.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	for len(destinations) < len(columns) {
		destinations = append(destinations, new(any))
	}
	for rows.Next() {
		if err := rows.Scan(destinations...); err != nil {
			return err
		}
		handle()
	}
	return rows.Err()
}

// Package sqlite is the change feed driver for SQLite.
//
// Installing a table creates three triggers, which record changed keys in the table sluice_changes.
// That table keeps its latest 100,000 rows, whether or not Sluice runs. The driver polls it.
//
// The package links no SQLite library. It uses the database/sql driver that the program has.
package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/internal/sqlconn"
)

// Driver opens one SQLite database.
type Driver struct {
	driverName, dataSourceName string
}

// NewDriver returns a driver that calls sql.Open with these arguments. It opens connections of its
// own, because a pooled one would keep reading a file that has been replaced. Only Install and
// Remove need write access.
func NewDriver(driverName, dataSourceName string) (*Driver, error) {
	if !slices.Contains(sql.Drivers(), driverName) {
		return nil, fmt.Errorf("sqlite: no database/sql driver is named %q: import one, such as modernc.org/sqlite", driverName)
	}
	return &Driver{driverName, dataSourceName}, nil
}

// GetAddress implements changefeed.Driver. A path names another file on each host.
func (d *Driver) GetAddress() string {
	host, _ := os.Hostname()
	path, _, _ := strings.Cut(d.dataSourceName, "?")
	return "sqlite://" + host + "/" + path
}

func (d *Driver) openConnection(ctx context.Context) (sqlconn.Conn, error) {
	db, err := sql.Open(d.driverName, d.dataSourceName)
	if err != nil {
		return sqlconn.Conn{}, err
	}
	conn, err := sqlconn.Open(ctx, db)
	if err != nil {
		return conn, err
	}
	if _, err = conn.ExecContext(ctx, "PRAGMA busy_timeout = 4000"); err != nil {
		conn.Close()
	}
	return conn, err
}

// InspectTable implements changefeed.Driver.
func (d *Driver) InspectTable(ctx context.Context, table changefeed.Table) (changefeed.TableStatus, error) {
	conn, err := d.openConnection(ctx)
	if err != nil {
		return changefeed.TableStatus{}, err
	}
	defer conn.Close()
	return inspectTable(ctx, conn, table)
}

// ExecuteStatements implements changefeed.Driver.
func (d *Driver) ExecuteStatements(ctx context.Context, statements []string) error {
	conn, err := d.openConnection(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() // rolls back after an error
	for _, statement := range slices.Concat([]string{"BEGIN IMMEDIATE"}, statements, []string{"COMMIT"}) {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

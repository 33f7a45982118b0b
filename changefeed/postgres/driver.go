// Package postgres is the change feed driver for PostgreSQL 13 and later.
//
// It reads logical replication (pgoutput) on a temporary slot. The server drops such a slot when
// the connection ends, so a stopped Sluice never makes it retain WAL. Installing a table creates a
// publication for it and nothing else.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/changefeed"
)

const connectTimeout = 10 * time.Second

// Driver connects to one PostgreSQL database.
type Driver struct {
	config *pgx.ConnConfig
}

// NewDriver returns a driver for a URL or keyword/value connection string, as pgx reads them. It
// must name the primary itself, not a pooler such as PgBouncer. It makes no network call.
func NewDriver(connectionString string) (*Driver, error) {
	config, err := pgx.ParseConfig(connectionString)
	if err != nil {
		// pgx's error quotes the string, and may fail to mask its password.
		return nil, errors.New("postgres: cannot parse the connection string: write postgres://user:password@host/db, with the password percent-encoded")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "sluice feed"
	}
	return &Driver{config}, nil
}

// GetAddress implements changefeed.Driver.
func (d *Driver) GetAddress() string {
	return fmt.Sprintf("postgres://%s:%d/%s", d.config.Host, d.config.Port, d.config.Database)
}

// connectUnprepared returns a connection that names no prepared statement, so that it also works
// through a transaction pooler.
func (d *Driver) connectUnprepared(ctx context.Context) (*pgx.Conn, error) {
	config := d.config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return pgx.ConnectConfig(ctx, config)
}

// InspectTable implements changefeed.Driver.
func (d *Driver) InspectTable(ctx context.Context, table changefeed.Table) (changefeed.TableStatus, error) {
	conn, err := d.connectUnprepared(ctx)
	if err != nil {
		return changefeed.TableStatus{}, err
	}
	defer closeConnection(conn)
	info, err := inspectTable(ctx, conn, table)
	if err != nil || info.status.Blocker != "" || info.status.MissingPrivilege != "" {
		return info.status, err
	}
	info.status.MissingPrivilege = d.checkReplicationConnection(ctx)
	return info.status, nil
}

// ExecuteStatements implements changefeed.Driver.
func (d *Driver) ExecuteStatements(ctx context.Context, statements []string) error {
	conn, err := d.connectUnprepared(ctx)
	if err != nil {
		return err
	}
	defer closeConnection(conn)
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		for _, statement := range statements {
			if _, err := tx.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", statement, err)
			}
		}
		return nil
	})
}

func closeConnection(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

// Package mysql is the change feed driver for MySQL 8 and later and MariaDB 10.5 and later.
//
// It reads the row-based binary log as a replica would. Nothing is installed in the database, and
// the server retains no log on Sluice's behalf.
package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	sqldriver "github.com/go-sql-driver/mysql"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/internal/sqlconn"
)

const connectTimeout = 10 * time.Second

// Driver connects to one MySQL or MariaDB server.
type Driver struct {
	config *sqldriver.Config
}

// NewDriver returns a driver for a DSN in the format of go-sql-driver/mysql, such as
// "user:password@tcp(host:3306)/db". It must name the primary itself, not a proxy. It makes no
// network call.
func NewDriver(dataSourceName string) (*Driver, error) {
	config, err := sqldriver.ParseDSN(dataSourceName)
	if err != nil {
		// The driver's error may quote the password.
		return nil, errors.New("mysql: cannot parse the DSN: write user:password@tcp(host:3306)/db")
	}
	if config.Timeout == 0 {
		config.Timeout = connectTimeout
	}
	config.Logger = new(sqldriver.NopLogger) // errors are returned, and logged by the feed
	return &Driver{config}, nil
}

// GetAddress implements changefeed.Driver.
func (d *Driver) GetAddress() string { return "mysql://" + d.config.Addr + "/" + d.config.DBName }

// openConnection returns a single connection that is never replaced, so that all its answers are
// from one run of one server.
func (d *Driver) openConnection(ctx context.Context) (sqlconn.Conn, error) {
	connector, err := sqldriver.NewConnector(d.config)
	if err != nil {
		return sqlconn.Conn{}, err
	}
	return sqlconn.Open(ctx, sql.OpenDB(connector))
}

// InspectTable implements changefeed.Driver.
func (d *Driver) InspectTable(ctx context.Context, table changefeed.Table) (changefeed.TableStatus, error) {
	conn, err := d.openConnection(ctx)
	if err != nil {
		return changefeed.TableStatus{}, err
	}
	defer conn.Close()
	server, err := inspectServer(ctx, conn)
	if err != nil {
		return changefeed.TableStatus{}, err
	}
	info, err := inspectTable(ctx, conn, server, table)
	if err != nil || info.status.CheckReady(table) != nil {
		return info.status, err
	}
	// No query reports the privilege REPLICATION SLAVE in every version, so it is tried.
	reader, err := d.openBinlog(ctx, server, nil)
	if isAccessDenied(err) {
		info.status.MissingPrivilege = server.describeGrant()
		return info.status, nil
	}
	if err != nil {
		return info.status, err
	}
	reader.close()
	return info.status, nil
}

// ExecuteStatements implements changefeed.Driver. InspectTable returns none.
func (d *Driver) ExecuteStatements(_ context.Context, statements []string) error {
	return fmt.Errorf("mysql: the feed installs nothing, but was given %d statements", len(statements))
}

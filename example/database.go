package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice/changefeed"
	mysqlfeed "github.com/sluice/sluice/changefeed/mysql"
	"github.com/sluice/sluice/changefeed/postgres"
	"github.com/sluice/sluice/changefeed/sqlite"
)

// dialect is where the three databases differ.
type dialect struct {
	driver, serial, onConflict, afterPut string
	numbered                             bool // placeholders are $1, $2
}

var (
	sqliteDialect   = dialect{driver: "sqlite", serial: "INTEGER PRIMARY KEY AUTOINCREMENT", onConflict: "ON CONFLICT (id) DO UPDATE SET"}
	mysqlDialect    = dialect{driver: "mysql", serial: "BIGINT PRIMARY KEY AUTO_INCREMENT", onConflict: "ON DUPLICATE KEY UPDATE"}
	postgresDialect = dialect{driver: "pgx", serial: "BIGSERIAL PRIMARY KEY", onConflict: "ON CONFLICT (id) DO UPDATE SET", numbered: true,
		afterPut: "SELECT setval('shops_id_seq', GREATEST(last_value, ?)) FROM shops_id_seq"}
)

func openStore(ctx context.Context, address string) (*store, error) {
	d, dsn, err := parseDatabase(address)
	if err != nil {
		return nil, fmt.Errorf("-db: %w", err)
	}
	db, err := sql.Open(d.driver, dsn)
	if err != nil {
		return nil, fmt.Errorf("-db: %w", err)
	}
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	s := &store{db: db, dialect: d}
	if err := s.seed(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("-db: creating the shops table: %w", err), db.Close())
	}
	return s, nil
}

// openFeed installs and returns the change feed of the shops table. A database that is not ready
// for one is no error: the gate logs the reason, and verifies unknown IDs instead.
func openFeed(ctx context.Context, address string) (*changefeed.Feed, error) {
	d, dsn, err := parseDatabase(address)
	var driver changefeed.Driver
	switch {
	case err != nil:
	case d == postgresDialect:
		driver, err = postgres.NewDriver(dsn)
	case d == mysqlDialect:
		driver, err = mysqlfeed.NewDriver(dsn)
	default:
		driver, err = sqlite.NewDriver(d.driver, dsn)
	}
	if err != nil {
		return nil, fmt.Errorf("-db: %w", err)
	}
	feed := changefeed.New(driver)
	_, err = feed.Install(ctx, changefeed.Table{Name: "shops", KeyColumns: []string{"id"}})
	if _, isNotReady := errors.AsType[*changefeed.NotReadyError](err); err != nil && !isNotReady {
		return nil, fmt.Errorf("-db: installing the change feed: %w", err)
	}
	return feed, nil
}

// insertShop writes a row straight to the database, as a worker or an import would.
func insertShop(ctx context.Context, address string, id int64) error {
	if address == "" {
		return errors.New("-insert needs -db: copy the command that the running example prints")
	}
	shops, err := openStore(ctx, address)
	if err != nil {
		return err
	}
	return errors.Join(shops.put(ctx, shop{ID: id, Name: "Imported shop"}), shops.db.Close())
}

func parseDatabase(address string) (dialect, string, error) {
	switch scheme, rest, _ := strings.Cut(address, ":"); scheme {
	case "sqlite":
		return sqliteDialect, "file:" + strings.TrimPrefix(rest, "//") + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(normal)&_txlock=immediate", nil
	case "postgres", "postgresql":
		return postgresDialect, address, nil
	case "mysql":
		if u, err := url.Parse(address); err == nil {
			cfg := mysql.NewConfig()
			cfg.Net, cfg.Addr, cfg.User, cfg.DBName = "tcp", u.Host, u.User.Username(), strings.TrimPrefix(u.Path, "/")
			cfg.Passwd, _ = u.User.Password()
			return mysqlDialect, cfg.FormatDSN(), nil
		}
	}
	return dialect{}, "", errors.New("write postgres://user:password@host/name, mysql://user:password@host/name or sqlite:path")
}

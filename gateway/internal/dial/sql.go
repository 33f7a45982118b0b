package dial

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"
)

// SQL opens postgres://, mysql:// or sqlite: with the drivers "pgx", "mysql" and "sqlite", which
// the program must have imported. A relative SQLite path starts at dir. It makes no network call.
func SQL(address, dir string) (*sql.DB, error) {
	driver, dsn, err := parseDataSource(address, dir)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return nil, fmt.Errorf("the %s driver is missing, or does not accept the URL's options", driver)
	}
	const maxConnections = 6 // a scan, a poll and four lookups
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxLifetime(30 * time.Minute)
	return db, nil
}

func parseDataSource(address, dir string) (driver, dsn string, err error) {
	scheme, rest, _ := strings.Cut(address, ":")
	if scheme == "sqlite" || scheme == "sqlite3" {
		path, options, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "?")
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		// Read-only, or a mistyped path would create an empty database.
		file := url.URL{Path: filepath.ToSlash(path)}
		return "sqlite", "file:" + file.EscapedPath() + strings.TrimSuffix("?mode=ro&_pragma=busy_timeout(5000)&"+options, "&"), nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(u.Path, "@") {
		return "", "", errSQL
	}
	switch u.Scheme {
	case "postgres", "postgresql":
		return "pgx", translatePostgresURL(address), nil
	case "mysql", "mariadb":
		dsn, err = formatMySQLDSN(u)
		return "mysql", dsn, err
	}
	return "", "", errSQL
}

var errSQL = errors.New("write postgres://user:password@host/db, mysql://user:password@host/db or sqlite:path, with special characters in the password percent-encoded")

package dial

import (
	"strings"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/mysql"
	"github.com/sluice/sluice/changefeed/postgres"
	"github.com/sluice/sluice/changefeed/sqlite"
)

// NewFeed returns the change feed of the database that SQL opens for address and dir. A SQLite file
// is opened read-only unless isWritable. It makes no network call.
func NewFeed(address, dir string, isWritable bool) (*changefeed.Feed, error) {
	driverName, dsn, err := parseDataSource(address, dir)
	if err != nil {
		return nil, err
	}
	var driver changefeed.Driver
	switch driverName {
	case "pgx":
		driver, err = postgres.NewDriver(dsn)
	case "mysql":
		driver, err = mysql.NewDriver(dsn)
	default:
		if isWritable {
			dsn = strings.Replace(dsn, "?mode=ro", "?mode=rw", 1)
		}
		driver, err = sqlite.NewDriver(driverName, dsn)
	}
	if err != nil {
		return nil, err
	}
	return changefeed.New(driver), nil
}

package changefeed_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/sqlite"
)

func Example() {
	ctx := context.Background()
	directory, err := os.MkdirTemp("", "shops")
	exitOnError(err)
	defer func() { _ = os.RemoveAll(directory) }()
	path := filepath.Join(directory, "shops.db")
	db, err := sql.Open("sqlite", path)
	exitOnError(err)
	defer func() { _ = db.Close() }()
	_, err = db.ExecContext(ctx, "PRAGMA journal_mode = WAL; CREATE TABLE shops (id INTEGER PRIMARY KEY)")
	exitOnError(err)

	driver, err := sqlite.NewDriver("sqlite", path) // or postgres.NewDriver(url), mysql.NewDriver(dsn)
	exitOnError(err)
	feed, known := changefeed.New(driver), bloomgate.SQL(db, "shops", "id")
	_, err = feed.Install(ctx, changefeed.Table{Name: "shops", KeyColumns: []string{"id"}}) // once, as in a migration
	exitOnError(err)

	shops, err := sluice.New(ctx, sluice.Config{Route: "/shops/:id", Known: known, Feed: feed, Logger: slog.New(slog.DiscardHandler)})
	exitOnError(err)
	defer func() { _ = shops.Close() }()
	fmt.Println(shops.Gate().Stats().Feed.State)
	// Output: consuming
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

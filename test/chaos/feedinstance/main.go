// Command feedinstance is the app that the change feed's fault tests run:
//
//	feedinstance ADDRESS REDIS-ADDRESS DRIVER FEED-DSN SOURCE-DSN
//
// It takes no writes, and its handler answers 200 to every request that the gate passes. Every 404
// is therefore the gate's.
package main

import (
	"context"
	"database/sql"
	"encoding/json/v2"
	"log"
	"net/http"
	"os"
	"runtime"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/mysql"
	"github.com/sluice/sluice/changefeed/postgres"
	"github.com/sluice/sluice/changefeed/sqlite"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
)

func main() {
	logging.Disable()
	addr, redisAddr, driverName, feedDSN, sourceDSN := os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5]
	log.SetPrefix(addr + " ")
	db, err := sql.Open(driverName, sourceDSN)
	exitOnError(err)
	driver, err := newDriver(driverName, feedDSN)
	exitOnError(err)
	feed, known := changefeed.New(driver), bloomgate.SQL(db, "items", "id")
	cfg := sluice.Config{
		Route: "/items/:id", ID: middleware.IDRule{Kind: middleware.UUID}, Redis: redis.NewClient(&redis.Options{Addr: redisAddr}),
		Known: known, Feed: feed, Public: true, Cache: negcache.Config{TTL: time.Minute}, Explain: true,
		Gate: bloomgate.Config{Background: true, MinRebuildGap: time.Second},
		Log:  changelog.Config{HoldOff: 200 * time.Millisecond},
	}
	stack, err := sluice.New(context.Background(), cfg)
	exitOnError(err)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /install", func(w http.ResponseWriter, r *http.Request) {
		if _, err := feed.Install(r.Context(), changefeed.Table{Name: "items", KeyColumns: []string{"id"}}); err != nil {
			log.Print(err)
			w.WriteHeader(http.StatusConflict)
		}
	})
	mux.HandleFunc("GET /stats", func(w http.ResponseWriter, _ *http.Request) {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		stats := stack.Gate().Stats()
		_ = json.MarshalWrite(w, map[string]any{"Proof": stats.Proof, "State": stats.Feed.State, "Error": stats.Feed.Error,
			"LagMillis": stats.Feed.Lag.Milliseconds(), "PeakHeapBytes": memory.HeapSys})
	})
	server := &http.Server{Addr: addr, Handler: stack.WrapHandler(mux)}
	time.AfterFunc(time.Hour, func() { _ = server.Close() }) // in case the test died
	log.Fatal(server.ListenAndServe())
}

func newDriver(driverName, dsn string) (changefeed.Driver, error) {
	switch driverName {
	case "pgx":
		return postgres.NewDriver(dsn)
	case "mysql":
		return mysql.NewDriver(dsn)
	}
	return sqlite.NewDriver(driverName, dsn)
}

func exitOnError(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

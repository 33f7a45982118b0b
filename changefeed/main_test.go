package changefeed_test

import (
	"cmp"
	"database/sql"
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changefeed/mysql"
	"github.com/sluice/sluice/changefeed/postgres"
	"github.com/sluice/sluice/changefeed/sqlite"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait for servers
	testenv.Main(m)
}

const maxStaleness = 200 * time.Millisecond

// database is the application's connection to a database.
type database struct {
	*sql.DB
	driverName, dsn string
}

func openDatabase(t testing.TB, driverName, dsn string) database {
	t.Helper()
	db, err := sql.Open(driverName, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return database{db, driverName, dsn}
}

func createSQLiteDatabase(t testing.TB) database {
	t.Helper()
	db := openDatabase(t, "sqlite", "file:"+filepath.Join(t.TempDir(), "app.db")+"?_pragma=busy_timeout(30000)&_pragma=synchronous(off)")
	db.execute(t, "PRAGMA journal_mode = WAL")
	return db
}

// execute runs statements in order on one connection.
func (d database) execute(t testing.TB, statements ...string) {
	t.Helper()
	conn, err := d.Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	for _, statement := range statements {
		if _, err := conn.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

func (d database) queryCount(t testing.TB, query string) (count int) {
	t.Helper()
	if err := d.QueryRowContext(t.Context(), query).Scan(&count); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return count
}

func (d database) newFeed(t testing.TB) *changefeed.Feed {
	t.Helper()
	var driver changefeed.Driver
	var err error
	switch d.driverName {
	case "pgx":
		driver, err = postgres.NewDriver(d.dsn)
	case "mysql":
		driver, err = mysql.NewDriver(d.dsn)
	default:
		driver, err = sqlite.NewDriver(d.driverName, d.dsn)
	}
	if err != nil {
		t.Fatal(err)
	}
	return changefeed.New(driver)
}

func newTable(name string, keyColumns ...string) changefeed.Table {
	if len(keyColumns) == 0 {
		keyColumns = []string{"id"}
	}
	return changefeed.Table{Name: name, KeyColumns: keyColumns}
}

func installTable(t testing.TB, feed *changefeed.Feed, table changefeed.Table) {
	t.Helper()
	if _, err := feed.Install(t.Context(), table); err != nil {
		t.Fatal(err)
	}
}

// followTable installs a table's feed, and returns a subscriber that is current.
func (d database) followTable(t testing.TB, table changefeed.Table) *subscriber {
	t.Helper()
	feed := d.newFeed(t)
	installTable(t, feed, table)
	s := subscribe(t, feed, table, nil)
	s.takeEvents(t)
	return s
}

// assertRefused checks that Install fails with a reason that contains expected, and changes nothing.
func (d database) assertRefused(t *testing.T, table changefeed.Table, expected string) {
	t.Helper()
	feed := d.newFeed(t)
	if _, err := feed.Install(t.Context(), table); err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("Install(%v) = %v, expected an error with %q", table, err, expected)
	}
	if status, err := feed.GetStatus(t.Context(), table); err != nil || len(status.InstallSQL)+len(status.RemoveSQL) > 0 {
		t.Errorf("status after a refused Install = %+v, %v; expected no statements", status, err)
	}
}

// subscriber is one instance's log and subscription, with a record of what the log delivered.
type subscriber struct {
	*changefeed.Subscription
	log *changelog.Log

	mu     sync.Mutex
	events []string // such as "+7", "-7" and "reset"
}

// formatKey joins a key's values with colons, showing bytes as text.
func formatKey(key []any) (string, bool) {
	parts := make([]string, len(key))
	for i, value := range key {
		if data, ok := value.([]byte); ok {
			value = string(data)
		}
		parts[i] = fmt.Sprint(value)
	}
	return strings.Join(parts, ":"), true
}

func openLog(t testing.TB, name string, rdb redis.UniversalClient) *changelog.Log {
	t.Helper()
	res, err := middleware.New(middleware.Config{Route: "/items/:id", Name: name, Redis: rdb, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(res.Close)
	log, err := changelog.New(t.Context(), changelog.Config{Resource: res})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func subscribe(t testing.TB, feed *changefeed.Feed, table changefeed.Table, rdb redis.UniversalClient) *subscriber {
	t.Helper()
	s := &subscriber{log: openLog(t, table.Name, rdb)}
	s.log.Subscribe(changelog.Subscriber{
		Apply: s.recordChanges,
		Reset: func(time.Time) { s.recordEvent("reset") },
	})
	var err error
	s.Subscription, err = feed.Subscribe(changefeed.SubscriptionConfig{Log: s.log, Table: table, FormatID: formatKey, MaxStaleness: maxStaleness})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func (s *subscriber) recordChanges(_ time.Time, changes []changelog.Change) {
	for _, change := range changes {
		s.recordEvent(string(change.Kind) + change.ID)
	}
}

func (s *subscriber) recordEvent(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
}

// waitForHeartbeat waits for a heartbeat that was sent after the call.
func waitForHeartbeat(t testing.TB, log *changelog.Log, describe func() string) {
	t.Helper()
	start := time.Now()
	testenv.WaitUntil(t, "a new heartbeat is applied", func() bool {
		if time.Since(start) > 80*time.Second {
			t.Fatalf("no heartbeat: %s", describe())
		}
		now := time.Now()
		return log.IsFeedCurrent(now, now.Sub(start))
	})
}

// takeEvents returns and clears the events up to the next heartbeat. It does not wait for any
// particular event, so every use also checks that a heartbeat follows all earlier commits.
func (s *subscriber) takeEvents(t testing.TB) []string {
	t.Helper()
	waitForHeartbeat(t, s.log, func() string { return cmp.Or(s.GetStats().Error, string(s.GetStats().State)) })
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	s.events = nil
	return events
}

func (s *subscriber) assertEvents(t testing.TB, expected ...string) {
	t.Helper()
	if events := s.takeEvents(t); !slices.Equal(events, expected) {
		t.Errorf("events = %.200q, expected %q", events, expected)
	}
}

func (s *subscriber) assertReset(t testing.TB) {
	t.Helper()
	if events := s.takeEvents(t); !slices.Contains(events, "reset") {
		t.Errorf("events = %.200q, expected a reset before the next heartbeat", events)
	}
}

// waitUntilUnavailable waits until the feed has failed for a reason that contains expected.
func (s *subscriber) waitUntilUnavailable(t testing.TB, expected string) {
	t.Helper()
	testenv.WaitUntil(t, "the feed is unavailable: "+expected, func() bool {
		stats := s.GetStats()
		return stats.State == changefeed.Unavailable && strings.Contains(stats.Error, expected) && !s.log.IsFeedCurrent(time.Now(), maxStaleness)
	})
}

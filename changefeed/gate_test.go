package changefeed_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/middleware"
)

// keyCase is a value in a column of some type, and the ID by which a client asks for it.
type keyCase struct {
	columnType, literal string
	kind                middleware.IDKind
	id                  string
}

const (
	sampleUUID    = "123e4567-e89b-42d3-a456-426614170000" // its last bytes look like padding
	sampleUUIDHex = "123E4567E89B42D3A456426614170000"
)

var (
	commonKeyCases = []keyCase{
		{"BIGINT", "-9223372036854775807", middleware.Int, "-9223372036854775807"},
		{"DECIMAL(20)", "42", middleware.Int, "42"},
		{"CHAR(8)", "'007'", middleware.Int, "7"},
		{"VARCHAR(36)", "'" + sampleUUIDHex + "'", middleware.UUID, sampleUUID},
		{"VARCHAR(20)", "'Café 🍵'", middleware.String, "Café 🍵"},
	}
	postgresKeyCases = []keyCase{
		{"UUID", "'" + sampleUUID + "'", middleware.UUID, sampleUUID},
		{"BYTEA", `'\x` + sampleUUIDHex + "'", middleware.UUID, sampleUUID},
		{"BYTEA", "'shop'", middleware.String, "shop"},
		{"CHAR(6)", "'shop'", middleware.String, "shop  "},
	}
	mysqlKeyCases = []keyCase{
		{"TINYINT UNSIGNED", "200", middleware.Int, "200"},
		{"MEDIUMINT UNSIGNED", "16000000", middleware.Int, "16000000"},
		{"INT UNSIGNED ZEROFILL", "400", middleware.String, "400"},
		{"BIGINT UNSIGNED", "18446744073709551615", middleware.String, "18446744073709551615"},
		{"BINARY(16)", "x'" + sampleUUIDHex + "'", middleware.UUID, sampleUUID},
		{"BINARY(8)", "'shop'", middleware.String, "shop"},
		{"CHAR(80)", "'shop  '", middleware.String, "shop"},
		{"VARCHAR(9) CHARSET latin1", "'café€'", middleware.String, "café€"},
	}
	mariaDBKeyCases = []keyCase{
		{"UUID", "'" + sampleUUID + "'", middleware.UUID, sampleUUID},
		{"UUID", "'01890a5d-ac96-774b-bcce-b302099a8057'", middleware.UUID, "01890a5d-ac96-774b-bcce-b302099a8057"},
	}
	sqliteKeyCases = []keyCase{
		{"BLOB", "x'" + sampleUUIDHex + "'", middleware.UUID, sampleUUID},
		{"REAL", "12", middleware.Int, "12"},
	}
)

func newStackConfig(db database, table string, feed *changefeed.Feed) sluice.Config {
	return sluice.Config{
		Route: "/items/:id", Logger: slog.New(slog.DiscardHandler), Known: bloomgate.SQL(db.DB, table, "id"), Feed: feed,
		Log:  changelog.Config{HoldOff: -1},
		Gate: bloomgate.Config{MaxStaleness: maxStaleness, ExactIDs: true, PollEvery: -1},
	}
}

func openStack(t testing.TB, cfg sluice.Config) *sluice.Stack {
	t.Helper()
	stack, err := sluice.New(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stack.Close() })
	return stack
}

func waitForStackHeartbeat(t testing.TB, stack *sluice.Stack) {
	t.Helper()
	waitForHeartbeat(t, stack.Log(), func() string { return fmt.Sprint(stack.Gate().Stats().Feed) })
}

// runKeyTests checks that a key reaches the filter as the same ID through the feed and through a scan.
func runKeyTests(t *testing.T, db database, tablePrefix string, cases []keyCase) {
	for i, c := range cases {
		t.Run(c.columnType+" as "+c.kind.String(), func(t *testing.T) {
			table, feed := fmt.Sprint(tablePrefix, i), db.newFeed(t)
			db.execute(t, fmt.Sprintf("CREATE TABLE %s (id %s PRIMARY KEY)", table, c.columnType))
			installTable(t, feed, newTable(table))
			cfg := newStackConfig(db, table, feed)
			cfg.ID.Kind, cfg.Gate.RequireFeed = c.kind, true
			stack := openStack(t, cfg)
			assertInFilter := func(via string, expected bool) {
				t.Helper()
				if explanation, err := stack.Gate().Explain(t.Context(), c.id); err != nil || explanation.InFilter != expected {
					t.Errorf("after %s: explanation of %q = %+v, %v; expected InFilter = %v", via, c.id, explanation, err, expected)
				}
			}
			assertInFilter("the empty scan", false)
			db.execute(t, fmt.Sprintf("INSERT INTO %s VALUES (%s)", table, c.literal))
			waitForStackHeartbeat(t, stack)
			assertInFilter("the feed", true)
			if err := stack.Gate().Rebuild(t.Context()); err != nil {
				t.Fatal(err)
			}
			assertInFilter("a scan", true)
		})
	}
}

// runCompositeKeyTest checks that the gate passes a new row's key, and not the same number in another tenant.
func runCompositeKeyTest(t *testing.T, db database) {
	db.execute(t, "CREATE TABLE org_tickets (number INT, org_id CHAR(8), PRIMARY KEY (org_id, number))")
	feed := db.newFeed(t)
	installTable(t, feed, newTable("org_tickets", "org_id", "number"))
	cfg := newStackConfig(db, "org_tickets", feed)
	cfg.Route, cfg.Gate.RequireFeed = "/orgs/:org/tickets/:id", true
	cfg.Known = bloomgate.SQL(db.DB, "org_tickets", "number").Columns(map[string]string{"org": "org_id"})
	stack := openStack(t, cfg)
	db.execute(t, "INSERT INTO org_tickets VALUES (7, 'acme')")
	waitForStackHeartbeat(t, stack)
	for key, expected := range map[string]bool{"acme/7": true, "globex/7": false} {
		if explanation, err := stack.Gate().Explain(t.Context(), key); err != nil || explanation.InFilter != expected {
			t.Errorf("explanation of %q = %+v, %v; expected InFilter = %v", key, explanation, err, expected)
		}
	}
}

func TestProofEndsWithTheFeedOfItsOwnSource(t *testing.T) {
	t.Parallel()
	db := createSQLiteDatabase(t)
	db.execute(t, "CREATE TABLE shops (id INTEGER PRIMARY KEY)", "CREATE TABLE stores (id INTEGER PRIMARY KEY)")
	feed := db.newFeed(t)
	installTable(t, feed, newTable("shops"))
	cfg := newStackConfig(db, "shops", feed)
	cfg.Gate.MaxStaleness = time.Minute
	stack := openStack(t, cfg)
	waitForStackHeartbeat(t, stack)
	if stats := stack.Gate().Stats(); stats.Proof != "feed" || stats.Feed.State != changefeed.Consuming {
		t.Errorf("stats = %+v, expected proof by the feed", stats)
	}
	// The renewed stack shares the log, on which the old stack's feed is still current.
	for _, nextFeed := range []*changefeed.Feed{nil, feed} {
		renewed, err := stack.Renew(t.Context(), newStackConfig(db, "stores", nextFeed))
		if err != nil {
			t.Fatal(err)
		}
		if nextFeed == nil {
			waitForStackHeartbeat(t, stack)
		}
		if proof := renewed.Gate().Stats().Proof; proof != "" {
			t.Errorf("a table with no feed has the proof %q", proof)
		}
		_ = renewed.Close()
	}
}

func TestFeedConfigErrors(t *testing.T) {
	t.Parallel()
	db := createSQLiteDatabase(t)
	db.execute(t, "CREATE TABLE shops (id INTEGER PRIMARY KEY)")
	for expected, change := range map[string]func(*sluice.Config){
		"is not installed":     func(c *sluice.Config) { c.Gate.RequireFeed = true },
		"Feed is nil":          func(c *sluice.Config) { c.Gate.RequireFeed, c.Feed = true, nil },
		"bloomgate.SQL source": func(c *sluice.Config) { c.Known = bloomgate.File("ids.txt") },
		"set Known":            func(c *sluice.Config) { c.Known = nil },
		"is the same setting":  func(c *sluice.Config) { c.Gate.Feed = c.Feed },
		"changefeed.New":       func(c *sluice.Config) { c.Feed = new(changefeed.Feed) },
	} {
		cfg := newStackConfig(db, "shops", db.newFeed(t))
		change(&cfg)
		if _, err := sluice.New(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("New = %v, expected an error with %q", err, expected)
		}
	}
}

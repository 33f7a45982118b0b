package chaos

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/test/testenv"
)

const createItems = "CREATE TABLE items (obsolete INT, id CHAR(36) PRIMARY KEY)"

// runFeedFaults injects each fault in turn, and waits for the fleet to regain proof after each.
func runFeedFaults(f *feedFleet, faults ...feedFault) {
	for _, fault := range faults {
		start := time.Now()
		fault.inject(f)
		injected := time.Now()
		f.waitForRecovery()
		f.t.Logf("%s %s: lasted %v, proof again %v later", start.Format(time.TimeOnly), fault.name,
			injected.Sub(start).Round(time.Millisecond), time.Since(injected).Round(time.Millisecond))
	}
}

func newPostgresFleet(t *testing.T) *feedFleet {
	return newFeedFleet(t, testenv.StartPostgres(t, "wal_level=logical"),
		"CREATE TABLE items (obsolete INT, id UUID PRIMARY KEY) PARTITION BY RANGE (id)",
		"CREATE TABLE items_high PARTITION OF items FOR VALUES FROM ('"+lowPartitionEnd+"') TO (MAXVALUE)")
}

func newSQLiteFleet(t *testing.T) *feedFleet {
	dsn := "file:" + filepath.Join(t.TempDir(), "app.db") + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"
	return newFeedFleet(t, &testenv.Database{DriverName: "sqlite", DSN: dsn}, createItems)
}

// No row may get a 404 later than maxStaleness after its commit, and none at all without proof.
func TestFeedFaults(t *testing.T) {
	testenv.RequireLong(t)
	program := buildProgram(t, "./feedinstance")
	runScenario := func(f *feedFleet, faults ...feedFault) {
		f.startWithFeed(program)
		runFeedFaults(f, faults...)
		f.assertNoFalse404()
	}
	sideBySide(t, map[string]func(*testing.T){
		"PostgreSQL": func(t *testing.T) {
			runScenario(newPostgresFleet(t), consumerFrozen, slotTerminated, databaseRestarted, longTransaction, keyUpdated, schemaChanged,
				partitionAttached, tableTruncated, newMillionRowFault(
					"INSERT INTO items (id) SELECT ('"+bulkIDPrefix+"' || lpad(n::text, 12, '0'))::uuid FROM generate_series(1, 1000000) n"))
		},
		"MariaDB": func(t *testing.T) {
			// Without the flush, killing the server could lose acknowledged commits from the table.
			server := testenv.StartMariaDB(t, "--log-bin", "--binlog-format=ROW", "--innodb-flush-log-at-trx-commit=2")
			runScenario(newFeedFleet(t, server, createItems), binlogPurged, databaseRestarted, longTransaction, keyUpdated, schemaChanged,
				tableTruncated, newMillionRowFault("INSERT INTO items (id) SELECT CONCAT('"+bulkIDPrefix+"', LPAD(seq, 12, '0')) FROM seq_1_to_1000000"))
		},
		"MySQL": func(t *testing.T) {
			server := testenv.StartMySQL(t, "--innodb-flush-log-at-trx-commit=2")
			runScenario(newFeedFleet(t, server, createItems), consumerFrozen, binlogPurged, databaseRestarted, keyUpdated, schemaChanged, tableTruncated)
		},
		"SQLite": func(t *testing.T) {
			runScenario(newSQLiteFleet(t), consumerKilled, consumerFrozen, redisRestarted, keyUpdated, schemaChanged)
		},
		// Every instance scans the replica. The second also points its feed at it.
		"lagging replica": func(t *testing.T) {
			f := newPostgresFleet(t)
			f.gracePeriod = 0
			replica := testenv.StartPostgresReplica(t, f.server, "wal_level=logical", "recovery_min_apply_delay=5s")
			f.startInstances(program, replica.DSN, f.server.DSN, replica.DSN, f.server.DSN)
			f.installFeed()
			f.startLoad()
			testenv.WaitUntil(t, "the primary's feed is consumed", func() bool {
				return readStats(f.instances[0]).State == changefeed.Consuming || readStats(f.instances[2]).State == changefeed.Consuming
			})
			if reason := readStats(f.instances[1]).Error; !strings.Contains(reason, "standby") {
				t.Errorf("the replica's feed has the error %q, expected a refusal of the standby", reason)
			}
			assertNoProofUnderFlood(f)
		},
		"feed not installed": func(t *testing.T) {
			f := newPostgresFleet(t)
			f.gracePeriod = 0
			f.startInstances(program, f.server.DSN, f.server.DSN, f.server.DSN, f.server.DSN)
			f.startLoad()
			assertNoProofUnderFlood(f)
		},
	})
}

func assertNoProofUnderFlood(f *feedFleet) {
	time.Sleep(2 * feedOutage)
	for i, in := range f.instances {
		if proof := readStats(in).Proof; proof != "" {
			f.t.Errorf("instance %d has the proof %q, expected none", i, proof)
		}
	}
	f.assertNoFalse404()
}

// The same load must find a false 404 in a build that lacks a part of the evidence.
func TestFeedFaultsDetectMissingEvidence(t *testing.T) {
	testenv.RequireLong(t)
	newScenario := func(m mutation) func(*testing.T) {
		program := buildProgram(t, "./feedinstance", m)
		return func(t *testing.T) {
			f := newSQLiteFleet(t)
			f.startWithFeed(program)
			testenv.WaitUntil(t, "a false 404 is found", func() bool {
				runFeedFaults(f, consumerKilled)
				return len(f.listFalse404s()) > 0
			})
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"no heartbeat age check": newScenario(mutation{"changelog/feed.go", "!ok || age >= maxStaleness", "!ok || age < -time.Hour"}),
		"404 without proof": newScenario(mutation{"bloomgate/serve.go",
			"return g.rejectUnverified(result.Verdict == verify.ShareSpent)", "return middleware.Decision{Outcome: middleware.GateAbsent}"}),
		"no reset on attaching": newScenario(mutation{"changefeed/publish.go", "	if needsReset {", "	if needsReset && false {"}),
	})
}

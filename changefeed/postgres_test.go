package changefeed_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/changefeed"
	"github.com/sluice/sluice/test/testenv"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	// With this delay, an asynchronous commit stays unflushed for longer than a heartbeat takes.
	server := testenv.StartPostgres(t, "wal_level=logical", "wal_writer_delay=10s", "max_replication_slots=20")
	db := openDatabase(t, server.DriverName, server.DSN)
	runConformanceTests(t, db)
	runKeyTests(t, db, "keys", slices.Concat(commonKeyCases, postgresKeyCases))
	t.Run("install and remove", func(t *testing.T) { runInstallTests(t, db) })

	t.Run("refusals", func(t *testing.T) {
		db.execute(t,
			"CREATE TABLE keyless (id INT)",
			"CREATE TABLE deferred (id INT PRIMARY KEY DEFERRABLE)",
			"CREATE TABLE slugs (id INT, slug TEXT UNIQUE, day DATE, doubled INT GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY (id) INCLUDE (slug))",
			"CREATE UNLOGGED TABLE unlogged (id INT PRIMARY KEY)",
			"CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE child () INHERITS (parent)",
			"CREATE TABLE keyless_root (id INT) PARTITION BY HASH (id)", "ALTER TABLE keyless_root REPLICA IDENTITY FULL")
		db.assertRefused(t, newTable("keyless"), "UPDATE and DELETE fail")
		db.assertRefused(t, newTable("deferred"), "UPDATE and DELETE fail")
		db.assertRefused(t, newTable("slugs", "slug"), "ALTER TABLE slugs REPLICA IDENTITY FULL")
		db.assertRefused(t, newTable("slugs", "day"), "type date")
		db.assertRefused(t, newTable("slugs", "doubled"), "generated")
		db.execute(t, "ALTER TABLE slugs REPLICA IDENTITY FULL")
		db.assertRefused(t, newTable("slugs", "slug"), `generated column "doubled"`)
		db.assertRefused(t, newTable("unlogged"), "SET LOGGED")
		db.assertRefused(t, newTable("parent"), "child inherits")
		db.assertRefused(t, newTable("keyless_root"), "every new partition")
		db.execute(t, "INSERT INTO keyless VALUES (1)", "UPDATE keyless SET id = 2")
	})

	t.Run("privileges", func(t *testing.T) {
		db.execute(t, "CREATE TABLE guarded (id INT PRIMARY KEY)", "CREATE ROLE reader LOGIN", "GRANT SELECT ON guarded TO reader")
		installTable(t, db.newFeed(t), newTable("guarded"))
		reader := openDatabase(t, "pgx", strings.Replace(server.DSN, "test@", "reader@", 1))
		s := subscribe(t, reader.newFeed(t), newTable("guarded"), nil)
		s.waitUntilUnavailable(t, "ALTER ROLE reader REPLICATION")
		db.execute(t, "ALTER ROLE reader REPLICATION")
		s.assertReset(t)
		db.execute(t, "INSERT INTO guarded VALUES (1)")
		s.assertEvents(t, "+1")
		db.execute(t, "ALTER TABLE guarded ENABLE ROW LEVEL SECURITY")
		s.waitUntilUnavailable(t, "row-level security")
	})

	t.Run("asynchronous commit", func(t *testing.T) {
		db.execute(t, "CREATE TABLE unflushed (id INT PRIMARY KEY)")
		s := db.followTable(t, newTable("unflushed"))
		for range 5 {
			db.execute(t, "BEGIN", "SET LOCAL synchronous_commit = off", "INSERT INTO unflushed VALUES (1)", "DELETE FROM unflushed", "COMMIT")
			s.assertEvents(t, "+1", "-1")
		}
	})

	t.Run("TOASTed, NULL and secondary key", func(t *testing.T) {
		db.execute(t, "CREATE TABLE pages (id INT PRIMARY KEY, slug TEXT, views INT)", "ALTER TABLE pages ALTER slug SET STORAGE EXTERNAL, REPLICA IDENTITY FULL")
		s, slug := db.followTable(t, newTable("pages", "slug")), strings.Repeat("x", 2040)
		db.execute(t, "INSERT INTO pages VALUES (1, '"+slug+"', 0), (2, NULL, 0)", "UPDATE pages SET views = 1", "UPDATE pages SET slug = 'new' WHERE id = 1")
		s.assertEvents(t, "+"+slug, "+"+slug, "-"+slug, "+new")
	})

	t.Run("partitions and TRUNCATE", func(t *testing.T) {
		db.execute(t, `CREATE SCHEMA "App"`, `CREATE TABLE "App"."Events" (note TEXT, id INT PRIMARY KEY) PARTITION BY RANGE (id)`,
			`CREATE TABLE low PARTITION OF "App"."Events" FOR VALUES FROM (0) TO (10)`,
			"CREATE TABLE high (id INT PRIMARY KEY, note TEXT)", "INSERT INTO high VALUES (11)")
		s := db.followTable(t, newTable("App.Events"))
		db.execute(t, `ALTER TABLE "App"."Events" ATTACH PARTITION high FOR VALUES FROM (10) TO (20)`)
		s.assertReset(t)
		db.execute(t, "INSERT INTO low (id) VALUES (1)", `UPDATE "App"."Events" SET id = 12 WHERE id = 1`)
		s.assertEvents(t, "+1", "-1", "+12")
		db.execute(t, "TRUNCATE high")
		s.assertReset(t)
		db.execute(t, `TRUNCATE "App"."Events"`)
		s.assertReset(t)
		db.assertRefused(t, newTable("low"), "name the partitioned table")
	})

	t.Run("changes that the stream omits", func(t *testing.T) {
		db.execute(t, "CREATE TABLE rewritten (id INT PRIMARY KEY)", "INSERT INTO rewritten VALUES (1)")
		s := db.followTable(t, newTable("rewritten"))
		db.execute(t, "ALTER TABLE rewritten ALTER id TYPE INT USING id + 100")
		s.assertReset(t)
		status, err := db.newFeed(t).GetStatus(t.Context(), newTable("rewritten"))
		if err != nil {
			t.Fatal(err)
		}
		alter := strings.Replace(status.RemoveSQL[0], "DROP", "ALTER", 1)
		db.execute(t, "BEGIN", alter+" DROP TABLE rewritten", "INSERT INTO rewritten VALUES (2)", alter+" ADD TABLE rewritten", "COMMIT")
		s.assertReset(t)
	})

	t.Run("attaching waits for a transaction in progress", func(t *testing.T) {
		db.execute(t, "CREATE TABLE pending (id INT PRIMARY KEY)")
		feed := db.newFeed(t)
		installTable(t, feed, newTable("pending"))
		tx, err := db.BeginTx(t.Context(), nil)
		if err == nil {
			_, err = tx.ExecContext(t.Context(), "INSERT INTO pending VALUES (1)")
		}
		if err != nil {
			t.Fatal(err)
		}
		s := subscribe(t, feed, newTable("pending"), nil)
		testenv.WaitUntil(t, "slot creation blocks", func() bool {
			return db.queryCount(t, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid'") == 1
		})
		if s.log.IsFeedCurrent(time.Now(), time.Hour) || s.GetStats().State != changefeed.Attaching {
			t.Errorf("stats = %+v, expected attaching with no heartbeat", s.GetStats())
		}
		withShortTimeout := subscribe(t, openDatabase(t, "pgx", server.DSN+"&lock_timeout=100").newFeed(t), newTable("pending"), nil)
		withShortTimeout.waitUntilUnavailable(t, "lock timeout")
		if err := tx.Commit(); err != nil {
			t.Fatal(err)
		}
		s.assertReset(t)
	})

	testenv.WaitUntil(t, "no slot is left", func() bool { return db.queryCount(t, "SELECT count(*) FROM pg_replication_slots") == 0 })
}

func TestPostgresWithDefaultSettings(t *testing.T) {
	t.Parallel()
	db := openDatabase(t, "pgx", testenv.Postgres(t))
	db.execute(t, "CREATE TABLE shops (id INT PRIMARY KEY)")
	db.assertRefused(t, newTable("shops"), "ALTER SYSTEM SET wal_level = logical")
}

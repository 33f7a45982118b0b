package changefeed_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestSQLite(t *testing.T) {
	t.Parallel()
	runConformanceTests(t, createSQLiteDatabase(t))
	runKeyTests(t, createSQLiteDatabase(t), "keys", slices.Concat(commonKeyCases, sqliteKeyCases))
	runInstallTests(t, createSQLiteDatabase(t))
}

func TestSQLiteRefusals(t *testing.T) {
	t.Parallel()
	db := openDatabase(t, "sqlite", filepath.Join(t.TempDir(), "app.db"))
	db.execute(t, "CREATE TABLE shops (id INTEGER PRIMARY KEY)", "CREATE VIRTUAL TABLE search USING fts5 (id)")
	db.assertRefused(t, newTable("shops"), "PRAGMA journal_mode = WAL")
	db.execute(t, "PRAGMA journal_mode = WAL", "CREATE TABLE sluice_changes (other TEXT)")
	db.assertRefused(t, newTable("search"), "virtual table")
	db.assertRefused(t, newTable("shops"), "another definition")
}

func TestSQLiteInstallIsInvisibleToTheApplication(t *testing.T) {
	t.Parallel()
	db := createSQLiteDatabase(t)
	db.execute(t, "CREATE TABLE shops (id INTEGER PRIMARY KEY, slug TEXT COLLATE NOCASE)", "INSERT INTO shops VALUES (500, 'a')")
	s := db.followTable(t, newTable("shops", "slug"))
	result, err := db.ExecContext(t.Context(), "INSERT INTO shops (slug) VALUES ('b')")
	if err != nil {
		t.Fatal(err)
	}
	id, _ := result.LastInsertId()
	if rowCount, _ := result.RowsAffected(); id != 501 || rowCount != 1 {
		t.Errorf("LastInsertId = %d and RowsAffected = %d, expected 501 and 1", id, rowCount)
	}
	db.execute(t, "UPDATE shops SET slug = 'B' WHERE id = 501")
	s.assertEvents(t, "+b", "-b", "+B")
	if _, err := db.newFeed(t).Remove(t.Context(), newTable("shops", "slug")); err != nil {
		t.Fatal(err)
	}
	if count := db.queryCount(t, "SELECT count(*) FROM sqlite_master WHERE name LIKE 'sluice%'"); count != 0 {
		t.Errorf("Remove left %d objects", count)
	}
}

func TestSQLiteGapsReset(t *testing.T) {
	t.Parallel()
	db := createSQLiteDatabase(t)
	db.execute(t, "CREATE TABLE shops (id INTEGER PRIMARY KEY)")
	s := db.followTable(t, newTable("shops"))
	db.execute(t, "BEGIN", "DELETE FROM sluice_changes", "INSERT INTO shops VALUES (1)", "COMMIT") // reuses the cursor's seq
	s.assertReset(t)
	db.execute(t, "WITH RECURSIVE n (i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 100100) INSERT INTO shops SELECT i FROM n")
	s.assertReset(t)
	if count := db.queryCount(t, "SELECT count(*) FROM sluice_changes"); count != 100_000 {
		t.Errorf("sluice_changes has %d rows, expected 100000", count)
	}
}

func TestSQLiteFileReplacedByRename(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	var db database
	for _, name := range []string{"next.db", "app.db"} {
		db = openDatabase(t, "sqlite", filepath.Join(directory, name))
		db.execute(t, "PRAGMA journal_mode = WAL", "CREATE TABLE shops (id INTEGER PRIMARY KEY)")
		installTable(t, db.newFeed(t), newTable("shops"))
		_ = db.Close() // checkpoints the WAL
	}
	s := db.followTable(t, newTable("shops"))
	if err := os.Rename(filepath.Join(directory, "next.db"), db.dsn); err != nil {
		t.Fatal(err)
	}
	s.assertReset(t)
	openDatabase(t, "sqlite", db.dsn).execute(t, "INSERT INTO shops VALUES (1)")
	s.assertEvents(t, "+1")
}

package changefeed_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/sluice/sluice/changefeed"
)

// runConformanceTests checks what every driver must do.
func runConformanceTests(t *testing.T, db database) {
	t.Run("row changes", func(t *testing.T) {
		db.execute(t, "CREATE TABLE shops (name VARCHAR(20), id BIGINT PRIMARY KEY)", "CREATE TABLE others (id BIGINT PRIMARY KEY)")
		s := db.followTable(t, newTable("shops"))
		db.execute(t, "INSERT INTO shops VALUES ('a', 1), ('b', 2)", "INSERT INTO others VALUES (9)")
		s.assertEvents(t, "+1", "+2")
		db.execute(t, "UPDATE shops SET name = 'c' WHERE id = 1", "UPDATE shops SET id = 3 WHERE id = 2", "DELETE FROM shops WHERE id = 1")
		s.assertEvents(t, "+1", "-2", "+3", "-1")
		db.execute(t, "BEGIN", "INSERT INTO shops VALUES ('d', 4)", "ROLLBACK")
		s.assertEvents(t)
		if stats := s.GetStats(); stats.State != changefeed.Consuming || stats.ChangeCount != 6 || stats.ResetCount != 1 || stats.Error != "" {
			t.Errorf("stats = %+v, expected consuming with 6 changes and 1 reset", stats)
		}
	})

	t.Run("composite key", func(t *testing.T) {
		db.execute(t, "CREATE TABLE tickets (org VARCHAR(20), number INT, PRIMARY KEY (org, number))")
		s := db.followTable(t, newTable("tickets", "number", "org"))
		db.execute(t, "INSERT INTO tickets VALUES ('acme', 1)", "UPDATE tickets SET org = 'ACME'")
		s.assertEvents(t, "+1:acme", "-1:acme", "+1:ACME")
	})

	t.Run("composite key in the gate", func(t *testing.T) { runCompositeKeyTest(t, db) })

	t.Run("added subscription does not reset the others", func(t *testing.T) {
		db.execute(t, "CREATE TABLE firsts (id INT PRIMARY KEY)", "CREATE TABLE seconds (id INT PRIMARY KEY)")
		feed := db.newFeed(t)
		installTable(t, feed, newTable("firsts"))
		installTable(t, feed, newTable("seconds"))
		first := subscribe(t, feed, newTable("firsts"), nil)
		first.assertEvents(t, "reset")
		second := subscribe(t, feed, newTable("seconds"), nil)
		db.execute(t, "INSERT INTO firsts VALUES (1)")
		second.assertEvents(t, "reset")
		if events := slices.Compact(first.takeEvents(t)); !slices.Equal(events, []string{"+1"}) {
			t.Errorf("events across the handover = %q, expected only +1", events)
		}
		second.Close()
		db.execute(t, "INSERT INTO firsts VALUES (2)", "INSERT INTO seconds VALUES (3)")
		first.assertEvents(t, "+2")
	})

	t.Run("schema change", func(t *testing.T) {
		db.execute(t, "CREATE TABLE altered (obsolete INT, id INT PRIMARY KEY)")
		s := db.followTable(t, newTable("altered"))
		db.execute(t, "ALTER TABLE altered DROP COLUMN obsolete", "ALTER TABLE altered ADD COLUMN extra INT")
		s.assertReset(t)
		db.execute(t, "INSERT INTO altered VALUES (5, 6)")
		s.assertEvents(t, "+5")
	})

	t.Run("table swapped by rename", func(t *testing.T) {
		db.execute(t, "CREATE TABLE swapped (id INT PRIMARY KEY)", "CREATE TABLE staging (id INT PRIMARY KEY)", "INSERT INTO staging VALUES (1)")
		s := db.followTable(t, newTable("swapped"))
		db.execute(t, "ALTER TABLE swapped RENAME TO retired", "ALTER TABLE staging RENAME TO swapped")
		installTable(t, db.newFeed(t), newTable("swapped"))
		s.assertReset(t)
		db.execute(t, "INSERT INTO retired VALUES (2)", "INSERT INTO swapped VALUES (3)")
		s.assertEvents(t, "+3")
	})

	t.Run("sources without proof", func(t *testing.T) {
		db.execute(t, "CREATE TABLE posts (id INT PRIMARY KEY, deleted_at TIMESTAMP NULL)", "CREATE VIEW visible_posts AS SELECT id FROM posts")
		feed, table := db.newFeed(t), newTable("posts")
		table.Where = "deleted_at > CURRENT_TIMESTAMP"
		for expected, table := range map[string]changefeed.Table{
			"CURRENT_TIMESTAMP": table, "view": newTable("visible_posts"), "does not exist": newTable("missing"), `"slug"`: newTable("posts", "slug"),
		} {
			s := subscribe(t, feed, table, nil)
			if _, ok := errors.AsType[*changefeed.NotReadyError](s.WaitUntilAttached(t.Context())); !ok {
				t.Errorf("WaitUntilAttached for %v returned no NotReadyError", table)
			}
			s.waitUntilUnavailable(t, expected)
		}
		table.Where = "deleted_at IS NULL"
		db.followTable(t, table)
	})
}

// runInstallTests checks the drivers that install something.
func runInstallTests(t *testing.T, db database) {
	db.execute(t, "CREATE TABLE kept (id INT PRIMARY KEY)", "CREATE TABLE removed (id INT PRIMARY KEY)")
	feed, table := db.newFeed(t), newTable("removed")
	kept := db.followTable(t, newTable("kept"))
	s := subscribe(t, feed, table, nil)
	s.waitUntilUnavailable(t, "sluice feed install")

	status, err := feed.GetStatus(t.Context(), table)
	if err != nil {
		t.Fatal(err)
	}
	db.execute(t, status.InstallSQL...) // as a user who ran the printed SQL
	s.assertReset(t)
	if statements, err := feed.Install(t.Context(), table); err != nil || len(statements) > 0 {
		t.Errorf("second Install = %q, %v; expected no statements", statements, err)
	}

	if statements, err := feed.Remove(t.Context(), table); err != nil || len(statements) == 0 {
		t.Fatalf("Remove = %q, %v", statements, err)
	}
	s.waitUntilUnavailable(t, "sluice feed install")
	kept.takeEvents(t)
	db.execute(t, "INSERT INTO removed VALUES (1)", "UPDATE removed SET id = 2", "INSERT INTO kept VALUES (1)")
	kept.assertEvents(t, "+1")
}

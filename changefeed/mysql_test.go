package changefeed_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func TestMariaDB(t *testing.T) {
	t.Parallel()
	db := runBinlogTests(t, testenv.StartMariaDB(t, "--log-bin", "--binlog-format=ROW"))
	runKeyTests(t, db, "uuid_keys", mariaDBKeyCases)
}

func TestMySQL(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	db := runBinlogTests(t, testenv.StartMySQL(t))
	db.execute(t, "CREATE TABLE documents (id INT PRIMARY KEY, body JSON)")
	s := db.followTable(t, newTable("documents"))
	db.execute(t, "SET binlog_transaction_compression = ON, binlog_row_value_options = PARTIAL_JSON",
		`INSERT INTO documents VALUES (1, JSON_OBJECT('a', 1, 'b', REPEAT('x', 5000)))`, `UPDATE documents SET id = 2, body = JSON_SET(body, '$.a', 2)`)
	s.assertEvents(t, "+1", "-1", "+2")
}

func runBinlogTests(t *testing.T, server *testenv.Database) database {
	db := openDatabase(t, server.DriverName, server.DSN)
	db.SetMaxIdleConns(0) // session settings must not reach the next test
	runConformanceTests(t, db)
	runKeyTests(t, db, "keys", slices.Concat(commonKeyCases, mysqlKeyCases))

	t.Run("refusals", func(t *testing.T) {
		db.execute(t, "CREATE TABLE owners (id INT PRIMARY KEY)",
			"CREATE TABLE profiles (id INT PRIMARY KEY, wide VARCHAR(9) CHARSET utf16, FOREIGN KEY (id) REFERENCES owners (id) ON UPDATE CASCADE)",
			"CREATE TABLE pets (id INT PRIMARY KEY, owner_id INT, FOREIGN KEY (owner_id) REFERENCES owners (id) ON DELETE SET NULL)",
			"CREATE TABLE volatile (id INT PRIMARY KEY) ENGINE = MEMORY")
		db.assertRefused(t, newTable("profiles"), "cascade")
		db.assertRefused(t, newTable("profiles", "wide"), "utf16")
		db.assertRefused(t, newTable("volatile"), "MEMORY")
		strays := newTable("pets")
		strays.Where = "owner_id IS NULL"
		db.assertRefused(t, strays, "cascade")
		if status, err := db.newFeed(t).GetStatus(t.Context(), newTable("pets")); err != nil || status.Blocker != "" || len(status.Warnings) != 1 {
			t.Errorf("status = %+v, %v; expected one warning", status, err)
		}
		db.execute(t, "SET GLOBAL binlog_format = MIXED")
		db.assertRefused(t, newTable("owners"), "binlog_format is MIXED")
		db.execute(t, "SET GLOBAL binlog_format = ROW")
	})

	t.Run("privileges", func(t *testing.T) {
		db.execute(t, "CREATE TABLE guarded (id INT PRIMARY KEY)", "CREATE USER reader IDENTIFIED BY 'secret'", "GRANT SELECT ON test.guarded TO reader",
			"GRANT REPLICATION CLIENT ON *.* TO reader")
		reader := openDatabase(t, "mysql", strings.Replace(server.DSN, "root@", "reader:secret@", 1))
		s := subscribe(t, reader.newFeed(t), newTable("guarded"), nil)
		s.waitUntilUnavailable(t, "GRANT")
		db.execute(t, strings.Split(s.GetStats().Error, "`")[1])
		s.assertReset(t)
		db.execute(t, "INSERT INTO guarded VALUES (1)")
		s.assertEvents(t, "+1")
	})

	db.execute(t, "CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(9))", "CREATE VIEW order_view AS SELECT * FROM orders")
	t.Run("rotation, other DDL and minimal row images", func(t *testing.T) {
		s := db.followTable(t, newTable("orders"))
		db.execute(t, "FLUSH BINARY LOGS", "CREATE TABLE orders_archive (id INT)", "SET binlog_row_image = MINIMAL",
			"INSERT INTO orders VALUES (1, 'a')", "UPDATE orders SET note = 'b'", "FLUSH BINARY LOGS", "UPDATE orders SET id = 2")
		s.assertEvents(t, "+1", "+1", "-1", "+2")
	})
	for name, statements := range map[string][]string{
		"TRUNCATE":         {"/* migration */ TRUNCATE `orders`"},
		"statement format": {"SET binlog_format = STATEMENT", "INSERT INTO order_view VALUES (7, 'a')"},
		"XA transaction":   {"XA START 'x'", "INSERT INTO orders VALUES (8, 'a')", "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"},
	} {
		t.Run(name, func(t *testing.T) {
			s := db.followTable(t, newTable("orders"))
			db.execute(t, statements...)
			s.assertReset(t)
		})
	}
	t.Run("switchover", func(t *testing.T) {
		s := db.followTable(t, newTable("orders"))
		db.execute(t, "SET GLOBAL read_only = ON")
		s.waitUntilUnavailable(t, "read-only")
		db.execute(t, "SET GLOBAL read_only = OFF")
		s.assertReset(t)
	})
	return db
}

package bloomgate_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"uuid"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

type database struct {
	*sql.DB
	t testing.TB
	// The dialect, and its syntax.
	dialect, schema, placeholder, uuid, bytes, bytesLiteral, quote string
}

func connect(t testing.TB, driver, dsn string) *sql.DB {
	db, err := sql.Open(driver, dsn)
	requireNoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func newSQLite(t testing.TB) database {
	dsn := filepath.Join(t.TempDir(), "db") + "?_pragma=busy_timeout(60000)&_pragma=synchronous(off)"
	return database{connect(t, "sqlite", dsn), t, "sqlite", "main", "?", "text", "blob", "x'%x'", `"`}
}

func (db database) exec(format string, args ...any) {
	db.t.Helper()
	_, err := db.ExecContext(db.t.Context(), fmt.Sprintf(format, args...))
	requireNoError(db.t, err)
}

// create makes a table with a column id, given its values as SQL.
func (db database) create(table, columnType string, values ...string) bloomgate.SQLSource {
	db.t.Helper()
	db.exec("CREATE TABLE %s (id %s UNIQUE)", table, columnType)
	db.insert(table, values...)
	return bloomgate.SQL(db.DB, table, "id")
}

func (db database) insert(table string, values ...string) {
	db.t.Helper()
	db.exec("INSERT INTO %s VALUES (%s)", table, strings.Join(values, "), ("))
}

func TestSQL(t *testing.T) {
	t.Parallel()
	runCommonTests := func(t *testing.T, db database) {
		testKeyTypes(t, db)
		testLookups(t, db)
		testCompositeKeys(t, db)
		testPages(t, db)
		testNames(t, db)
	}
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		runCommonTests(t, newSQLite(t))
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		url := testenv.Postgres(t)
		db := database{connect(t, "pgx", url), t, "postgres", "public", "$1", "uuid", "bytea", `'\x%x'`, `"`}
		runCommonTests(t, db)
		testPostgresCatalog(t, db, url)
		testNamedArgs(t, db)
		t.Run("pgbouncer", func(t *testing.T) { testPgBouncer(t, db, url) })
	})
	t.Run("mariadb", func(t *testing.T) {
		t.Parallel()
		dsn := testenv.StartMariaDB(t).DSN + "?interpolateParams=true"
		db := database{connect(t, "mysql", dsn), t, "mysql", "test", "?", "uuid", "binary(16)", "x'%x'", "`"}
		runCommonTests(t, db)
		testMySQLReplica(t, db)
	})
	t.Run("mysql", func(t *testing.T) {
		testenv.RequireLong(t)
		t.Parallel()
		db := database{connect(t, "mysql", testenv.StartMySQL(t).DSN), t, "mysql", "test", "?", "char(36)", "binary(16)", "x'%x'", "`"}
		runCommonTests(t, db)
		testMySQLReplica(t, db)
	})
}

// testKeyTypes loads one row by a scan, and finds a second by a lookup.
func testKeyTypes(t *testing.T, db database) {
	a, b, c := uuid.New(), uuid.New(), uuid.New()
	asUUIDs, asInts := []string{a.String(), b.String(), c.String()}, []string{"1", "2", "99999999999"}
	quoted := func(format string, x, y any) []string {
		return []string{fmt.Sprintf(format, x), fmt.Sprintf(format, y)}
	}
	for i, c := range []struct {
		resource    middleware.Config
		columnType  string
		values, ids []string // ids has a third, which is absent
	}{
		{intResource, "integer", asInts, asInts},
		{intResource, "numeric(20)", asInts, asInts},
		{intResource, "varchar(20)", quoted("'%s'", "001", "2"), asInts},
		{stringResource, "integer", asInts, []string{"1", "2", "x"}},
		{stringResource, "varchar(20)", quoted("'%s'", "é", "it''s"), []string{"é", "it's", "' OR ''='"}},
		{stringResource, "char(8)", quoted("'%s'", "a", "b"), []string{"a", "b", "c"}},
		{uuidResource, db.uuid, quoted("'%s'", a, b), asUUIDs},
		{uuidResource, "char(36)", quoted("'%s'", strings.ToUpper(a.String()), strings.ToUpper(b.String())), asUUIDs},
		{uuidResource, "char(32)", quoted("'%x'", a[:], b[:]), asUUIDs},
		{uuidResource, db.bytes, quoted(db.bytesLiteral, a[:], b[:]), asUUIDs},
	} {
		table := "keys" + strconv.Itoa(i)
		in := startInstance(t, c.resource, bloomgate.Config{Source: db.create(table, c.columnType, c.values[0], "NULL"), PollEvery: -1})
		db.insert(table, c.values[1])
		in.expectVerdict(pass, c.ids[0], c.ids[1], c.ids[1])
		if in.expectVerdict(absent, c.ids[2]); in.Stats().FoundBehind != 1 || in.Stats().SourceQueries != 2 {
			t.Errorf("%s: %+v\n%s", c.columnType, in.Stats(), in.logOutput)
		}
	}

	var swapped []string
	for range 100 {
		id := uuid.New()
		swapped = append(swapped, fmt.Sprintf(db.bytesLiteral, string(id[6:8])+string(id[4:6])+string(id[:4])+string(id[8:])))
	}
	err := newInstance(t, uuidResource, -1).openGate(bloomgate.Config{Source: db.create("swapped", db.bytes, swapped...)})
	if err == nil || !strings.Contains(err.Error(), "reordered") {
		t.Errorf("swapped UUIDs: %v", err)
	}
}

// testPages crosses a page's edge with keys that sort otherwise as bytes or as floats.
func testPages(t *testing.T, db database) {
	const n = 10_010
	var large, mixed []string
	for i := range n {
		large = append(large, strconv.Itoa(1<<62+i))
		mixed = append(mixed, fmt.Sprintf("'%c%05d'", "aZ"[i%2], i))
	}
	for _, c := range []struct {
		resource middleware.Config
		source   bloomgate.Source
	}{
		{intResource, db.create("large", "bigint", large...)},
		{intResource, db.create("decimals", "decimal(20)", large...)},
		{stringResource, db.create("mixed", "varchar(9)", mixed...)},
	} {
		in := startInstance(t, c.resource, bloomgate.Config{Source: c.source, PollEvery: -1})
		if counted, err := bloomgate.Check(t.Context(), in.res, c.source); in.Stats().IDs != n || counted != n {
			t.Errorf("%v: scanned %d and counted %d (%v), expected %d", c.source, in.Stats().IDs, counted, err, n)
		}
	}
}

func testNames(t *testing.T, db database) {
	odd := "or\"d`er; --"
	quoted := db.quote + strings.ReplaceAll(odd, db.quote, db.quote+db.quote) + db.quote
	db.exec("CREATE TABLE %s (%[1]s integer, live integer)", quoted)
	db.insert(quoted, "1, 1", "2, 0", "3, 2")
	source := bloomgate.SQL(db.DB, db.schema+"."+odd, odd).Where("live = 2 OR live = "+db.placeholder+" -- a note", 1)
	in := startInstance(t, intResource, bloomgate.Config{Source: source})
	db.insert(quoted, "4, 1", "5, 0")
	in.expectVerdict(pass, "1", "3", "4")
	in.expectVerdict(absent, "2", "5")

	for _, mistyped := range []bloomgate.SQLSource{
		bloomgate.SQL(db.DB, "mixed", "idd"), bloomgate.SQL(db.DB, "mixd", "id"), bloomgate.SQL(db.DB, "mixed", "id").Where("nope = 1"),
	} {
		if err := newInstance(t, stringResource, -1).openGate(bloomgate.Config{Source: mistyped}); err == nil {
			t.Errorf("no error for %v", mistyped)
		}
	}
}

func TestErrorsHideTheDSN(t *testing.T) {
	for _, dsn := range []string{"postgres://me:s3cret/x@127.0.0.1:%/db", "postgres://127.0.0.1:x/db?password=s3cret", "password=s3cret port"} {
		_, err := bloomgate.Check(t.Context(), newInstance(t, intResource, -1).res, bloomgate.SQL(connect(t, "pgx", dsn), "shops", "id"))
		if err == nil || !strings.Contains(err.Error(), "database's address") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v", err)
		}
	}
}

func TestPollFindsNewAndLateRows(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	in := startInstance(t, intResource, bloomgate.Config{Source: db.create("shops", "integer", "1", "3", "999999"), AskBudget: -1, PollEvery: 10 * time.Millisecond})
	db.insert("shops", "2")
	in.waitForVerdict(pass, "2")
	db.insert("shops", makeIDRange(10, 2009)...)
	testenv.WaitUntil(t, "all are announced", func() bool { return in.log.Stats().Announced == 2001 })
	if in.expectVerdict(pass, makeIDRange(10, 2009)...); in.Stats().FoundBehind != 2001 {
		t.Errorf("%+v", in.Stats())
	}
}

func TestFoundRowIsPublished(t *testing.T) {
	t.Parallel()
	rdb, db := newRedis(t), newSQLite(t)
	source := db.create("shops", "integer", "1")
	asker := startWithRedis(t, rdb, bloomgate.Config{Source: source, PollEvery: -1})
	other := startWithRedis(t, rdb, bloomgate.Config{Source: source, PollEvery: -1, AskBudget: -1})
	db.insert("shops", "2")
	asker.waitForVerdict(pass, "2")
	other.waitForVerdict(pass, "2")

	db.exec("CREATE VIEW few AS SELECT id FROM shops")
	db.insert("shops", makeIDRange(3, 1000)...)
	few := bloomgate.SQL(db.DB, "few", "id")
	startWithRedis(t, rdb, bloomgate.Config{Source: few.Where("id <> ?", 500)})
	startWithRedis(t, rdb, bloomgate.Config{Source: few.Where("id <> ?", 501), PollEvery: -1, AskBudget: -1}).waitUntilExact("500")
}

func TestSnapshotIdentityUsesArgumentValues(t *testing.T) {
	t.Parallel()
	rdb, source := newRedis(t), newSQLite(t).create("shops", "integer", "1", "2")
	a := startWithRedis(t, rdb, bloomgate.Config{Source: source.Where("id <> ?", new(2))})
	waitForSnapshotKey(t, rdb)
	b := startWithRedis(t, rdb, bloomgate.Config{Source: source.Where("id <> ?", new(2))})
	if skipIfReset(t, 1, a, b); b.Stats().Snapshots != 1 {
		t.Errorf("%+v\n%s", b.Stats(), b.logOutput)
	}
}

func TestExplain(t *testing.T) {
	t.Parallel()
	db := newSQLite(t)
	in := startInstance(t, intResource, bloomgate.Config{Source: db.create("shops", "integer", "1"), PollEvery: -1})
	db.insert("shops", "2")
	for id, expected := range map[string]bloomgate.Explanation{
		"01": {ID: "1", Loaded: true, Sure: true, InFilter: true, Asked: true, InSource: true},
		"2":  {ID: "2", Loaded: true, Sure: true, Verification: "lookup", Proof: "authoritative", Asked: true, InSource: true},
		"3":  {ID: "3", Loaded: true, Sure: true, Verification: "lookup", Proof: "authoritative", Asked: true},
	} {
		if got, err := in.Explain(t.Context(), id); got != expected || err != nil {
			t.Errorf("%s: %+v, %v", id, got, err)
		}
	}
	if _, err := in.Explain(t.Context(), "x"); err == nil {
		t.Error("no error for a malformed ID")
	}
}

// On a large table, a count may outlast a statement timeout that each page stays within.
func TestScanDoesNotNeedTheCount(t *testing.T) {
	t.Parallel()
	db := sql.OpenDB(failingCountConnector{newSQLite(t).Driver(), filepath.Join(t.TempDir(), "db")})
	t.Cleanup(func() { _ = db.Close() })
	source := database{DB: db, t: t}.create("shops", "integer", makeIDRange(1, 10_010)...)
	in := startInstance(t, intResource, bloomgate.Config{Source: source, PollEvery: -1, AskBudget: -1})
	in.expectVerdict(pass, makeIDRange(1, 10_010)...)
	in.expectVerdict(absent, "10011")
}

// failingCountConnector is a database that fails every COUNT.
type failingCountConnector struct {
	driver driver.Driver
	dsn    string
}

func (c failingCountConnector) Driver() driver.Driver { return c.driver }

func (c failingCountConnector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.driver.Open(c.dsn)
	return failingCountConn{conn}, err
}

type failingCountConn struct{ driver.Conn }

func (c failingCountConn) Prepare(query string) (driver.Stmt, error) {
	if strings.Contains(query, "COUNT(") {
		return nil, errors.New("canceling statement due to statement timeout")
	}
	return c.Conn.Prepare(query)
}

package bloomgate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

// verifyBatch verifies ids in one batch, and returns those that are not absent.
func (in *instance) verifyBatch(ids ...string) (existing []string) {
	in.t.Helper()
	waits := in.res.Waits(in.t.Context())
	rejected, finish := in.VerifyIDs(&waits, ids, true)
	finish(nil)
	if strings.Contains(in.logOutput.String(), "level=WARN") {
		in.t.Errorf("unexpected warning: %s", in.logOutput)
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return rejected[id] == middleware.GateAbsent })
}

// testLookups starts on empty tables, so that only a lookup can find their rows.
func testLookups(t *testing.T, db database) {
	type testCase struct {
		resource         middleware.Config
		columnType       string
		values           []string // as SQL
		existing, absent []string
	}
	id, imported, importedValues, absentUUIDs := uuid.New(), []string{}, []string{}, []string{}
	for range 500 {
		imported, absentUUIDs = append(imported, uuid.New().String()), append(absentUUIDs, uuid.New().String())
		importedValues = append(importedValues, "'"+imported[len(imported)-1]+"'")
	}
	const large = "18446744073709551614"
	cases := []testCase{
		{uuidResource, db.uuid, importedValues, imported, absentUUIDs},
		{uuidResource, "char(32)", []string{fmt.Sprintf("'%X'", id[:])}, []string{id.String()}, absentUUIDs},
		{intResource, "varchar(20)", []string{"'0000042'", "'07'"}, []string{"42", "7"}, makeIDRange(100, 1000)},
		{stringResource, "varchar(20)", []string{`'a"b'`, "'{c,d}'", "'NULL'"}, []string{`a"b`, "{c,d}", "NULL"}, []string{`a\`, `"`, "c", "😀"}},
	}
	switch db.dialect {
	case "mysql":
		cases = append(cases,
			testCase{stringResource, "binary(16)", []string{"'abc'"}, []string{"abc"}, []string{"ab", strings.Repeat("x", 20)}},
			testCase{stringResource, "bigint unsigned", []string{large}, []string{large}, []string{"18446744073709551615", "x"}},
			testCase{stringResource, "decimal(30)", []string{large + "1"}, []string{large + "1"}, []string{large + "2", "x"}},
			testCase{stringResource, "varchar(20) character set latin1", []string{"'café'"}, []string{"café", "CAFÉ"}, []string{"😀", "x"}},
			testCase{stringResource, "varchar(20) collate utf8mb4_general_ci", []string{"'Café'", "'s'"}, []string{"cafe", "Café", "ß"}, []string{"x", "y"}})
	case "postgres":
		cases = append(cases,
			testCase{stringResource, "numeric(30)", []string{large}, []string{large}, []string{"18446744073709551615", "x"}},
			testCase{stringResource, "bytea", []string{"'abc'"}, []string{"abc"}, []string{"ab", `\x`}})
	case "sqlite":
		cases = append(cases, testCase{stringResource, "text collate nocase", []string{"'Abc'"}, []string{"abc", "Abc", "ABC"}, []string{"x"}})
	}
	for i, c := range cases {
		table := fmt.Sprint("lookup", i)
		source := db.create(table, c.columnType, "NULL")
		in := startVerifying(t, c.resource, bloomgate.Config{Source: source, PollEvery: -1})
		db.insert(table, c.values...)
		if actual := in.verifyBatch(slices.Concat(c.absent, c.existing)...); !slices.Equal(actual, c.existing) || in.Stats().SourceQueries != 1 {
			t.Errorf("%s: found %.200q in %d batches, expected %.200q", c.columnType, actual, in.Stats().SourceQueries, c.existing)
		}
		scanned := startVerifying(t, c.resource, bloomgate.Config{Source: source, PollEvery: -1, AskBudget: -1})
		if scanned.expectVerdict(pass, c.existing[0]); strings.Contains(scanned.logOutput.String(), "level=WARN") {
			t.Errorf("%s: %s", c.columnType, scanned.logOutput)
		}
	}

	// A lookup cannot find these rows, so its result must not be used as evidence.
	in := startVerifying(t, uuidResource, bloomgate.Config{Source: db.create("braces", "varchar(40)", "'{"+id.String()+"}'")})
	in.expectVerification("origin", "a form that a lookup cannot find")
	ignoreCase := middleware.Config{ID: middleware.IDRule{Kind: middleware.String, IgnoreCase: true}}
	in = startVerifying(t, ignoreCase, bloomgate.Config{Source: db.create("slugs", "varchar(9)", "'a'")})
	if db.dialect == "mysql" {
		in.expectVerification("lookup", "")
	} else {
		in.expectVerification("origin", "IDs ignore case and the column does not")
	}
}

func (in *instance) expectVerification(expected, warning string) {
	in.t.Helper()
	if actual := in.Stats().Verification; actual != expected || !strings.Contains(in.logOutput.String(), warning) {
		in.t.Errorf("verification is %q, expected %q with the warning %q\n%s", actual, expected, warning, in.logOutput)
	}
}

func testMySQLReplica(t *testing.T, db database) {
	source := db.create("replicated", "integer", "1")
	db.exec("SET GLOBAL read_only = 1")
	startVerifying(t, intResource, bloomgate.Config{Source: source}).expectVerification("origin", "replica")
}

func testPostgresCatalog(t *testing.T, db database, url string) {
	db.exec("CREATE TYPE color AS ENUM ('red'); CREATE ROLE reader LOGIN")
	startVerifying(t, stringResource, bloomgate.Config{Source: db.create("colors", "color", "'red'")}).expectVerification("origin", "column's type")

	db.create("secured", "integer", "1", "2")
	db.exec("GRANT SELECT ON secured TO reader; ALTER TABLE secured ENABLE ROW LEVEL SECURITY")
	cfg := bloomgate.Config{Source: bloomgate.SQL(connect(t, "pgx", strings.Replace(url, "test@", "reader@", 1)), "secured", "id")}
	_, err := bloomgate.Check(t.Context(), newInstance(t, intResource, -1).res, cfg.Source)
	if err == nil || !strings.Contains(err.Error(), "row-level security hides every row") {
		t.Errorf("no policy: %v", err)
	}
	db.exec("CREATE POLICY some_rows ON secured USING (id = 1)")
	in := startVerifying(t, intResource, cfg)
	in.expectVerification("origin", "row-level security")
	in.expectVerdict(pass, "2")
	db.exec("CREATE POLICY all_rows ON secured FOR SELECT TO reader USING (true)")
	in = startVerifying(t, intResource, cfg)
	in.expectVerification("lookup", "")

	// A migration hides the rows while the gate runs.
	db.exec("DROP POLICY all_rows ON secured; DROP POLICY some_rows ON secured")
	db.insert("secured", "3")
	in.waitForVerdict(pass, "3")
	if err := in.Rebuild(t.Context()); err == nil || !strings.Contains(err.Error(), "row-level security hides every row") {
		t.Errorf("a scan that sees no row: %v", err)
	}
	in.expectVerdict(pass, "1", "2")
}

func testNamedArgs(t *testing.T, db database) {
	source := db.create("named", "integer", makeIDRange(1, 10_010)...)
	for i, args := range []any{pgx.NamedArgs{"hidden": 5}, pgx.StrictNamedArgs{"hidden": 5}} {
		in := startVerifying(t, intResource, bloomgate.Config{Source: source.Where("id <> @hidden", args), PollEvery: -1})
		id := fmt.Sprint(20_000 + i)
		db.insert("named", id)
		if actual := in.verifyBatch("5", "10010", id); !slices.Equal(actual, []string{"10010", id}) {
			t.Errorf("%T: found %v", args, actual)
		}
	}
}

// testPgBouncer gives several client connections one server session, as a busy pooler does.
func testPgBouncer(t *testing.T, db database, url string) {
	pooledURL := testenv.PgBouncer(t, url, "pool_mode = transaction", "default_pool_size = 1")
	db.create("pooled", "integer", makeIDRange(1, 10_010)...)
	for i := range 3 {
		source := bloomgate.SQL(connect(t, "pgx", pooledURL), "pooled", "id").Where("id <> $1", 5)
		in, id := startVerifying(t, intResource, bloomgate.Config{Source: source, PollEvery: -1}), fmt.Sprint(20_000+i)
		db.insert("pooled", id)
		if actual := in.verifyBatch("5", "10010", id); !slices.Equal(actual, []string{"10010", id}) {
			t.Errorf("gate %d found %v", i, actual)
		}
	}
}

func TestPostgresReplicaIsNoEvidence(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	primary := testenv.StartPostgres(t)
	db := database{DB: connect(t, "pgx", primary.DSN), t: t}
	db.create("shops", "integer", "1")
	replica := database{DB: connect(t, "pgx", testenv.StartPostgresReplica(t, primary).DSN), t: t}
	replica.exec("SELECT pg_wal_replay_pause()")
	in := startVerifying(t, intResource, bloomgate.Config{Source: bloomgate.SQL(replica.DB, "shops", "id"), PollEvery: 10 * time.Millisecond})
	db.insert("shops", "5000000")
	testenv.WaitUntil(t, "it has polled", func() bool { return in.Stats().SourceQueries > 2 })
	in.expectVerification("origin", "replica")
	if in.expectVerdict(pass, "5000000"); in.Stats().Proof != "" {
		t.Errorf("%+v", in.Stats())
	}
}

func TestSQLiteFileReplacedByRename(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	createFile := func(name string, ids ...string) string {
		db := database{DB: connect(t, "sqlite", filepath.Join(directory, name)+"?_pragma=synchronous(off)"), t: t}
		db.create("shops", "integer", ids...)
		requireNoError(t, db.Close())
		return filepath.Join(directory, name)
	}
	path := createFile("shops.db", "1")
	in := startVerifying(t, intResource, bloomgate.Config{Source: bloomgate.SQL(connect(t, "sqlite", path), "shops", "id"), PollEvery: -1})
	in.expectVerdict(absent, "2")
	requireNoError(t, os.Rename(createFile("next.db", "2", "3"), path))
	in.expectVerdict(pass, "2")
	in.waitForVerdict(absent, "1")
	if explanation, _ := in.Explain(t.Context(), "3"); !explanation.InFilter {
		t.Errorf("%+v", explanation)
	}
}

package main

import (
	"database/sql"
	"fmt"
	"net/http"
	"path"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

// shopAPI serves a table of shops 1 and 2, and creates more from 101 on.
func shopAPI(t *testing.T, driver, dsn string) (*sql.DB, string) {
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	for _, statement := range []string{"CREATE TABLE shops (id BIGINT PRIMARY KEY)", "INSERT INTO shops VALUES (1), (2)"} {
		if _, err := db.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	var created atomic.Int64
	return db, origin(t, func(w http.ResponseWriter, r *http.Request) {
		var id int64
		if r.Method == http.MethodPost {
			id = 100 + created.Add(1)
			if _, err := db.Exec(fmt.Sprintf("INSERT INTO shops VALUES (%d)", id)); err != nil {
				t.Error(err)
			}
			w.WriteHeader(http.StatusCreated)
		} else if _, _ = fmt.Sscan(path.Base(r.URL.Path), &id); db.QueryRow(fmt.Sprint("SELECT id FROM shops WHERE id = ", id)).Scan(&id) != nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = fmt.Fprintf(w, `{"id": %d}`, id)
	})
}

func TestTwoGatewaysBeforeOneUpstream(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (driver, dsn, source, redis string){
		"PostgreSQL": func(t *testing.T) (_, _, _, _ string) {
			dsn := testenv.Postgres(t)
			return "pgx", dsn, dsn, "redis://" + testenv.StartRedis(t).Addr + "/1"
		},
		"MariaDB and Sentinel": func(t *testing.T) (_, _, _, _ string) {
			addr := testenv.MariaDB(t)
			return "mysql", "root@tcp(" + addr + ")/test", "mysql://root:hush%2F%40@" + addr + "/test",
				"redis+sentinel://" + testenv.StartSentinel(t).Sentinel.Addr + "?master_name=main"
		},
		"SQLite and Cluster": func(t *testing.T) (_, _, _, _ string) {
			file := filepath.Join(t.TempDir(), "my shop.db")
			return "sqlite", file + "?_pragma=busy_timeout(30000)", "sqlite://" + file, "redis+cluster://" + testenv.StartCluster(t).Nodes[0].Addr
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			driver, dsn, source, redis := open(t)
			db, upstream := shopAPI(t, driver, dsn)
			a, b := newSite(t, "DB="+source), newSite(t, "DB="+source)
			for _, s := range []*site{a, b} {
				// With no polls or look-ups, only an announce can make a new ID known.
				s.write("sluice.yaml", s.config(upstream, "redis: "+redis+`
redis_budget: 10s
limit: {per_ip: 2/h, exact: true}
resources:
  - {route: /shops/:id, limit: false, hold_off: 0, known: {sql: ${DB}, table: shops, authoritative: true, ask_budget: 0, poll_every: never}}`))
				s.start()
			}
			a.expect("check", true, "ok    redis", "source of shops: IDs: 2")
			rejects := func(s *site, path string) {
				testenv.WaitUntil(t, "the gate rejects "+path, func() bool { return s.get(path) == "404 bloomgate" })
			}
			for _, s := range []*site{a, b} {
				s.awaitReady()
				s.want("/shops/1", "200 origin")
				rejects(s, "/shops/101")
			}
			if status, _ := fetch(http.MethodPost, a.front+"/shops"); status != "201 origin" {
				t.Fatal("the create got", status)
			}
			b.want("/shops/101", "200 origin")

			_, err := db.Exec("INSERT INTO shops VALUES (50), (51)")
			a.must(err)
			b.expect("explain shops 50", true, "The source has this ID and the filter does not")
			a.expect("changed shops 50", true)
			b.want("/shops/50", "200 origin")
			b.expect("rebuild shops", true)
			b.want("/shops/51", "200 origin")

			a.want("/", "404 origin")
			b.want("/", "404 origin")
			a.want("/", "429 ratelimit")
			a.expect("reset other --address 127.0.0.1", true)
			a.want("/", "404 origin")

			a.write("rule.json", `{"id": "no-2", "pattern": "2", "action": "deny"}`)
			a.expect("rules add rule.json", true, "no-2")
			testenv.WaitUntil(t, "the rule has spread", func() bool { return b.get("/shops/2") == "403 rules" })
			b.expect("rules delete no-2", true)
			a.expect("explain nothing 1", false, "404", "shops")
			a.stop()
		})
	}
}

func TestServesWhileRedisAndTheDatabaseAreDown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("sluice.yaml", s.config(origin(t, answerOK), fmt.Sprintf(`redis: redis://:hush@%[1]s
resources:
  - {route: /a/:id, hold_off: 0, known: {sql: "postgres://u:hush@%[1]s/db", table: a}}
  - {route: /b/:id, hold_off: 0, known: {sql: "mysql://u:hush@%[1]s/db", table: b}}
  - {route: /c/:id, hold_off: 0, known: {url: "http://u:hush@%[1]s/ids?key=hush"}}`, testenv.FreeAddr(t))))
	s.start()
	s.expect("check", false, "FAIL  redis", "FAIL  source of a", "FAIL  source of b", "FAIL  source of c")
	s.awaitLog("sluice: serving", 1)
	s.want("/a/1", "200 origin")
	s.expect("ready", false, "503")
	s.expect("status", true)
}

package main

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func TestFeedCommands(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shops.db")
	db, upstream := shopAPI(t, "sqlite", path+"?_pragma=busy_timeout(30000)")
	s := newSite(t, "DB=sqlite:"+path)
	execute := func(statement string) {
		t.Helper()
		_, err := db.Exec(statement)
		s.must(err)
	}
	writeConfig := func(mode string) {
		// With no lookups or polls, only the feed can make a row known.
		s.write("sluice.yaml", s.config(upstream, `resources:
  - {route: /shops/:id, public: true, hold_off: 0, cache: {ttl: 1h}, known: {sql: ${DB}, table: shops, feed: `+mode+`, ask_budget: 0, poll_every: never}}`))
	}
	writeConfig("auto")
	s.expect("feed install", false, "FAIL  shops", "PRAGMA journal_mode = WAL")
	execute("PRAGMA journal_mode = WAL")
	s.expect("check", true, "evidence of shops: unknown IDs are verified", "sluice feed install")
	s.expect("feed install --print", true, "-- ok    shops", "CREATE TRIGGER")
	s.expect("feed status", false, "not installed")
	s.expect("feed status stores", false, `no resource named "stores"`)
	writeConfig("off")
	s.expect("feed install", true, "skipped")
	writeConfig("required")
	s.expect("check", false, "FAIL  evidence of shops")
	s.expect("serve", false, "the change feed is required", "sluice feed install")

	s.expect("feed install shops", true, "installed")
	s.expect("feed status", true, "is ready")
	s.expect("check", true, "evidence of shops: a change feed")
	s.start()
	s.awaitReady()
	waitForResponse := func(path, expected string) {
		t.Helper()
		testenv.WaitUntil(t, "GET "+path+" is "+expected, func() bool { return strings.HasPrefix(s.get(path), expected) })
	}
	waitForResponse("/shops/50", "404 bloomgate")
	waitForResponse("/shops/1", "200 negcache")
	execute("UPDATE shops SET id = 50 WHERE id = 1")
	waitForResponse("/shops/50", "200")
	waitForResponse("/shops/1", "404")
	if _, metrics := fetch(http.MethodGet, s.admin+"/metrics", "Authorization", "Bearer "+adminToken); !strings.Contains(metrics, "sluice_feed_lag_seconds") {
		t.Errorf("the metrics lack sluice_feed_lag_seconds:\n%s", metrics)
	}

	s.expect("feed remove --print", true, "DROP TRIGGER")
	s.expect("feed status", true)
	s.expect("feed remove", true, "DROP TABLE sluice_changes")
	waitForResponse("/shops/60", "503 bloomgate")
	s.expect("feed remove", true, "nothing to remove")
}

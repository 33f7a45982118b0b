package bloomgate_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/test/testenv"
)

func makeIDRange(from, to int) (ids []string) {
	for id := from; id <= to; id++ {
		ids = append(ids, strconv.Itoa(id))
	}
	return ids
}

func writeList(t testing.TB, path string, ids ...string) string {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(strings.Join(ids, "\n")), 0o600))
	return path
}

func newList(t testing.TB, ids ...string) string {
	return writeList(t, filepath.Join(t.TempDir(), "ids.txt"), ids...)
}

func TestFileIsWatched(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path, data := filepath.Join(dir, "ids.txt"), filepath.Join(dir, "..data")
	writeList(t, filepath.Join(dir, "v1", "ids.txt"), "1")
	requireNoError(t, os.Symlink("v1", data))
	requireNoError(t, os.Symlink(filepath.Join("..data", "ids.txt"), path))
	in := startInstance(t, intResource, bloomgate.Config{Source: bloomgate.File(path)})
	in.expectVerdict(absent, "2")

	writeList(t, filepath.Join(dir, "v2", "ids.txt"), "2") // as Kubernetes does
	requireNoError(t, os.Symlink("v2", data+"_tmp"))
	requireNoError(t, os.Rename(data+"_tmp", data))
	in.waitForVerdict(absent, "1")
	in.expectVerdict(pass, "2")

	requireNoError(t, os.Rename(path, path+"~")) // as an editor does
	writeList(t, path, "2", "3")
	in.waitForVerdict(pass, "3")

	writeList(t, path, "2", "3", "4x")
	testenv.WaitUntil(t, "the line is named", func() bool { return strings.Contains(in.Stats().LastError, "line 3") })
	in.expectVerdict(pass, "2", "3")
}

func TestShrunkListIsDeferred(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := newList(t, makeIDRange(1, 100)...)
		in := startInstance(t, intResource, bloomgate.Config{Source: bloomgate.File(path), MinRebuildGap: time.Minute})

		writeList(t, path, append(makeIDRange(1, 30), "500")...)
		time.Sleep(50 * time.Second)
		if in.expectVerdict(pass, "100", "500"); !strings.Contains(in.Stats().LastError, "shrank from 100 to 31") {
			t.Errorf("%+v", in.Stats())
		}
		time.Sleep(20 * time.Second)
		if in.expectVerdict(absent, "100"); !strings.Contains(in.logOutput.String(), "smaller list") {
			t.Error("it shrank silently")
		}

		writeList(t, path)
		time.Sleep(5 * time.Minute)
		in.expectVerdict(pass, "30")
		in.rebuildFilter()
		in.expectVerdict(absent, "30")
	})
}

func TestPendingIDsSurviveARestart(t *testing.T) {
	t.Parallel()
	cfg := bloomgate.Config{Source: bloomgate.File(newList(t, "1")), StateDir: filepath.Join(t.TempDir(), "state")}
	in := startInstance(t, intResource, cfg)
	in.publishChanges("2")
	in.rebuildFilter()
	in.expectVerdict(pass, "2")

	// The files as they are the moment a write is answered, with a later write cut by the crash.
	in.publishChanges("3")
	crashed := cfg
	crashed.StateDir = t.TempDir()
	requireNoError(t, os.CopyFS(crashed.StateDir, os.DirFS(cfg.StateDir)))
	state := filepath.Join(crashed.StateDir, "sluice@shops.learnt")
	text, err := os.ReadFile(state)
	requireNoError(t, err)
	requireNoError(t, os.WriteFile(state, append(text, "7195\t4"...), 0o600))
	again := startInstance(t, intResource, crashed)
	again.expectVerdict(pass, "1", "2", "3")
	again.expectVerdict(absent, "4")
	again.publishChanges("5")
	again.stop()
	third := startInstance(t, intResource, crashed)
	third.expectVerdict(pass, "2", "5")
	third.stop()

	requireNoError(t, os.WriteFile(state, []byte(strings.Replace(string(text), "version 1", "version 9", 1)), 0o600))
	if err := newInstance(t, intResource, -1).openGate(crashed); err == nil || !strings.Contains(err.Error(), "another version") {
		t.Errorf("got %v", err)
	}
}

func TestTwoGatesShareAStateFileDuringAReload(t *testing.T) {
	t.Parallel()
	cfg := bloomgate.Config{Source: bloomgate.File(newList(t, "1")), StateDir: t.TempDir()}
	old, next := startInstance(t, intResource, cfg), startInstance(t, intResource, cfg)
	old.publishChanges("2")
	next.publishChanges("3")
	old.publishChanges("4")
	old.stop()
	next.waitForVerdict(pass, "4")
	next.stop()
	startInstance(t, intResource, cfg).expectVerdict(pass, "2", "3", "4")
}

func TestPendingIDLimit(t *testing.T) {
	t.Parallel()
	path := newList(t, makeIDRange(1, 20)...)
	cfg := bloomgate.Config{Source: bloomgate.File(path), MaxLearnt: 5, StateDir: t.TempDir()}
	in := startInstance(t, intResource, cfg)
	for _, id := range makeIDRange(100, 130) { // deleted IDs make room
		in.publishChanges(id)
		requireNoError(t, in.log.Deleted(t.Context(), id))
	}
	for _, from := range []int{1, 5, 9} { // and so do updates of listed ones
		in.publishChanges(makeIDRange(from, from+3)...)
		in.rebuildFilter()
	}
	in.publishChanges(makeIDRange(21, 25)...)
	in.expectVerdict(absent, "99")

	in.publishChanges("26", "27")
	in.expectVerdict(unverified, "99")
	in.stop()
	in = startInstance(t, intResource, cfg)
	in.rebuildFilter()
	in.expectVerdict(unverified, "21", "99")

	writeList(t, path, makeIDRange(1, 27)...)
	in.waitUntilExact(makeIDRange(1, 27)...)
	testenv.WaitUntil(t, "nothing waits for the list", func() bool { return in.Stats().Learnt == 0 })
}

func TestDeletePublishedAfterALaterCreate(t *testing.T) {
	t.Parallel()
	in := startInstance(t, intResource, bloomgate.Config{Source: new(bloomgate.File(newList(t, "1")))}) // a pointer is a Source too
	in.publishChanges("2")
	requireNoError(t, in.log.Deleted(t.Context(), "2"))
	in.rebuildFilter()
	in.expectVerdict(pass, "2")
}

func TestURL(t *testing.T) {
	t.Parallel()
	var leaked atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		leaked.Store(strings.Contains(fmt.Sprint(r.Header), "s3cret"))
		_, _ = w.Write([]byte("name;id\r\nfirst;7\r\n"))
	}))
	defer elsewhere.Close()
	raw := map[string]string{
		"/cut":      "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nid\n1\n2\n",
		"/chunked":  "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nid\n1\n\r\n",
		"/unframed": "HTTP/1.0 200 OK\r\n\r\nid\n1\n",
		"/partial":  "HTTP/1.1 206 Partial\r\nContent-Length: 5\r\n\r\nid\n1\n",
		"/lost":     "HTTP/1.1 302 Found\r\nLocation: %zz?s3cret\r\nContent-Length: 0\r\n\r\n",
		"/silent":   "",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := raw[r.URL.Path]; ok {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = conn.Write([]byte(answer))
			_ = conn.Close()
		} else if r.Header.Get("X-Key") == "s3cret" {
			http.Redirect(w, r, elsewhere.URL, http.StatusFound)
		}
	}))
	defer server.Close()
	at := func(path string) bloomgate.Config {
		address := strings.Replace(server.URL, "//", "//user:s3cret@", 1) + path + "?token=s3cret"
		return bloomgate.Config{Source: bloomgate.URL(address).Column("id").Header("X-Key", "s3cret")}
	}

	in := startInstance(t, intResource, at("/"))
	in.expectVerdict(pass, "7")
	if in.expectVerdict(absent, "8"); leaked.Load() {
		t.Error("a secret followed the redirect")
	}
	for path, expected := range map[string]string{
		"/cut": "unexpected EOF", "/chunked": "unexpected EOF", "/unframed": "no Content-Length",
		"/partial": "206", "/lost": "malformed URL", "/silent": "EOF", "/\x7f": "malformed",
	} {
		in := newInstance(t, intResource, -1)
		err := in.openGate(at(path))
		if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error()+in.logOutput.String(), "s3cret") {
			t.Errorf("%s: got %v, expected %q and no secret", path, err, expected)
		}
	}
}

func TestRowThatTheListLacksIsServedAfterARestart(t *testing.T) {
	t.Parallel()
	table, cfg := newFakeTable(2), bloomgate.Config{Source: bloomgate.File(newList(t, "1"))}
	before := startVerifying(t, intResource, cfg)
	testenv.Send(before.newEngine(table), http.MethodPut, "/shops/3")
	before.stop() // with no StateDir and no Redis, this loses the created ID
	in := startVerifying(t, intResource, cfg)
	for id, expected := range map[string]int{"2": http.StatusOK, "3": http.StatusOK, "4": http.StatusNotFound} {
		if response := testenv.Get(in.newEngine(table), "/shops/"+id); response.Code != expected {
			t.Errorf("shop %s: status %d, expected %d", id, response.Code, expected)
		}
	}
	if in.Stats().FoundBehind != 2 {
		t.Errorf("%+v", in.Stats())
	}
}

func TestStateFileOfFormatVersion1Opens(t *testing.T) {
	t.Parallel()
	cfg := bloomgate.Config{Source: bloomgate.File(newList(t, "1")), StateDir: t.TempDir()}
	const stored = "sluice learnt IDs, version 1\n0\t\tlost\n0\t\thorizon\n719760000000001\t42\n"
	requireNoError(t, os.WriteFile(filepath.Join(cfg.StateDir, "sluice@shops.learnt"), []byte(stored), 0o600))
	in := startInstance(t, intResource, cfg)
	in.expectVerdict(pass, "42")
	in.expectVerdict(absent, "43")
}

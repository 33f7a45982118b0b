package chaos

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/test/testenv"
)

// database holds the origin's rows by path. It lives in the test, so it outlasts every instance.
type database struct {
	url          string
	rows         sync.Map
	scansFail    atomic.Bool
	scans, empty atomic.Int64
}

func newDatabase(t *testing.T) *database {
	db := new(database)
	for id := 1; id <= 1000; id++ {
		db.rows.Store("/gated/"+strconv.Itoa(id), true)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /{table}/{id}", func(_ http.ResponseWriter, r *http.Request) { db.rows.Store(r.URL.Path, true) })
	mux.HandleFunc("GET /{table}/{id}", func(w http.ResponseWriter, r *http.Request) {
		if _, found := db.rows.Load(r.URL.Path); !found {
			db.empty.Add(1)
			time.Sleep(40 * time.Millisecond) // long enough for a create to overtake this answer
			w.WriteHeader(http.StatusNotFound)
		}
	})
	mux.HandleFunc("GET /{table}/{$}", func(w http.ResponseWriter, r *http.Request) {
		db.scans.Add(1)
		var ids bytes.Buffer
		for path := range db.rows.Range {
			if id, ok := strings.CutPrefix(fmt.Sprint(path), r.URL.Path); ok {
				fmt.Fprintln(&ids, id)
			}
		}
		time.Sleep(100 * time.Millisecond) // rows created now are not in this scan
		if db.scansFail.Load() {
			_, _ = w.Write(ids.Bytes()[:ids.Len()/2])
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
		_, _ = w.Write(ids.Bytes())
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	db.url = server.URL
	return db
}

// instance is one process of the app.
type instance struct {
	t       *testing.T
	url     string
	command []string
	client  *http.Client
	process *exec.Cmd
}

func startInstance(t *testing.T, program, redisURL string, db *database) *instance {
	return startProcess(t, program, redisURL, db.url)
}

// startProcess runs program with a free address, followed by args.
func startProcess(t *testing.T, program string, args ...string) *instance {
	addr := testenv.FreeAddr(t)
	in := &instance{t: t, url: "http://" + addr, command: append([]string{program, addr}, args...)}
	in.client = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	t.Cleanup(in.client.CloseIdleConnections)
	t.Cleanup(in.kill)
	in.start()
	return in
}

func (in *instance) start() {
	in.process = exec.Command(in.command[0], in.command[1:]...)
	if testing.Verbose() {
		in.process.Stderr = os.Stderr
	}
	if err := in.process.Start(); err != nil {
		in.t.Error(err)
	}
}

func (in *instance) kill() {
	_ = in.process.Process.Kill()
	_ = in.process.Wait()
}

func (in *instance) freeze(frozen bool) { testenv.Freeze(in.t, in.process.Process, frozen) }

// send returns a status of 0 if the instance did not answer.
func (in *instance) send(method, path string) (status int, layer string) {
	request, _ := http.NewRequest(method, in.url+path, nil)
	response, err := in.client.Do(request)
	if err != nil {
		return 0, ""
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode, response.Header.Get("Sluice-Layer")
}

// fleet is two instances that take writes and one that only reads. A writer that alone cannot
// reach Redis is outside the guarantee, so only the reader's way to Redis is ever cut.
type fleet struct {
	t         *testing.T
	db        *database
	instances []*instance
	load      *load
}

func startFleet(t *testing.T, program, writersRedis, readersRedis string) *fleet {
	f := &fleet{t: t, db: newDatabase(t)}
	for _, redisURL := range []string{writersRedis, writersRedis, readersRedis} {
		f.instances = append(f.instances, startInstance(t, program, redisURL, f.db))
	}
	f.awaitRejecting(f.instances...)
	f.load = startLoad(f)
	f.awaitWrites()
	return f
}

func (f *fleet) writer() *instance { return f.instances[0] }
func (f *fleet) reader() *instance { return f.instances[2] }

var nextAbsent atomic.Int64

func absentID() int64 { return 1<<40 + nextAbsent.Add(1) }

// awaitRejecting waits until each instance says 404 from memory, without which no 404 could be
// false and the test would prove nothing.
func (f *fleet) awaitRejecting(instances ...*instance) {
	f.t.Helper()
	for _, in := range instances {
		testenv.WaitUntil(f.t, "an instance rejects absent IDs from memory", func() bool {
			time.Sleep(20 * time.Millisecond)
			status, layer := in.send(http.MethodGet, fmt.Sprint("/gated/", absentID()))
			return status == http.StatusNotFound && layer == "bloomgate"
		})
	}
}

// awaitWrites waits until some more rows have been created and read back.
func (f *fleet) awaitWrites() {
	f.t.Helper()
	want := f.load.created.Load() + 16
	testenv.WaitUntil(f.t, "more rows are created", func() bool { return f.load.created.Load() >= want })
}

// finish waits for the fleet to recover, and returns the false 404s of the whole run.
func (f *fleet) finish() []string {
	f.t.Helper()
	f.awaitRejecting(f.instances...)
	f.awaitWrites()
	f.load.stop()
	f.load.readAll()
	f.t.Logf("%d rows created, %d reads of them served and %d refused with 429 or 503, %d scans, %d false 404s",
		f.load.created.Load(), f.load.served.Load(), f.load.refused.Load(), f.db.scans.Load(), len(f.load.false404s))
	if f.load.served.Load() == 0 {
		f.t.Error("no read was served")
	}
	return f.load.false404s
}

package gateway

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func TestReloadKeepsLimitsFilterAndCache(t *testing.T) {
	var scans atomic.Int32
	list := serveOrigin(t, func(w http.ResponseWriter, _ *http.Request) { scans.Add(1); _, _ = io.WriteString(w, "1\n") })
	yaml := fmt.Sprintf(`
limit: {per_ip: 1/h, keys: [{name: key, rate: 1/h, query: k}]}
resources:
  - {route: /shops/:id, public: true, cache: {ttl: 1h}, limit: false, known: {url: %s, authoritative: true, headers: {A: b, C: d}}}
`, list)
	r := newRig(t, yaml, says("ok"))
	r.want("GET /", "200 origin ok")
	r.want("GET /shops/1", "200 origin ok")
	r.mustReload(yaml + "  - {route: /users/:id}\nrules: [{header: X-Bot, action: deny}]")
	r.want("GET /", "429 ratelimit")
	r.want("GET /shops/1", "200 negcache ok")
	r.want("GET /shops/2", "404 bloomgate")
	r.want("GET /users/x", "400 validate")
	r.want("GET /shops/1", "403 rules", "X-Bot", "1")
	if scans.Load() != 1 {
		t.Errorf("the source was read %d times", scans.Load())
	}
}

func TestBadReloadChangesNothing(t *testing.T) {
	r := newRig(t, "resources: [{route: /shops/:id, known: {file: ids.txt, authoritative: true}}]", says("ok"))
	r.write("bad.txt", "1\n2\nthree\n4\n")
	for yaml, want := range map[string]string{
		"listen: 127.0.0.1:1": "line 3: listen: this change needs a restart",
		"resources: [{route: /shops/:id, known: {file: bad.txt}}]\nrules: [{pattern: '1', action: deny}]": "line 3",
		"resources: [{route: /shops/:id, abuse: {block: 1ms}}]":                                           "resources[0].abuse.block",
	} {
		if err := r.Reload(t.Context(), r.parse(yaml)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
		r.want("GET /shops/1", "200 origin ok")
		r.want("GET /shops/9", "404 bloomgate")
	}
}

func TestReloadsDropNoRequest(t *testing.T) {
	yaml := func(i int) string {
		return fmt.Sprintf("resources: [{route: /shops/:id, cache: {absent_ttl: %dm}}]", 1+i)
	}
	r := newRig(t, yaml(0), says("ok"))
	var clients sync.WaitGroup
	var sent atomic.Int32
	for _, line := range []string{"GET /shops/1", "PUT /shops/1", "GET /"} {
		clients.Go(func() {
			for range 100 {
				r.want(line, "200 origin ok")
				sent.Add(1)
			}
		})
	}
	for i := range 10 {
		testenv.WaitUntil(t, "more requests are done", func() bool { return int(sent.Load()) >= i*25 })
		r.mustReload(yaml(i))
	}
	clients.Wait()
}

func TestWriteAcrossAReloadReachesTheNewFilter(t *testing.T) {
	for name, after := range map[string]string{
		"new filter": "{route: /shops/:id, known: {file: ids.txt, authoritative: true, headroom: 1}}",
		"new log":    "{route: /shops/:id, known: {file: ids.txt, authoritative: true}, lease: 1s}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			arrived, reloaded := make(chan struct{}), make(chan struct{})
			r := newRig(t, "resources: [{route: /shops/:id, known: {file: ids.txt, authoritative: true}}]", func(_ http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPut && r.URL.Path == "/shops/9" {
					close(arrived)
					<-reloaded
				}
			})
			r.want("PUT /shops/8", "200 origin")
			var write sync.WaitGroup
			write.Go(func() { r.want("PUT /shops/9", "200 origin") })
			<-arrived
			r.mustReload("resources: [" + after + "]")
			close(reloaded)
			write.Wait()
			r.want("GET /shops/8", "200 origin")
			r.want("GET /shops/9", "200 origin")
			r.want("GET /shops/7", "404 bloomgate")
		})
	}
}

func TestReloadLetsGoOfARotatedLog(t *testing.T) {
	r := newRig(t, "access_log: access.log", says(""))
	path := filepath.Join(r.dir, "access.log")
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	r.mustReload("access_log: access.log")
	r.send("GET /after")
	testenv.WaitUntil(t, "the new file has the line", func() bool {
		text, _ := os.ReadFile(path)
		return strings.Contains(string(text), "/after")
	})
}

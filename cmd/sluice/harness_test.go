package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/test/testenv"
)

const adminToken = "hush-admin-token"

var buildDir string

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	status := m.Run()
	if buildDir != "" {
		_ = os.RemoveAll(buildDir)
	}
	os.Exit(status)
}

var built = sync.OnceValues(func() (path string, err error) {
	if buildDir, err = os.MkdirTemp("", "sluice"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "sluice")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// site is a folder in which the built command runs.
type site struct {
	t            *testing.T
	dir          string
	env          []string
	front, admin string
	process      *exec.Cmd
}

func newSite(t *testing.T, env ...string) *site {
	s := &site{t: t, dir: t.TempDir(), front: testenv.FreeAddr(t), admin: testenv.FreeAddr(t)}
	s.env = append([]string{"SLUICE_ADMIN_TOKEN=" + adminToken}, env...)
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) write(name, text string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(text), 0o600))
}

// config puts the site's own addresses before rest.
func (s *site) config(upstream, rest string) string {
	return fmt.Sprintf("listen: %s\nadmin: {listen: %s, token: ${SLUICE_ADMIN_TOKEN}}\nupstream: %s\nexplain: true\n%s", s.front, s.admin, upstream, rest)
}

func (s *site) command(args ...string) *exec.Cmd {
	s.t.Helper()
	path, err := built()
	s.must(err)
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// expect runs a command to its end, and looks for each of want in what it printed.
func (s *site) expect(line string, succeeds bool, want ...string) {
	s.t.Helper()
	output, err := s.command(strings.Fields(line)...).CombinedOutput()
	ok := (err == nil) == succeeds && !strings.Contains(string(output), "hush")
	for _, text := range want {
		ok = ok && strings.Contains(string(output), text)
	}
	if !ok {
		s.t.Errorf("sluice %s: want success %v and %q, got %v:\n%s", line, succeeds, want, err, output)
	}
}

// start runs sluice serve until the test ends. No secret may be in its log by then.
func (s *site) start(args ...string) {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.must(err)
	defer func() { _ = log.Close() }()
	process := s.command(append([]string{"serve"}, args...)...)
	process.Stdout, process.Stderr = log, log
	s.must(process.Start())
	s.process = process
	s.t.Cleanup(func() {
		_ = process.Process.Kill()
		_ = process.Wait()
		if strings.Contains(s.log(), "hush") || s.t.Failed() {
			s.t.Errorf("the gateway's log:\n%s", s.log())
		}
	})
}

func (s *site) log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "log"))
	return string(text)
}

func (s *site) awaitLog(text string, times int) {
	s.t.Helper()
	testenv.WaitUntil(s.t, "the log says "+text, func() bool { return strings.Count(s.log(), text) >= times })
}

func (s *site) awaitReady() {
	s.t.Helper()
	s.awaitLog("sluice: serving", 1)
	testenv.WaitUntil(s.t, "the gateway is ready", func() bool { status, _ := fetch(http.MethodGet, s.admin+"/readyz"); return status == "200" })
}

func (s *site) stop() {
	s.t.Helper()
	s.must(s.process.Process.Signal(syscall.SIGTERM))
	s.must(s.process.Wait())
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// fetch returns "status layer" and the body.
func fetch(method, address string, headers ...string) (status, body string) {
	request, _ := http.NewRequest(method, "http://"+address, nil)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		return err.Error(), ""
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Sluice-Layer"))), string(text)
}

func (s *site) get(path string) string {
	status, _ := fetch(http.MethodGet, s.front+path)
	return status
}

func (s *site) want(path, want string) {
	s.t.Helper()
	if got := s.get(path); got != want {
		s.t.Errorf("GET %s: got %q, want %q", path, got, want)
	}
}

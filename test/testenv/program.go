// Package testenv starts the real servers that tests run against, each on a loopback port of its
// own, and stops them when the test ends.
package testenv

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Skip skips a test that lacks something, or fails it if SLUICE_TEST_STRICT is set, as in CI.
func Skip(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("SLUICE_TEST_STRICT") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Program returns the path of a program that the test needs, or skips the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	// Debian keeps servers off an ordinary user's PATH.
	for _, dir := range []string{"/usr/sbin", "/usr/lib/postgresql/*/bin"} {
		if found, _ := filepath.Glob(filepath.Join(dir, name)); len(found) > 0 {
			return found[len(found)-1]
		}
	}
	Skip(t, "this test needs %s, which is not installed", name)
	return ""
}

// FreeAddr returns a loopback address that nothing listens on. Its port is below the range that
// the kernel gives to outgoing connections, so it stays free while a server restarts.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := nextAddr()
		if l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr); err == nil {
			_ = l.Close()
			return addr
		}
	}
	t.Fatal("no free port on loopback")
	return ""
}

// WaitUntil waits until ok is true. Its limit is far above any honest wait, since it only has
// to end a test that would hang.
func WaitUntil(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// StartServer runs a program until the test ends, and returns once it listens on addr.
func StartServer(t testing.TB, addr, program string, args ...string) {
	t.Helper()
	StartCommand(t, addr, command(program, args...))
}

// StartCommand is StartServer for a program that needs its own directory or environment.
func StartCommand(t testing.TB, addr string, cmd *exec.Cmd) {
	t.Helper()
	p := start(t, t.TempDir(), cmd)
	t.Cleanup(func() { p.stop(os.Kill) })
	p.await(t, func() bool { return IsListening(addr) })
}

// process is a server that a test started.
type process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

func start(t testing.TB, dir string, cmd *exec.Cmd) *process {
	t.Helper()
	log, err := os.CreateTemp(dir, "output")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
	}()
	return p
}

func (p *process) stop(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal)
	<-p.exited
}

// await waits until ready, and shows the server's output if it ends first.
func (p *process) await(t testing.TB, ready func() bool) {
	t.Helper()
	WaitUntil(t, p.cmd.Path+" answers", func() bool {
		select {
		case <-p.exited:
			output, _ := os.ReadFile(p.log)
			t.Fatalf("%s ended:\n%s", p.cmd.Path, output)
		default:
		}
		return ready()
	})
}

package testenv

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// RedisAddr returns the address of an empty Redis: a real one if redis-server is on PATH, and
// otherwise miniredis, whose keys do not expire.
func RedisAddr(t testing.TB) string {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("SLUICE_TEST_STRICT") == "" {
		return miniredis.RunT(t).Addr()
	}
	return StartRedis(t).Addr
}

// Client returns a client with go-redis's defaults, closed when the test ends.
func Client(t testing.TB, addr string) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// Redis is a real server that a test can break.
type Redis struct {
	Addr string
	// Dir holds dump.rdb after a SAVE, and Start loads it.
	Dir string

	t       testing.TB
	program string
	args    []string
	process *process
}

// StartRedis starts redis-server with further lines of configuration, or skips the test.
func StartRedis(t testing.TB, config ...string) *Redis {
	t.Helper()
	return StartRedisProgram(t, "redis-server", config...)
}

// StartRedisProgram is StartRedis for a program such as valkey-server. A configuration that
// starts with a sentinel line makes a sentinel.
func StartRedisProgram(t testing.TB, program string, config ...string) *Redis {
	t.Helper()
	r := &Redis{Addr: FreeAddr(t), Dir: t.TempDir(), t: t, program: Program(t, program)}
	lines := []string{"bind 127.0.0.1", "port " + portOf(r.Addr), "dir " + r.Dir}
	r.args = []string{filepath.Join(r.Dir, "redis.conf")}
	if len(config) > 0 && strings.HasPrefix(config[0], "sentinel ") {
		r.args = append(r.args, "--sentinel")
	} else {
		lines = append(lines, `save ""`, "repl-diskless-sync-delay 0")
	}
	if err := os.WriteFile(r.args[0], []byte(strings.Join(append(lines, config...), "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Kill)
	r.Start()
	return r
}

// Client returns a client with go-redis's defaults.
func (r *Redis) Client() *redis.Client { return Client(r.t, r.Addr) }

// Do runs one command on a connection of its own.
func (r *Redis) Do(args ...any) *redis.Cmd {
	rdb := redis.NewClient(&redis.Options{Addr: r.Addr, MaxRetries: -1, DialerRetries: 1, ReadTimeout: 30 * time.Second})
	defer func() { _ = rdb.Close() }()
	return rdb.Do(context.Background(), args...)
}

// Start starts the server again after Kill, on the same port.
func (r *Redis) Start() {
	r.t.Helper()
	r.process = start(r.t, r.Dir, command(r.program, r.args...))
	r.process.await(r.t, func() bool {
		if !IsListening(r.Addr) {
			return false
		}
		err := r.Do("ping").Err()
		return err == nil || redis.HasErrorPrefix(err, "NOAUTH")
	})
}

// Kill ends the server with no chance to save.
func (r *Redis) Kill() {
	if r.process != nil {
		r.process.stop(os.Kill)
	}
}

// Freeze stops the server's process. Its sockets stay open and nothing answers.
func (r *Redis) Freeze() { Freeze(r.t, r.process.cmd.Process, true) }

// Thaw undoes Freeze.
func (r *Redis) Thaw() { Freeze(r.t, r.process.cmd.Process, false) }

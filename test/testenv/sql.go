package testenv

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Database is a real database server that a test can restart.
type Database struct {
	Addr string
	// URL names a superuser and an empty database, in the form that the gateway reads.
	URL string
	// DriverName and DSN are the same for sql.Open.
	DriverName, DSN string

	t          testing.TB
	directory  string
	arguments  []string // of the server, from its program on
	stopSignal os.Signal
	isReady    func() bool
	process    *process
}

// Start starts the server again after Stop, on the same port and with the same data.
func (d *Database) Start() {
	d.t.Helper()
	d.process = start(d.t, d.directory, unprivileged(d.t, d.directory, command(d.arguments[0], d.arguments[1:]...)))
	d.process.await(d.t, d.isReady)
}

// Stop ends the server without waiting for its clients.
func (d *Database) Stop() {
	if d.process != nil {
		d.process.stop(d.stopSignal)
	}
}

func newDatabase(t testing.TB) *Database {
	t.Helper()
	// Not t.TempDir, whose parent another user cannot enter.
	directory, err := os.MkdirTemp("", "sluice-test-")
	if err != nil {
		t.Fatal(err)
	}
	d := &Database{Addr: FreeAddr(t), t: t, directory: directory}
	t.Cleanup(func() {
		d.Stop()
		_ = os.RemoveAll(directory)
	})
	return d
}

func (d *Database) getDataDirectory() string { return filepath.Join(d.directory, "data") }

// runSetup runs a program that creates the server's data directory.
func (d *Database) runSetup(program string, args ...string) {
	d.t.Helper()
	cmd := unprivileged(d.t, d.directory, command(program, args...))
	if output, err := cmd.CombinedOutput(); err != nil {
		d.t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// Postgres starts an empty PostgreSQL with default settings and returns its URL, or skips the test.
func Postgres(t testing.TB) string {
	t.Helper()
	return StartPostgres(t).URL
}

// StartPostgres starts an empty PostgreSQL with settings such as "wal_level=logical", or skips the test.
func StartPostgres(t testing.TB, settings ...string) *Database {
	t.Helper()
	d := newDatabase(t)
	d.runSetup(findPostgresTool(t, "initdb"), "-D", d.getDataDirectory(), "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	d.startPostgres(settings)
	return d
}

// StartPostgresReplica starts a streaming standby of primary.
func StartPostgresReplica(t testing.TB, primary *Database, settings ...string) *Database {
	t.Helper()
	d := newDatabase(t)
	d.runSetup(findPostgresTool(t, "pg_basebackup"), "-D", d.getDataDirectory(), "-d", primary.DSN, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	d.startPostgres(settings)
	return d
}

func (d *Database) startPostgres(settings []string) {
	d.t.Helper()
	d.URL = "postgres://test@" + d.Addr + "/postgres?sslmode=disable"
	d.DriverName, d.DSN, d.stopSignal = "pgx", d.URL, os.Interrupt
	d.arguments = []string{findPostgresTool(d.t, "postgres"), "-D", d.getDataDirectory(), "-h", "127.0.0.1", "-p", portOf(d.Addr), "-k", "", "-F"}
	for _, setting := range settings {
		d.arguments = append(d.arguments, "-c", setting)
	}
	pgIsReady := findPostgresTool(d.t, "pg_isready")
	d.isReady = func() bool {
		return IsListening(d.Addr) && command(pgIsReady, "-q", "-h", "127.0.0.1", "-p", portOf(d.Addr), "-U", "test").Run() == nil
	}
	d.Start()
}

// findPostgresTool looks beside the server's real file, so that all tools are of one version.
func findPostgresTool(t testing.TB, name string) string {
	t.Helper()
	server, err := filepath.EvalSymlinks(Program(t, "postgres"))
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(filepath.Dir(server), name)
}

// MariaDB starts an empty MariaDB and returns its address, or skips the test. It has a database
// named test, and lets any user in with no password.
func MariaDB(t testing.TB) string {
	t.Helper()
	return StartMariaDB(t, "--skip-grant-tables").Addr
}

// StartMariaDB starts an empty MariaDB with options such as "--log-bin", or skips the test.
func StartMariaDB(t testing.TB, options ...string) *Database {
	t.Helper()
	d := newDatabase(t)
	common := d.listMySQLOptions("--innodb-log-file-size=8M")
	d.runSetup(Program(t, "mariadb-install-db"), append(common, "--auth-root-authentication-method=normal", "--skip-test-db")...)
	d.startMySQL(Program(t, "mariadbd"), append(common, options...))
	return d
}

// StartMySQL starts an empty MySQL, whose binary log is on by default, or skips the test. The
// program is called mysql-server, because Debian's MariaDB also installs a mysqld.
func StartMySQL(t testing.TB, options ...string) *Database {
	t.Helper()
	server, err := filepath.EvalSymlinks(Program(t, "mysql-server")) // it finds its files from its path
	if err != nil {
		t.Fatal(err)
	}
	d := newDatabase(t)
	common := d.listMySQLOptions("--innodb-redo-log-capacity=32M", "--innodb-doublewrite=OFF", "--sync-binlog=0", "--performance-schema=OFF")
	d.runSetup(server, append(common, "--initialize-insecure")...)
	d.startMySQL(server, append(append(common, "--mysqlx=OFF"), options...))
	return d
}

func (d *Database) listMySQLOptions(options ...string) []string {
	return append([]string{"--no-defaults", "--datadir=" + d.getDataDirectory(), "--tmpdir=" + d.directory, "--innodb-flush-log-at-trx-commit=0"}, options...)
}

func (d *Database) startMySQL(server string, options []string) {
	d.t.Helper()
	initFile := filepath.Join(d.directory, "init.sql")
	if err := os.WriteFile(initFile, []byte("CREATE DATABASE IF NOT EXISTS test;\n"), 0o644); err != nil {
		d.t.Fatal(err)
	}
	d.URL, d.DriverName, d.DSN, d.stopSignal = "mysql://root@"+d.Addr+"/test", "mysql", "root@tcp("+d.Addr+")/test", os.Kill
	d.arguments = append(append([]string{server}, options...), "--init-file="+initFile, "--bind-address=127.0.0.1",
		"--port="+portOf(d.Addr), "--socket="+filepath.Join(d.directory, "socket"), "--character-set-server=utf8mb4")
	d.isReady = func() bool {
		output, _ := os.ReadFile(d.process.log)
		return strings.Contains(string(output), "ready for connections") && IsListening(d.Addr)
	}
	d.Start()
}

func command(program string, args ...string) *exec.Cmd {
	return exec.CommandContext(context.Background(), program, args...)
}

// IsListening reports whether addr accepts a TCP connection.
func IsListening(addr string) bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

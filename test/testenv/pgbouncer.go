package testenv

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// PgBouncer starts a pooler for the PostgreSQL at serverURL, with settings such as
// "pool_mode = transaction", and returns its URL. It skips the test if PgBouncer is not installed.
func PgBouncer(t testing.TB, serverURL string, settings ...string) string {
	t.Helper()
	program, d := Program(t, "pgbouncer"), newDatabase(t)
	server, err := url.Parse(serverURL)
	if err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("[databases]\n* = host=%s port=%s user=%s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\n%s\n",
		server.Hostname(), server.Port(), server.User.Username(), portOf(d.Addr), strings.Join(settings, "\n"))
	path := filepath.Join(d.directory, "pgbouncer.ini")
	if err := os.WriteFile(path, []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	d.arguments, d.stopSignal, d.isReady = []string{program, path}, os.Kill, func() bool { return IsListening(d.Addr) }
	d.Start()
	server.Host = d.Addr
	return server.String()
}

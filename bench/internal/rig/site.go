package rig

import (
	"bufio"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver

	"github.com/sluice/sluice/bench/internal/shop"
	"github.com/sluice/sluice/test/testenv"
)

// Site holds what all contenders share. Each part is made when it is first needed.
type Site struct {
	// Rate and Fingerprint are the limits of the contenders started from now on.
	Rate, Fingerprint int
	// Connections is for workloads that do not set their own, and Threads is the generator's.
	Connections, Threads int

	scope       *Scope
	built       map[string]bool
	postgres    string
	postgresPID int
	cores       []string // after PinContenders, every allowed core; the last is the contenders'
}

// NewSite returns a site that lasts as long as s.
func NewSite(s *Scope) *Site { return &Site{scope: s, built: make(map[string]bool)} }

// build returns the path of cmd/name of the module in dir. Programs stay in .bin, where go build
// leaves them alone until their source changes.
func (site *Site) build(dir, name string) string {
	program, err := filepath.Abs(filepath.Join(".bin", name))
	site.scope.Must(err)
	if !site.built[name] {
		command := site.unpinCommand("go", "build", "-C", dir, "-buildvcs=false", "-o", program, "./cmd/"+name)
		build := exec.CommandContext(site.scope.ctx, command[0], command[1:]...)
		if output, err := build.CombinedOutput(); err != nil {
			site.scope.Fatalf("building %s (the harness must run in bench/): %v\n%s", name, err, output)
		}
		site.built[name] = true
	}
	return program
}

// database returns the URL of a PostgreSQL that holds every shop.
func (site *Site) database() string {
	if site.postgres != "" {
		return site.postgres
	}
	s := site.scope
	url := testenv.Postgres(s)
	db, err := sql.Open("pgx", url)
	s.Must(err)
	s.Cleanup(func() { _ = db.Close() })
	run := func(statement string, args ...any) {
		_, err := db.ExecContext(s.ctx, statement, args...)
		s.Must(err)
	}
	run("CREATE UNLOGGED TABLE shops (id bigint, about text NOT NULL)")
	run("INSERT INTO shops SELECT id, $1 FROM generate_series(1, $2::int) id", shop.Form{}.Row("").About, shop.Count)
	run("ALTER TABLE shops ADD PRIMARY KEY (id)")
	run("VACUUM ANALYZE shops") // now, so that autovacuum does not do it during a run
	var backend int
	s.Must(db.QueryRowContext(s.ctx, "SELECT pg_backend_pid()").Scan(&backend))
	site.postgres, site.postgresPID = url, stat(s, backend).PPID
	return url
}

func writeIDs(s *Scope, path string, form shop.Form) {
	file, err := os.Create(path)
	s.Must(err)
	out := bufio.NewWriter(file)
	for n := uint64(1); n <= shop.Count; n++ {
		_, _ = out.Write(append(form.AppendID(out.AvailableBuffer(), n), '\n')) // Flush reports it
	}
	s.Must(out.Flush())
	s.Must(file.Close())
}

// Package linkage tests what a program links when it imports package sluice.
package linkage

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	_ "github.com/sluice/sluice" // invalidates the cached test result when the library changes
	"github.com/sluice/sluice/test/testenv"
)

const module = "github.com/sluice/sluice"

// optionalPackages matches the import paths that only some programs need.
var optionalPackages = map[string]*regexp.Regexp{
	"a SQL driver":   regexp.MustCompile(`jackc/pgx|lib/pq|go-sql-driver|sqlite`),
	"a feed client":  regexp.MustCompile(`pglogrepl|go-mysql-org|/changefeed/(postgres|mysql)`),
	"fasthttp":       regexp.MustCompile(`fasthttp`),
	"an exporter":    regexp.MustCompile(`otel/(exporters|sdk)|prometheus|google.golang.org/grpc`),
	"the trainer":    regexp.MustCompile(`gonum|/abuse/(train|internal/simulate)`),
	"the gateway":    regexp.MustCompile(module + `/(gateway|admin|cmd)`),
	"a test harness": regexp.MustCompile(`miniredis|` + module + `/test/`),
}

func runGo(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestLibraryImportsNoOptionalPackage(t *testing.T) {
	dependencies := runGo(t, "list", "-deps", module)
	if !strings.Contains(dependencies, module+"/bloomgate\n") {
		t.Fatalf("go list -deps omits bloomgate:\n%s", dependencies)
	}
	for path := range strings.FieldsSeq(dependencies) {
		for category, pattern := range optionalPackages {
			if pattern.MatchString(path) {
				t.Errorf("package sluice depends on %s: %s", category, path)
			}
		}
	}
}

// One reachable reflective method lookup makes the linker keep every exported method of every
// reachable type, which adds 20 MB. validator has the only one, and a build tag that removes it.
func TestLinkerCanDropUnusedMethods(t *testing.T) {
	testenv.RequireLong(t)
	program := filepath.Join(t.TempDir(), "service")
	graph := runGo(t, "build", "-tags", "validator_novalidatefn", "-ldflags=-dumpdep", "-o", program, "./testdata/service")
	if !strings.Contains(graph, "main.main -> ") {
		t.Fatal("-dumpdep printed no dependency of main.main")
	}
	for edge := range strings.Lines(graph) {
		if strings.Contains(edge, "<ReflectMethod>") {
			t.Fatalf("reflective method lookup is reachable: %s", edge)
		}
	}
	if info, err := os.Stat(program); err == nil {
		t.Logf("binary size: %.1f MB", float64(info.Size())/1e6)
	}
}

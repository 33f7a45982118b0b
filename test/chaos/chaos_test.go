package chaos

import (
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/sluice/sluice" // so that a change to any layer runs these tests again
	"github.com/sluice/sluice/test/testenv"
)

var (
	randomFor  = flag.Duration("chaos.for", 12*time.Second, "how long the random test injects faults")
	randomSeed = flag.Uint64("chaos.seed", 1, "the random test's seed")
)

// outage is longer than the default lease, and than an announce's patience.
const outage = 4500 * time.Millisecond

// mutation replaces text in one of the project's files, for one build.
type mutation struct{ file, old, new string }

func build(t *testing.T, mutations ...mutation) string {
	t.Helper()
	return buildProgram(t, "./instance", mutations...)
}

func buildProgram(t *testing.T, mainPackage string, mutations ...mutation) string {
	t.Helper()
	testenv.RequireLong(t)
	testenv.Program(t, "redis-server")
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name string, content []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for _, m := range mutations {
		path, _ := filepath.Abs(filepath.Join("..", "..", m.file))
		source, err := os.ReadFile(path)
		if err != nil || strings.Count(string(source), m.old) != 1 {
			t.Fatalf("%s does not hold %q once (%v): update the mutation", m.file, m.old, err)
		}
		replace[path] = write(filepath.Base(path), []byte(strings.Replace(string(source), m.old, m.new, 1)))
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": replace})
	program := filepath.Join(dir, "instance")
	if output, err := exec.Command("go", "build", "-overlay", write("overlay.json", overlay), "-o", program, mainPackage).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

// sideBySide runs scenarios a few at a time, whatever -parallel says: they mostly wait.
func sideBySide(t *testing.T, scenarios map[string]func(*testing.T)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 5)
	for name, scenario := range scenarios {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, scenario)
		})
	}
	running.Wait()
}

func expectNone(f *fleet) {
	f.t.Helper()
	if found := f.finish(); len(found) > 0 {
		f.t.Errorf("%d false 404s, such as %q", len(found), found[:min(len(found), 5)])
	}
}

func TestNoFalse404(t *testing.T) {
	program := build(t)
	scenarios := map[string]func(*testing.T){
		"Sentinel failover":      func(t *testing.T) { expectNone(sentinelFailover(t, program)) },
		"Sentinel host frozen":   func(t *testing.T) { expectNone(sentinelHostFrozen(t, program)) },
		"Cluster primary killed": func(t *testing.T) { expectNone(clusterFailover(t, program, (*testenv.Redis).Kill)) },
		"Cluster primary frozen": func(t *testing.T) { expectNone(clusterFailover(t, program, (*testenv.Redis).Freeze)) },
		"Cluster slot move":      func(t *testing.T) { expectNone(slotMove(t, program)) },
	}
	add := func(name string, f fault, server string, config ...string) {
		scenarios[name] = func(t *testing.T) {
			s := startSingle(t, program, server, config...)
			f.run(s, outage)
			expectNone(s.fleet)
		}
	}
	for _, f := range slices.Concat(writerFaults, readerFaults) {
		add(f.name, f, "redis-server")
	}
	restored := named("Redis restored from an old dump")
	add("Redis 8 restored", restored, "redis8-server")
	add("Valkey restored", restored, "valkey-server")
	scenarios["restored with no INFO or CONFIG"] = func(t *testing.T) {
		s := startSingle(t, program, "redis-server", `rename-command INFO ""`, `rename-command CONFIG ""`)
		restored.run(s, outage)
		expectNone(s.fleet)
	}
	sideBySide(t, scenarios)
}

func named(name string) fault {
	all := slices.Concat(writerFaults, readerFaults)
	return all[slices.IndexFunc(all, func(f fault) bool { return f.name == name })]
}

// Two streams of faults run at once. The seed fixes their order and lengths, not the scheduler.
func TestRandomFaults(t *testing.T) {
	s := startSingle(t, build(t), "redis-server")
	end := time.Now().Add(*randomFor)
	stream := func(number uint64, faults []fault, between func()) {
		for random := rand.New(rand.NewPCG(*randomSeed, number)); time.Now().Before(end); between() {
			f, d := faults[random.IntN(len(faults))], time.Duration(random.Int64N(int64(outage)))
			t.Logf("%s for %v", f.name, d.Round(time.Millisecond))
			f.run(s, d)
		}
	}
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() { stream(1, readerFaults, func() { time.Sleep(outage) }) })
	// A writer that dies with announces still queued is outside the guarantee, so the writers
	// are left to recover after each fault.
	stream(2, writerFaults, func() { s.awaitRejecting(s.instances[:2]...) })
	reader.Wait()
	expectNone(s.fleet)
}

// The same load must find a false 404 in a build that lacks a safeguard.
func TestTheTestCanFail(t *testing.T) {
	scenario := func(f fault, m mutation) func(*testing.T) {
		program := build(t, m)
		return func(t *testing.T) {
			s := startSingle(t, program, "redis-server")
			testenv.WaitUntil(t, "a false 404 is found", func() bool {
				f.run(s, outage)
				s.load.mu.Lock()
				defer s.load.mu.Unlock()
				return len(s.load.false404s) > 0
			})
			s.finish()
		}
	}
	sideBySide(t, map[string]func(*testing.T){
		"no lease check": scenario(named("reader cut off"),
			mutation{"changelog/member.go", "&& !l.isExpired(now) &&", "&&"}),
		"no fence": scenario(fault{run: func(_ single, d time.Duration) { time.Sleep(d / 4) }},
			mutation{"negcache/internal/cache/store.go", "	isStored := c.mutateIfLive(e.tag,",
				"	m := c.memory.Load(); s, _ := m.lockShard(q.ID); e.tag = m.acquireTag(s, q.ID); s.mu.Unlock(); isStored := c.mutateIfLive(e.tag,"}),
	})
}

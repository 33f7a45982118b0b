package rig

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/test/testenv"
)

// PinContenders reserves one core for the contenders. The harness moves to the other cores, and the
// origins, Redis and PostgreSQL inherit those.
func (site *Site) PinContenders() {
	s := site.scope
	var allowed unix.CPUSet
	s.Must(unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		s.Fatal("-pin needs at least 2 cores")
	}
	for core := 0; len(site.cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			site.cores = append(site.cores, strconv.Itoa(core))
		}
	}
	last := len(site.cores) - 1
	output, err := exec.CommandContext(s.ctx, testenv.Program(s, "taskset"), "--all-tasks", "--cpu-list", "--pid",
		strings.Join(site.cores[:last], ","), strconv.Itoa(os.Getpid())).CombinedOutput()
	if err != nil {
		s.Fatalf("taskset: %v\n%s", err, output)
	}
}

// pinCommand returns a contender's command, on the reserved core if there is one.
func (site *Site) pinCommand(command ...string) []string {
	if site.cores == nil {
		return command
	}
	return append([]string{"taskset", "--cpu-list", site.cores[len(site.cores)-1]}, command...)
}

// unpinCommand returns a command that runs on every core.
func (site *Site) unpinCommand(command ...string) []string {
	if site.cores == nil {
		return command
	}
	return append([]string{"taskset", "--cpu-list", strings.Join(site.cores, ",")}, command...)
}

// getContenderCoreCount returns how many cores a contender may use.
func (site *Site) getContenderCoreCount() int {
	if site.cores == nil {
		return runtime.NumCPU()
	}
	return 1
}

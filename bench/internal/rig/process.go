package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sluice/sluice/test/testenv"
)

type process struct {
	pid    int
	output string
	exited chan struct{}
}

// start runs a program until the scope ends. stop must be a signal that ends its children too.
func start(s *Scope, stop syscall.Signal, env []string, command []string) *process {
	p := &process{output: filepath.Join(s.TempDir(), "output"), exited: make(chan struct{})}
	output, err := os.Create(p.output)
	s.Must(err)
	defer func() { _ = output.Close() }()
	cmd := exec.Command(command[0], command[1:]...)
	// The user's own settings would turn the gateway's telemetry on, or sample spans away.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL_") }), env...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: stop}
	s.Must(cmd.Start())
	p.pid = cmd.Process.Pid
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
	}()
	s.Cleanup(func() {
		_ = cmd.Process.Signal(stop)
		<-p.exited
	})
	return p
}

func (p *process) await(s *Scope, ready func() bool) {
	testenv.WaitUntil(s, "the server is ready", func() bool {
		s.Must(s.ctx.Err())
		select {
		case <-p.exited:
			s.Fatalf("the server ended: %s", p.lastWords())
		default:
		}
		return ready()
	})
}

func (p *process) lastWords() []byte {
	output, _ := os.ReadFile(p.output)
	return output[max(0, len(output)-2000):]
}

// family returns the statistics of these processes and their children.
func family(s *Scope, pids ...int) (stats []procfs.ProcStat) {
	all, err := procfs.AllProcs()
	s.Must(err)
	for _, p := range all {
		// A process that has just ended has no statistics, and is not one of ours.
		if stat, err := p.Stat(); err == nil && (slices.Contains(pids, stat.PID) || slices.Contains(pids, stat.PPID)) {
			stats = append(stats, stat)
		}
	}
	return stats
}

// cpuTime is the user and system time of these processes and their children.
func cpuTime(s *Scope, pids []int) time.Duration {
	var seconds float64
	for _, stat := range family(s, pids...) {
		seconds += stat.CPUTime()
	}
	return time.Duration(seconds * float64(time.Second))
}

func ownCPUTime(s *Scope) time.Duration {
	var usage syscall.Rusage
	s.Must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func stat(s *Scope, pid int) procfs.ProcStat {
	p, err := procfs.NewProc(pid)
	s.Must(err)
	stat, err := p.Stat()
	s.Must(err)
	return stat
}

//go:build unix

package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// Freeze stops a process, or lets it go on.
func Freeze(t testing.TB, p *os.Process, frozen bool) {
	t.Helper()
	signal := syscall.SIGCONT
	if frozen {
		signal = syscall.SIGSTOP
	}
	if err := p.Signal(signal); err != nil {
		t.Fatal(err)
	}
}

// unprivileged makes cmd run in dir, and not as root, which database servers refuse.
func unprivileged(t testing.TB, dir string, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	const nobody = 65534
	cmd.Dir = dir
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

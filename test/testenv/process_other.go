//go:build !unix

package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Freeze skips the test: it needs SIGSTOP.
func Freeze(t testing.TB, _ *os.Process, _ bool) {
	Skip(t, "this test freezes a process, which needs Unix")
}

func unprivileged(_ testing.TB, dir string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir = dir
	return cmd
}

package testenv

import (
	"os"
	"testing"
)

// RequireLong skips a long test unless SLUICE_TEST_LONG is set, as .ci/run sets it.
func RequireLong(t testing.TB) {
	t.Helper()
	if os.Getenv("SLUICE_TEST_LONG") == "" {
		t.Skip("long test: set SLUICE_TEST_LONG=1 to run it")
	}
}

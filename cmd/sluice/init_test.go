package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInitFromLogWritesOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sluice.yaml")
	runInit := func(collection string) (string, error) {
		var log, out bytes.Buffer
		for _, id := range []string{"1", "2", "3"} {
			log.WriteString("1700000000 192.0.2.1 GET /" + collection + "/" + id + " 200\n")
		}
		cmd := rootCommand()
		cmd.SetArgs([]string{"init", path, "--from-log", "-", "--format", "$msec $remote_addr $method $uri $status"})
		cmd.SetIn(&log)
		cmd.SetOut(&out)
		err := cmd.ExecuteContext(t.Context())
		return out.String(), err
	}
	if out, err := runInit("shops"); err != nil || !strings.Contains(out, "/shops/:id: int IDs") {
		t.Fatalf("%v\n%s", err, out)
	}
	if _, err := runInit("users"); err == nil || !strings.Contains(err.Error(), "exists already") {
		t.Errorf("second run: got %v", err)
	}
	if text, err := os.ReadFile(path); err != nil || !bytes.Contains(text, []byte("route: /shops/:id")) {
		t.Errorf("%v\n%s", err, text)
	}
}

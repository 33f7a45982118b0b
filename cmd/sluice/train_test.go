package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/abuse/train"
)

// runTrain gives the command a log of 20 clients on standard input.
func runTrain(t *testing.T, args ...string) (string, error) {
	var log, out strings.Builder
	for i := range 20 {
		fmt.Fprintf(&log, "192.0.2.%d - - [01/Mar/2026:10:00:00 +0000] \"GET /shops/%d HTTP/1.1\" 200 5\n", i, i+1)
	}
	cmd := rootCommand()
	cmd.SetArgs(append([]string{"train"}, args...))
	cmd.SetIn(strings.NewReader(log.String()))
	cmd.SetOut(&out)
	cmd.SetErr(new(strings.Builder))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func trainFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTrainEvaluatesAConfigsResource(t *testing.T) {
	file := trainFile(t, "upstream: http://127.0.0.1:9000\nresources:\n  - route: /users/:id\n  - route: /shops/:id\n    abuse: {model_file: to-be-made.json}\n")
	out, err := runTrain(t, "evaluate", "-c", file, "--resource", "shops", "--bad", trainFile(t, "192.0.2.0/30"), "--json", "-")
	if err != nil {
		t.Fatal(err)
	}
	var report train.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || report.Listed.Count != 2 || report.AllAttacks.Count != 300 {
		t.Fatalf("%v: %s", err, out)
	}
	if _, err := runTrain(t, "evaluate", "-c", file, "-"); err == nil || !strings.Contains(err.Error(), "--resource") {
		t.Fatalf("with two resources: %v", err)
	}
}

func TestTrainNamesWhatIsWrong(t *testing.T) {
	out, other := filepath.Join(t.TempDir(), "model.json"), trainFile(t, "a log")
	for want, args := range map[string][]string{
		`"out" not set`:   {"--route", "/shops/:id", "-"},
		"is not a model":  {"-o", other},
		"no log is named": {"-o", out, "--route", "/shops/:id"},
		"give --route":    {"-o", out, "-"},
		"check the route": {"-o", out, "--route", "/users/:id", "-"},
		"uuid or string":  {"-o", out, "--route", "/shops/:id", "--id-type", "guid", "-"},
		"longer log":      {"-o", out, "--route", "/shops/:id", "-"},
		"FalseRate 5":     {"-o", out, "--false-rate", "5"},
		"not a model fil": {"evaluate", "--model", other},
	} {
		if _, err := runTrain(t, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
	}
}

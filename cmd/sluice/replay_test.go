package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReplayCommand(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"ids.txt": "1\n2\n", "sluice.yaml": `
upstream: ${SLUICE_TEST_UNSET}
redis: ${SLUICE_TEST_UNSET}
state_dir: state
shadow: true
trusted_proxies: [10.0.0.1]
rules: [{action: deny, address: 198.51.100.7}]
resources:
  - route: /shops/:id
    known: {file: ids.txt, authoritative: true, false_positive_rate: 0.000000001}
`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const from = `10.0.0.1 - - [17/May/2015:10:05:03 +0000] `
	htmlPath := filepath.Join(t.TempDir(), "report.html")
	var out, errs bytes.Buffer
	cmd := rootCommand()
	cmd.SetArgs([]string{"replay", "--json", "--html", htmlPath, "-c", filepath.Join(dir, "sluice.yaml")})
	cmd.SetIn(strings.NewReader(from + `"GET /shops/1 HTTP/1.1" 200 1` + "\n" + from + `"GET /shops/9 HTTP/1.1" 404 1` + "\n" +
		from + `"PUT /shops/3 HTTP/1.1" 201 1` + "\n" + from + `"GET / HTTP/1.1" 200 1 "-" "-" "198.51.100.7"`))
	cmd.SetOut(&out)
	cmd.SetErr(&errs)
	if err := cmd.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	var got struct {
		Requests int
		Layers   map[string]int
		Refused  int `json:"refused_but_served"`
	}
	if err := json.Unmarshal(out.Bytes(), &got); err != nil || errs.Len() > 0 ||
		got.Requests != 4 || got.Layers["bloomgate"] != 1 || got.Layers["rules"] != 1 || got.Layers["origin"] != 2 || got.Refused != 1 {
		t.Errorf("%v\n%s%s", err, &out, &errs)
	}
	if files, _ := os.ReadDir(dir); len(files) != 2 {
		t.Errorf("the replay left %v", files)
	}
	if page, err := os.ReadFile(htmlPath); err != nil || !bytes.Contains(page, []byte("198.51.100.7")) {
		t.Errorf("--html wrote %d bytes, %v", len(page), err)
	}
	cmd.SetArgs([]string{"replay", "--html", "access.log"})
	if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), "such as report.html") {
		t.Errorf("--html with a log's name: got %v", err)
	}
}

// The tables, the filter and the cache are too small for the log, so that evictions, false
// positives and TTL jitter all affect the report.
func TestReplayIsDeterministic(t *testing.T) {
	dir := t.TempDir()
	var ids, log strings.Builder
	for id := range 500 {
		fmt.Fprintln(&ids, 1+id)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		client, id, status := random.IntN(1+random.IntN(8000)), 1+random.IntN(1000), 200
		if id > 500 && i%10 != 0 {
			status = 404
		}
		fmt.Fprintf(&log, "10.0.%d.%d - - [%d] \"GET /shops/%d HTTP/1.1\" %d 1\n", client/256, client%256, 1_700_000_000+i/100, id, status)
	}
	for name, text := range map[string]string{"ids.txt": ids.String(), "access.log": log.String(), "sluice.yaml": `
upstream: http://127.0.0.1:9
rules: [{action: deny, threshold: 30, time_window: 60}]
resources:
  - route: /shops/:id
    public: true
    known: {file: ids.txt, authoritative: true, false_positive_rate: 0.1}
    limit: {per_ip: 10/h, max_keys: 2048}
    fingerprint: {max: 1, max_keys: 2048}
    abuse: {misses: 3, clients: 2048}
    cache: {ttl: 20s, absent_ttl: 20s}
`} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var reports [3]bytes.Buffer
	for i := range reports {
		cmd := rootCommand()
		cmd.SetArgs([]string{"replay", "--json", "-c", filepath.Join(dir, "sluice.yaml"), filepath.Join(dir, "access.log")})
		cmd.SetOut(&reports[i])
		if err := cmd.ExecuteContext(t.Context()); err != nil {
			t.Fatal(err)
		}
		if reports[i].String() != reports[0].String() {
			t.Fatalf("run %d differs from run 0:\n%.1000s\n%.1000s", i, &reports[i], &reports[0])
		}
	}
}

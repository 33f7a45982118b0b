package admin_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/test/testenv"
)

// run keeps a program running until the test ends.
func run(t *testing.T, program string, args ...string) {
	ctx, stop := context.WithCancel(context.Background())
	cmd, output := exec.CommandContext(ctx, program, args...), new(strings.Builder)
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, append(os.Environ(), "SLUICE_ADMIN_TOKEN=")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s:\n%.3000s", program, output)
		}
	})
}

func fetch(url string) string {
	response, err := (&http.Client{Timeout: time.Minute}).Get(url)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestMonitoringFilesFitTheExamplesMetrics(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	prometheus, dir := testenv.Program(t, "prometheus"), t.TempDir()
	example := filepath.Join(dir, "example")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", example, "../example").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	api, admin, web := testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	run(t, example, "-addr", api, "-admin", admin, "-redis", testenv.RedisAddr(t), "-db", "sqlite:"+filepath.Join(dir, "shops.db"))

	config := filepath.Join(dir, "prometheus.yml")
	text := fmt.Sprintf("global: {scrape_interval: 1s}\nscrape_configs: [{job_name: example, static_configs: [{targets: [%q]}]}]\n", admin)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, prometheus, "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", web)

	dashboard := must(os.ReadFile("../docs/grafana-dashboard.json"))
	queries := gjson.GetBytes(dashboard, "panels.#.targets.#.expr|@flatten").Array()
	if len(queries) < 20 {
		t.Fatalf("only %d queries were found", len(queries))
	}
	variables, shop := strings.NewReplacer("$resource", ".*", "$__rate_interval", "1m"), 0
	for _, query := range queries {
		testenv.WaitUntil(t, "there is a number for "+query.Str, func() bool {
			answer := gjson.Parse(fetch("http://" + web + "/api/v1/query?query=" + url.QueryEscape(variables.Replace(query.Str))))
			// Other errors, such as a timeout, say nothing of the query.
			if kind := answer.Get("errorType").Str; kind == "bad_data" || kind == "execution" {
				t.Fatalf("%s: %s", query.Str, answer.Raw)
			}
			if answer.Get(`data.result.#(value.1!="NaN")`).Exists() {
				return true
			}
			shop++
			fetch(fmt.Sprintf("http://%s/shops/%d", api, shop))
			time.Sleep(100 * time.Millisecond)
			return false
		})
	}

	// An alert on a misspelt metric would never fire, and a metric left out of the manual is lost.
	metrics := fetch("http://" + admin + "/metrics")
	var exported []string
	for _, match := range regexp.MustCompile(`(?m)^# TYPE (sluice_\w+)`).FindAllStringSubmatch(metrics, -1) {
		exported = append(exported, match[1])
	}
	for _, match := range regexp.MustCompile(`[^:](sluice_\w+)`).FindAllSubmatch(must(os.ReadFile("../docs/alerts.yml")), -1) {
		if !slices.Contains(exported, string(match[1])) {
			t.Errorf("alerts.yml uses %s, which is not exported", match[1])
		}
	}
	manual := string(must(os.ReadFile("../docs/monitoring.md")))
	for _, name := range exported {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("monitoring.md lacks %s", name)
		}
	}
}

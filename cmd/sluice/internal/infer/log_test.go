package infer_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/infer"
	"github.com/sluice/sluice/cmd/sluice/internal/replay"
	"github.com/sluice/sluice/gateway"
	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/internal/accesslog"
)

type testLog struct {
	strings.Builder
	milliseconds int64
}

// add logs a request delayMilliseconds after the previous one.
func (l *testLog) add(delayMilliseconds, client int, request string, status int) {
	l.milliseconds += int64(delayMilliseconds)
	fmt.Fprintf(&l.Builder, "10.0.%d.%d - - [%d] \"%s HTTP/1.1\" %d 1\n", client/256, client%256, 1_700_000_000_000+l.milliseconds, request, status)
}

func (l *testLog) open(t testing.TB) *accesslog.Reader {
	t.Helper()
	reader, err := accesslog.Open(nil, strings.NewReader(l.String()), accesslog.Format{})
	if err != nil {
		t.Fatal(err)
	}
	return reader
}

func buildConfigs(t *testing.T, draft *infer.Draft) []sluice.Config {
	t.Helper()
	file, err := config.Parse("", []byte(draft.FormatConfig()))
	if err != nil || !file.Shadow {
		t.Fatalf("expected a valid config in shadow mode: %v\n%s", err, draft.FormatConfig())
	}
	stacks, _, release, err := gateway.BuildConfigs(t.Context(), file)
	if err != nil {
		t.Fatalf("%v\n%s", err, draft.FormatConfig())
	}
	t.Cleanup(release)
	return stacks
}

// inferAndReplay fails the test if the inferred config refuses a request that was served.
func inferAndReplay(t *testing.T, log *testLog) (*infer.Draft, *replay.Report) {
	t.Helper()
	draft, err := infer.FromLog(t.Context(), log.open(t))
	if err != nil {
		t.Fatal(err)
	}
	layers, err := replay.New(t.Context(), replay.Config{Stacks: buildConfigs(t, draft), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatalf("%v\n%s", err, draft.FormatConfig())
	}
	defer layers.Close()
	report, err := layers.Run(t.Context(), log.open(t))
	if err != nil {
		t.Fatal(err)
	}
	if report.RefusedButServed > 0 {
		t.Errorf("refused although served: %+v\n%s", report.RefusedClients[0], draft.FormatConfig())
	}
	return draft, report
}

func expectLines(t *testing.T, text string, expected ...string) {
	t.Helper()
	for _, line := range expected {
		if !strings.Contains(text, line) {
			t.Errorf("no %q in:\n%s", line, text)
		}
	}
}

func TestFromLogInfersResources(t *testing.T) {
	t.Parallel()
	var log testLog
	for i := range 30 {
		for _, path := range []string{
			"/users/%d/", "/users/%d.json", "/v1/shops/1%d", "/v2/shops/1%d/reviews/7%[1]d", "/orders/123e4567-e89b-42d3-a456-4266141740%02d",
			"/static/app-%06d.js",
		} {
			log.add(500, i, "GET "+fmt.Sprintf(path, i), 200)
		}
		log.add(500, i, "GET /posts/hello"+strings.Repeat("o", i), 200)
		log.add(500, i, "GET /users/me", 200)
		log.add(500, i, "GET /users/admin.php", 404)
		log.add(500, i, "GET /api/2/status", 200)
	}
	draft, report := inferAndReplay(t, &log)
	expectLines(t, draft.FormatSummary(), `:
  /orders/:id: uuid IDs
  /posts/:id: string IDs
  /users/:id: int IDs (min: 0); not IDs: me
  /v1/shops/:id: int IDs; also at /v2/shops/:id
  /v2/shops/:shops_id/reviews/:id: int IDs
  limit for each address: 10/s
`, `fewer than 3 distinct IDs: "/api/:id"`, "under except for /posts/:id")
	if report.Layers["validate"] != 30 {
		t.Errorf("validate refused %d requests, expected the 30 for admin.php", report.Layers["validate"])
	}
}

func TestFromLogSetsTheLimitAboveServedRequestsOnly(t *testing.T) {
	t.Parallel()
	var log testLog
	for i := range 70 {
		log.add(0, 1, fmt.Sprint("GET /shops/", 1+i), 200)
	}
	for i := range 2000 {
		log.add(1, 2, fmt.Sprint("GET /shops/", 1000+i), 404)
	}
	draft, report := inferAndReplay(t, &log)
	expectLines(t, draft.FormatSummary(), "50/s burst 140", `busiest client that was served, "10.0.0.1"`)
	if report.Layers["ratelimit"] < 1700 {
		t.Errorf("the limit refused %d of the scanner's 2000 requests", report.Layers["ratelimit"])
	}
	log.add(1, 2, "GET /shops/1", 200)
	draft, _ = inferAndReplay(t, &log)
	expectLines(t, draft.FormatSummary(), `"10.0.0.2", most of whose requests failed. If it is a scanner, 50/s burst 140 is enough`)
}

func TestFromLogDisablesTheAbsentCacheOnlyAfterAnUnexplainedCreate(t *testing.T) {
	t.Parallel()
	var log testLog
	for id := 1; id <= 3; id++ {
		log.add(10, 1, fmt.Sprint("GET /jobs/", id), 404)
		log.add(10, 1, fmt.Sprint("GET /jobs/", id), 200)
		log.add(10, 1, fmt.Sprint("GET /notes/", id), 404)
		log.add(10, 1, fmt.Sprint("PUT /notes/", id), 201)
		log.add(10, 1, fmt.Sprint("GET /notes/", id), 200)
	}
	draft, _ := inferAndReplay(t, &log)
	expectLines(t, draft.FormatSummary(), "absent_ttl is 0 for /jobs/:id.")
}

func TestReplayOfRandomLogsRefusesNothingThatWasServed(t *testing.T) {
	t.Parallel()
	segments := []string{
		"shops", "Shops", "other", "v1", "v2", "me", "a.b", "a_b", "7.json", "7.5", "007", "-3", "0", "99999999999999999999", "", ".", "..",
		"a%2Fb", "1%2F2", "%41", "caf%C3%A9", "%00", "%FF", "$%7BHOME%7D", ":x", "a%20b", "null", "shops.json", strings.Repeat("x", 300),
		"123E4567-E89B-42D3-A456-426614174000",
	}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		vocabulary := make([]string, 2+random.IntN(6))
		for i := range vocabulary {
			vocabulary[i] = segments[random.IntN(len(segments))]
		}
		var log testLog
		for range 300 {
			path := "/" + vocabulary[random.IntN(2)]
			for range random.IntN(4) {
				switch choice := random.IntN(10); {
				case choice < 4:
					path += fmt.Sprint("/", 1+random.IntN(9))
				case choice < 5 && seed%3 == 0:
					path += fmt.Sprint("/slug-", random.IntN(50))
				default:
					path += "/" + vocabulary[random.IntN(len(vocabulary))]
				}
			}
			method := []string{"GET", "GET", "GET", "HEAD", "PUT", "POST"}[random.IntN(6)]
			status := []int{200, 200, 301, 500, 404}[random.IntN(4+int(seed%2))]
			log.add(random.IntN(20), random.IntN(3), method+" "+path, status)
		}
		if inferAndReplay(t, &log); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestFromLogNeedsServedRequests(t *testing.T) {
	t.Parallel()
	var unreadable, failed testLog
	unreadable.WriteString("oops\n")
	failed.add(0, 1, "GET /shops/1", 404)
	for log, expected := range map[*testLog]string{&unreadable: "line 1", &failed: "status below 400"} {
		if _, err := infer.FromLog(t.Context(), log.open(t)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

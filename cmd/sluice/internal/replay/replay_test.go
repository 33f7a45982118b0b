package replay

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/fingerprint"
	"github.com/sluice/sluice/internal/accesslog"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/ratelimit"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var start = time.Date(2015, 5, 17, 10, 0, 0, 0, time.UTC)

type testLog struct{ strings.Builder }

func (l *testLog) add(second int, client, request string, status int) {
	at := start.Add(time.Duration(second) * time.Second).Format("02/Jan/2006:15:04:05 -0700")
	_, _ = fmt.Fprintf(l, "%s - - [%s] \"%s HTTP/1.1\" %d 512 \"-\" \"Mozilla/5.0 (X11; Linux x86_64)\"\n", client, at, request, status)
}

func client(n int) string { return fmt.Sprintf("10.%d.%d.%d", n>>16, n>>8&255, n&255) }

// gated knows the IDs 1 to 1000, with no false positive to speak of.
func gated(scans *atomic.Int32) sluice.Config {
	return sluice.Config{Gate: bloomgate.Config{FalsePositiveRate: 1e-9, Authoritative: true}, Known: bloomgate.Func(func(_ context.Context, yield func(string) bool) error {
		scans.Add(1)
		for id := 1; id <= 1000; id++ {
			if !yield(fmt.Sprint(id)) {
				break
			}
		}
		return nil
	})}
}

func prepare(t testing.TB, shops sluice.Config, log string, list ...rules.Rule) func() (*Report, error) {
	t.Helper()
	shops.Route, shops.MatchPath = "/shops/:id", true
	r, err := New(t.Context(), Config{
		Stacks: []sluice.Config{shops, {Name: "other", Fallback: true}}, Rules: list, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	reader, err := accesslog.Open(nil, strings.NewReader(log), accesslog.Format{})
	if err != nil {
		t.Fatal(err)
	}
	return func() (*Report, error) { return r.Run(t.Context(), reader) }
}

func run(t *testing.T, shops sluice.Config, log *testLog, list ...rules.Rule) *Report {
	t.Helper()
	report, err := prepare(t, shops, log.String(), list...)()
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func text(t *testing.T, r *Report) string {
	var out strings.Builder
	if err := r.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTheGateStopsAbsentReadsAndCreatesLeaveItSure(t *testing.T) {
	var log testLog
	for i := range 300 { // over several days
		log.add(i*1000, client(i), "POST /shops", 201)
		log.add(i*1000, client(i), fmt.Sprint("GET /shops/", 1+i), 200)
		log.add(i*1000, client(i), fmt.Sprint("GET /shops/", 5000+i), 404)
		log.add(i*1000, client(i), "GET /about", 200)
	}
	var scans, atStart atomic.Int32
	prepare(t, gated(&atStart), "")
	cfg := gated(&scans)
	cfg.Shadow, cfg.Gate.Shadow = true, true
	r := run(t, cfg, &log)
	if r.Requests != 1200 || r.Layers["bloomgate"] != 300 || r.RefusedButServed != 0 || scans.Load() != atStart.Load() ||
		r.OriginBefore != (Load{1200, 300, 4}) || r.OriginAfter != (Load{900, 0, 3}) {
		t.Errorf("%d scans\n%s", scans.Load(), text(t, r))
	}
}

func TestServedRequestsThatWouldBeRefused(t *testing.T) {
	var log testLog
	log.add(0, "192.0.2.1", "POST /shops", 201)
	log.add(1, "192.0.2.1", "GET /shops/2000", 200) // perhaps the one just made
	log.add(1, "192.0.2.1", "PUT /shops/3000", 201)
	log.add(1, "192.0.2.1", "GET /shops/3000", 200)
	log.add(1, "crawler.example", "GET /shops/search?\u009b2J", 304)
	log.add(1, "192.0.2.3", "GET /shops/x", 404) // refused, but it was not served
	log.add(1, "192.0.2.3", "GET /%zz", 400)
	for i := range 3 {
		log.add(2, fmt.Sprint("2001:db8::", 1+i), "GET /about", 200)
	}
	log.WriteString("oops\n")
	r := run(t, gated(new(atomic.Int32)), &log, rules.Rule{Action: rules.Deny, Address: "2001:db8::/32"})
	var got []string
	for _, v := range r.RefusedClients {
		got = append(got, fmt.Sprint(v.Client, " ", v.Layer, " ", v.Requests))
	}
	out := text(t, r)
	if !slices.Equal(got, []string{"2001:db8::/64 rules 3", "192.0.2.1 bloomgate 1", "crawler.example validate 1"}) || r.RefusedButServed != 5 {
		t.Error(out)
	}
	for _, expected := range []string{"from the response: 1.", "answers with 400: 1.", `line 11`, `"oops"`, `\u009b2J`} {
		if !strings.Contains(out, expected) {
			t.Errorf("no %q in\n%s", expected, out)
		}
	}
}

func TestLimitsRunOnTheLogsClockWhateverTheirShadow(t *testing.T) {
	var log testLog
	for second := range 100 {
		log.add(second, "192.0.2.1", fmt.Sprint("GET /shops/", 1+second), 200)
	}
	for range 5 {
		log.add(50, "192.0.2.2", "DELETE /shops/1", 200)
	}
	r := run(t, sluice.Config{PerIP: ratelimit.PerSecond(2), Limits: ratelimit.Config{Shadow: true}}, &log)
	if r.Layers["ratelimit"] != 3 || len(r.RefusedClients) != 1 || r.RefusedClients[0].Client != "192.0.2.2" {
		t.Error(text(t, r))
	}
}

func TestUnloggedBodiesAndRangesAreNotRepeats(t *testing.T) {
	var log testLog
	for range 5 {
		log.add(0, "192.0.2.1", "PUT /shops/1", 200)
		log.add(0, "192.0.2.1", "GET /shops/2", 206)
		log.add(0, "192.0.2.1", "GET /shops/3", 200)
	}
	r := run(t, sluice.Config{Fingerprint: &fingerprint.Config{Max: 2, Shadow: true}}, &log)
	if r.Layers["fingerprint"] != 3 || r.RefusedClients[0].Example != "GET /shops/3" {
		t.Error(text(t, r))
	}
}

func TestTheCacheRunsOnTheLogsClock(t *testing.T) {
	var log testLog
	for _, second := range []int{0, 10, 1000} {
		log.add(second, "192.0.2.1", "GET /shops/1", 200)
		log.add(second, "192.0.2.1", "GET /shops/2", 404)
	}
	log.add(1001, "192.0.2.1", "GET /shops/2", 200) // written behind the gateway's back
	r := run(t, sluice.Config{Public: true, Cache: negcache.Config{TTL: time.Minute, AbsentTTL: 2 * time.Minute, Shadow: true}}, &log)
	if r.Layers["negcache"] != 3 || r.OriginAfter.Requests != 4 || r.RefusedButServedByLayer["negcache"] != 1 {
		t.Error(text(t, r))
	}
}

func TestAGatewaysLog(t *testing.T) {
	var log testLog
	for i, end := range []string{`200,"layer":"origin"`, `200,"layer":"negcache"`, `429,"layer":"ratelimit"`} {
		_, _ = fmt.Fprintf(&log, `{"time":"2026-01-01T00:00:00Z","client":"%s","user":"u","method":"GET","path":"/shops/1","status":%s}`+"\n", client(i), end)
	}
	r := run(t, sluice.Config{PerUser: ratelimit.PerSecond(1)}, &log)
	if r.OriginBefore.Requests != 1 || r.Layers["ratelimit"] != 2 || r.RefusedButServed != 1 || r.SuggestedLimits[1].Key != "per_user" {
		t.Error(text(t, r))
	}
}

func TestAnIgnoredForwardedAddressIsNoted(t *testing.T) {
	var log testLog
	for _, peer := range []string{"10.0.0.1", "10.0.0.2", "192.0.2.9"} {
		log.WriteString(peer + ` - - [17/May/2015:10:05:03 +0000] "GET /shops/1 HTTP/1.1" 200 1 "-" "-" "198.51.100.7"` + "\n")
	}
	log.add(0, "10.0.0.2", "GET /shops/1", 200)
	if out := text(t, run(t, sluice.Config{TrustedProxies: []string{"10.0.0.1"}}, &log)); !strings.Contains(out, "add it to trusted_proxies): 2.") {
		t.Error(out)
	}
}

func TestSuggestedLimitsSpareAllButOneInAThousand(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var log testLog
	for n := range 3000 {
		for range 1 + n*n*n/900_000_000 + n/2997*n/20 { // up to 30, and three that flood
			log.add(random.IntN(5), client(n), "GET /shops/1", 200)
		}
	}
	limits := run(t, sluice.Config{NoCache: true}, &log).SuggestedLimits[0].Limits
	if len(limits) != 2 {
		t.Fatalf("got %q", limits)
	}
	for _, suggested := range limits {
		limit, err := ratelimit.ParseLimit(suggested)
		if err != nil {
			t.Fatal(err)
		}
		refused := func() int { return len(run(t, sluice.Config{PerIP: limit, NoCache: true}, &log).RefusedClients) }
		if n := refused(); n > 3 {
			t.Errorf("%s refuses %d clients", suggested, n)
		}
		if limit.Burst = max(limit.Burst, 1) - 1; limit.Burst > 0 && refused() <= 3 {
			t.Errorf("%s has more burst than it needs", suggested)
		}
	}
}

func TestTheSampleOfClientsIsBounded(t *testing.T) {
	var ps rateSample
	random := rand.New(rand.NewPCG(7, 8))
	for range 300_000 {
		ps.record(random.Uint64(), start)
	}
	if s := ps.suggest("", "")[0]; len(ps.byHash) > maxSample || !s.Sampled || s.Clients < 290_000 || s.Clients > 310_000 {
		t.Errorf("%d kept, %+v", len(ps.byHash), s)
	}
}

func TestALogWithNoRequestIsAnError(t *testing.T) {
	for log, expected := range map[string]string{"": "no requests", "date,path\n": `line 1`} {
		if _, err := prepare(t, sluice.Config{}, log)(); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: %v", log, err)
		}
	}
}

// BenchmarkReplayLine has every layer on, 5,000 clients and one read in ten for an absent ID.
func BenchmarkReplayLine(b *testing.B) {
	for _, public := range []bool{false, true} {
		b.Run(fmt.Sprint("public=", public), func(b *testing.B) {
			random := rand.New(rand.NewPCG(9, 10))
			var log testLog
			for i := range b.N {
				id, status := 1+random.IntN(1111), 200
				if id > 1000 {
					status = 404
				}
				log.add(i/200, client(random.IntN(5000)), fmt.Sprint("GET /shops/", id), status)
			}
			cfg := gated(new(atomic.Int32))
			cfg.Public, cfg.PerIP, cfg.Fingerprint = public, ratelimit.PerSecond(100), new(fingerprint.Config)
			if cfg.Abuse = new(abuse.Config); public {
				cfg.Cache.TTL = 30 * time.Minute
			}
			replay := prepare(b, cfg, log.String())
			b.ReportAllocs()
			b.ResetTimer()
			if _, err := replay(); err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "lines/s")
		})
	}
}

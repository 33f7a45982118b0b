package bloomgate_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice/bloomgate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/negcache"
	"github.com/sluice/sluice/test/testenv"
)

// verifyingSite is a gate with the default evidence rules in front of a fakeTable. Its lookups and its
// origin each take 2 ms, so it must run in a synctest bubble.
type verifyingSite struct {
	*instance
	table   *fakeTable
	handler http.Handler

	lookupCount, originCount atomic.Int64
	lookupDelay              atomic.Int64
	isLookupFailing          atomic.Bool
}

func newVerifyingSite(t *testing.T, hasLookup bool, resource middleware.Config, cfg bloomgate.Config) *verifyingSite {
	s := &verifyingSite{table: newFakeTable(10)}
	if cfg.Source = s.table.asSource(); hasLookup {
		cfg.Source = bloomgate.FuncWithLookup(s.table.scan, s.lookupIDs)
	}
	s.lookupDelay.Store(int64(2 * time.Millisecond))
	s.instance = startVerifying(t, resource, cfg)
	r := gin.New()
	r.Use(gin.RecoveryWithWriter(nil), s.Handler())
	r.Any("/shops/:id", s.serveOrigin)
	r.GET("/shops/:id/reviews", func(*gin.Context) {})
	r.POST("/shops", func(c *gin.Context) { c.Status(http.StatusCreated) })
	s.handler = r
	return s
}

func (s *verifyingSite) hasRow(id string) (exists bool) {
	s.table.set(func() { exists = s.table.ids[id] })
	return exists
}

func (s *verifyingSite) insertRows(ids ...string) []string {
	for _, id := range ids {
		s.table.insert(id)
	}
	return ids
}

// lookupIDs reads the table first, as a query's snapshot does.
func (s *verifyingSite) lookupIDs(_ context.Context, ids []string) ([]string, error) {
	if s.lookupCount.Add(1); s.isLookupFailing.Load() || len(ids) > 1000 {
		return nil, errUnavailable
	}
	existing := slices.DeleteFunc(ids, func(id string) bool { return !s.hasRow(id) })
	time.Sleep(time.Duration(s.lookupDelay.Load()))
	return existing, nil
}

// serveOrigin answers the status in the request's Status header, if it has one.
func (s *verifyingSite) serveOrigin(c *gin.Context) {
	s.originCount.Add(1)
	time.Sleep(2 * time.Millisecond)
	switch status, _ := strconv.Atoi(c.GetHeader("Status")); {
	case status < 0:
		panic("origin")
	case status > 0:
		c.Status(status)
	case c.Request.Method == http.MethodPut:
		s.table.insert(c.Param("id"))
	case !s.hasRow(c.Param("id")):
		c.Status(http.StatusNotFound)
	}
}

// send returns the status and the layer of the response to a request from client number clientIndex.
func (s *verifyingSite) send(clientIndex int, method, id string, headers ...string) string {
	peer := fmt.Sprintf("10.0.%d.%d:1", clientIndex>>8, clientIndex&255)
	response := testenv.Send(s.handler, method, "/shops/"+id, append([]string{"peer", peer}, headers...)...)
	if isRetryable := response.Code == 429 || response.Code == 503; isRetryable != (response.Header().Get("Retry-After") == "1") {
		s.t.Errorf("status %d with Retry-After %q", response.Code, response.Header().Get("Retry-After"))
	}
	return fmt.Sprint(response.Code, " ", response.Header().Get(middleware.LayerHeader))
}

type responseCounts = map[string]int

// sendConcurrently sends one request for each of ids at the same instant.
func (s *verifyingSite) sendConcurrently(clientIndex int, method string, ids []string, headers ...string) responseCounts {
	counts := make(responseCounts)
	var mu sync.Mutex
	var requests sync.WaitGroup
	for _, id := range ids {
		requests.Go(func() {
			response := s.send(clientIndex, method, id, headers...)
			mu.Lock()
			defer mu.Unlock()
			counts[response]++
		})
	}
	requests.Wait()
	return counts
}

func expectCounts(t *testing.T, actual, expected responseCounts) {
	t.Helper()
	if !maps.Equal(actual, expected) {
		t.Errorf("got %v, expected %v", actual, expected)
	}
}

func expectResponse(t *testing.T, actual, expected string) {
	t.Helper()
	if actual != expected {
		t.Errorf("got %s, expected %s", actual, expected)
	}
}

// runForEachVerification runs test with a source that has a lookup, and with one that has none.
func runForEachVerification(t *testing.T, test func(t *testing.T, s *verifyingSite, absentResponse string)) {
	for name, absentResponse := range map[string]string{"lookup": "404 bloomgate", "origin": "404 origin"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, newVerifyingSite(t, name == "lookup", intResource, bloomgate.Config{}), absentResponse)
			})
		})
	}
}

func TestImportedRowsAreServedAndCostNoShare(t *testing.T) {
	runForEachVerification(t, func(t *testing.T, s *verifyingSite, absentResponse string) {
		ids := s.insertRows(makeIDRange(1000, 1999)...)
		expectCounts(t, s.sendConcurrently(1, "GET", ids), responseCounts{"200 origin": 1000})
		if synctest.Wait(); s.Stats().FoundBehind != 1000 || s.log.Stats().Announced != 1000 || s.Stats().FalseAbsent != 0 {
			t.Errorf("%+v, %+v", s.Stats(), s.log.Stats())
		}
		expectCounts(t, s.sendConcurrently(1, "GET", makeIDRange(5000, 5299)), responseCounts{absentResponse: 100, "429 bloomgate": 200})
		expectResponse(t, s.send(1, "GET", "1999"), "200 origin")
		expectResponse(t, s.send(2, "GET", "5000"), absentResponse)
		time.Sleep(time.Second)
		expectCounts(t, s.sendConcurrently(1, "GET", makeIDRange(5000, 5009)), responseCounts{absentResponse: 1, "429 bloomgate": 9})
		if count := strings.Count(s.logOutput.String(), "known.authoritative"); count != 1 {
			t.Errorf("the ways to get a proof were logged %d times", count)
		}
	})
}

// runFlood requests new absent IDs at 20,000 a second, from clientCount addresses, until stop is called.
func (in *instance) runFlood(clientCount int, makeID func(serial int) string) (stop func()) {
	var isStopped atomic.Bool
	var requests sync.WaitGroup
	requests.Go(func() {
		waits := in.res.Waits(context.Background())
		for serial := 0; !isStopped.Load(); time.Sleep(10 * time.Millisecond) {
			for range 200 {
				serial++
				id, client := makeID(serial), makeAddress(serial%clientCount)
				requests.Go(func() { in.Admit(&waits, id, client, time.Now()) })
			}
		}
	})
	return func() { isStopped.Store(true); requests.Wait() }
}

func TestNewRowsAreServedDuringAFlood(t *testing.T) {
	for _, clientCount := range []int{1, 2000} {
		t.Run(strconv.Itoa(clientCount), func(t *testing.T) {
			runForEachVerification(t, func(t *testing.T, s *verifyingSite, _ string) {
				defer s.runFlood(clientCount, makeAbsentID)()
				time.Sleep(time.Second)
				start, lookupsBefore := time.Now(), s.lookupCount.Load()
				for _, id := range s.insertRows(makeIDRange(100, 109)...) {
					expectResponse(t, s.send(1, "GET", id), "200 origin")
					time.Sleep(50 * time.Millisecond)
				}
				// A one-address flood leaves the burst unspent, and each new row then has a query of its own.
				if count, limit := s.lookupCount.Load()-lookupsBefore, 11*time.Since(start).Seconds()+10; float64(count) > limit {
					t.Errorf("%d lookups in %v", count, time.Since(start))
				}
			})
		})
	}
}

func TestRetryGoesBeforeAFloodOfNewAddresses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{})
		defer s.runFlood(1<<20, makeAbsentID)()
		time.Sleep(1095 * time.Millisecond) // just before a batch is sent, when the queue is full
		id, refusedCount := s.insertRows("100")[0], 0
		for ; s.send(1, "GET", id) == "503 bloomgate"; refusedCount++ {
			time.Sleep(time.Second)
		}
		if refusedCount > 1 || s.Stats().FoundBehind != 1 {
			t.Errorf("refused %d times; %+v", refusedCount, s.Stats())
		}
	})
}

func TestInstanceBudgetBoundsOriginCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, false, intResource, bloomgate.Config{})
		counts, start := make(responseCounts), time.Now()
		for clientIndex := range 1000 {
			counts[s.send(clientIndex, "GET", "99")]++
		}
		if limit := 200 + 10*time.Since(start).Seconds(); float64(counts["404 origin"]) > limit || counts["404 origin"]+counts["503 bloomgate"] != 1000 {
			t.Errorf("got %v, expected at most %v at the origin and 503 for the rest", counts, limit)
		}
	})
}

func TestRequestDoesNotJoinASentBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{})
		var requests sync.WaitGroup
		defer requests.Wait()
		for range 5 { // one more than can run at once
			requests.Go(func() { s.send(1, "GET", "99") })
		}
		synctest.Wait()
		expectResponse(t, s.send(2, "GET", s.insertRows("99")[0]), "200 origin")
	})
}

func TestFailedLookupFallsBackToTheOrigin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{AskTimeout: 250 * time.Millisecond})
		s.lookupDelay.Store(int64(time.Second))
		start := time.Now()
		if expectResponse(t, s.send(1, "GET", s.insertRows("50")[0]), "200 origin"); time.Since(start) != 252*time.Millisecond {
			t.Errorf("the request took %v, expected AskTimeout and one origin call", time.Since(start))
		}
		s.isLookupFailing.Store(true)
		counts := make(responseCounts)
		for clientIndex := range 150 {
			counts[s.send(clientIndex, "GET", "99")]++
		}
		calls, limit := s.lookupCount.Load()+s.originCount.Load(), 202+10*time.Since(start).Seconds()
		if counts["404 origin"]+counts["503 bloomgate"] != 150 || float64(calls) > limit {
			t.Errorf("got %v with %d calls, expected no 404 from the gate and at most %v calls", counts, calls, limit)
		}
	})
}

func TestNoBudgetAndNoProofMeansNo404(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{AskBudget: -1})
		expectResponse(t, s.send(1, "GET", "99"), "503 bloomgate")
	})
}

func TestOriginResponsesThatAreNoEvidenceOfARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, false, intResource, bloomgate.Config{})
		for clientIndex, status := range []string{"302", "403", "500", "-1"} {
			if counts := s.sendConcurrently(clientIndex, "GET", makeIDRange(100, 109), "Status", status); counts["429 bloomgate"] != 0 {
				t.Errorf("status %s: %v", status, counts)
			}
		}
		// Each of those permits must have been released, or the client would wait for it here.
		start, counts := time.Now(), make(responseCounts)
		for _, id := range makeIDRange(100, 199) {
			counts[s.send(3, "GET", id+"/reviews")]++
		}
		if expectCounts(t, counts, responseCounts{"200 origin": 90, "429 bloomgate": 10}); s.Stats().FoundBehind != 0 || time.Since(start) > 0 {
			t.Errorf("%+v after %v", s.Stats(), time.Since(start))
		}
	})
}

func TestOtherMethodsSpendTheShareUnlessTheySucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{Authoritative: true})
		expectCounts(t, s.sendConcurrently(1, "PUT", makeIDRange(1000, 1499)), responseCounts{"200 origin": 500})
		for clientIndex, method := range []string{"PATCH", "DELETE", "POST", "OPTIONS"} {
			expectCounts(t, s.sendConcurrently(clientIndex, method, makeIDRange(100, 249)), responseCounts{"404 origin": 100, "429 bloomgate": 50})
			expectResponse(t, s.send(clientIndex, method, "1"), "200 origin")
		}
	})
}

func TestAuditLookupsLeaveShareForCreates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{Authoritative: true})
		for _, id := range makeIDRange(1000, 1299) {
			expectResponse(t, s.send(1, "GET", id), "404 bloomgate")
			expectResponse(t, s.send(1, "PUT", id), "200 origin")
			time.Sleep(50 * time.Millisecond)
		}
	})
}

type exemptLayer struct{}

func (exemptLayer) Serve(v *middleware.Visit) {
	v.Exempt = true
	v.Next()
}

func TestExemptClientsHaveNoShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{})
		r := gin.New()
		r.Use(s.res.Handler(exemptLayer{}, s.Gate))
		r.Any("/shops/:id", s.serveOrigin)
		s.handler = r
		expectCounts(t, s.sendConcurrently(1, "GET", makeIDRange(100, 399)), responseCounts{"404 bloomgate": 300})
		expectCounts(t, s.sendConcurrently(1, "PATCH", makeIDRange(100, 399)), responseCounts{"404 origin": 300})
	})
}

func TestExistenceStaysPrivateAfterA401(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, true, intResource, bloomgate.Config{Authoritative: true})
		anonymous, guessed, accepted := []string{"Status", "401"}, []string{"Status", "401", "Authorization", "guess"}, []string{"Authorization", "valid"}
		expectResponse(t, s.send(1, "GET", "1", accepted...), "200 origin")
		expectResponse(t, s.send(1, "PUT", "1", anonymous...), "401 origin")
		expectResponse(t, s.send(1, "GET", "99", anonymous...), "404 bloomgate") // reads may still be open
		expectResponse(t, s.send(1, "GET", "1", anonymous...), "401 origin")

		for clientIndex, c := range []struct{ method, id string }{{"GET", "1"}, {"GET", "99"}, {"PATCH", "1"}, {"PATCH", "99"}} {
			counts := s.sendConcurrently(10+clientIndex, c.method, slices.Repeat([]string{c.id}, 150), guessed...)
			expectCounts(t, counts, responseCounts{"401 origin": 100, "429 bloomgate": 50})
		}
		s.sendConcurrently(1, "GET", slices.Repeat([]string{"1"}, 100), anonymous...)
		expectResponse(t, s.send(1, "GET", "1", anonymous...), "429 bloomgate")
		expectResponse(t, s.send(1, "GET", "1", accepted...), "200 origin")
		expectResponse(t, s.send(1, "GET", "99", accepted...), "404 bloomgate")

		expectResponse(t, s.send(2, "GET", "99", accepted...), "404 origin") // not yet accepted at this address
		expectResponse(t, s.send(2, "GET", "1", accepted...), "200 origin")
		expectResponse(t, s.send(2, "GET", "99", accepted...), "404 bloomgate")
		expectResponse(t, s.send(2, "GET", "1", "Status", "401", "Authorization", "valid"), "401 origin") // revoked
		expectResponse(t, s.send(2, "GET", "99", "Status", "401", "Authorization", "valid"), "401 origin")
		time.Sleep(10 * time.Minute)
		expectResponse(t, s.send(1, "GET", "99", accepted...), "404 origin") // expired

		public := newVerifyingSite(t, true, intResource, bloomgate.Config{Public: true})
		expectResponse(t, public.send(1, "GET", "1", anonymous...), "401 origin")
		expectResponse(t, public.send(1, "GET", "99", anonymous...), "404 bloomgate")
	})
}

func TestCreateWithNoIDSuspendsAuthoritativeUntilTheNextScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newVerifyingSite(t, false, intResource, bloomgate.Config{Authoritative: true})
		expectResponse(t, s.send(1, "GET", "50"), "404 bloomgate")
		s.insertRows("50")
		testenv.Send(s.handler, "POST", "/shops")
		time.Sleep(time.Minute)
		expectResponse(t, s.send(1, "GET", "50"), "200 origin")
		if stats := s.Stats(); stats.Scans != 1 || !stats.Sure || stats.Proof != "" || stats.Verification != "origin" {
			t.Errorf("%+v", stats)
		}

		begun, release := s.table.blockNextScan()
		go func() { <-begun; testenv.Send(s.handler, "POST", "/shops"); release() }()
		s.rebuildFilter()
		expectResponse(t, s.send(1, "GET", "51"), "404 origin") // that scan may lack the second row
		s.rebuildFilter()
		expectResponse(t, s.send(1, "GET", "51"), "404 bloomgate")
	})
}

func TestAuditCountsRowsThatAProofWouldHaveHidden(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, s := range map[string]*verifyingSite{
			"lookup": newVerifyingSite(t, true, intResource, bloomgate.Config{Authoritative: true}),
			"shadow": newVerifyingSite(t, false, intResource, bloomgate.Config{Authoritative: true, Shadow: true}),
		} {
			s.send(1, "GET", "99")
			if expectResponse(t, s.send(1, "GET", s.insertRows("50")[0]), "200 origin"); s.Stats().FalseAbsent != 1 {
				t.Errorf("%s: %+v", name, s.Stats())
			}
		}
	})
}

func TestLoaderVerifiesInOneBatch(t *testing.T) {
	runForEachVerification(t, func(t *testing.T, s *verifyingSite, absentResponse string) {
		loadCount := 0
		loader, err := negcache.NewLoader(t.Context(), negcache.LoaderConfig[string]{Resource: s.res, Log: s.log, Gate: s.Gate,
			LoadMany: func(_ context.Context, ids []string) (map[string]string, error) {
				loadCount++
				rows := make(map[string]string)
				for _, id := range ids {
					if s.hasRow(id) {
						rows[id] = "shop " + id
					}
				}
				return rows, nil
			}})
		requireNoError(t, err)
		defer loader.Close()
		s.insertRows(makeIDRange(11, 600)...)
		rows, err := loader.GetMany(t.Context(), makeIDRange(1, 1000))
		if len(rows) != 600 || err != nil || loadCount != 1 || s.lookupCount.Load() > 1 || s.Stats().FoundBehind != 590 {
			t.Errorf("%d rows from %d loads and %d lookups: %v", len(rows), loadCount, s.lookupCount.Load(), err)
		}
		if _, err := loader.Get(t.Context(), "700"); !errors.Is(err, negcache.ErrNotFound) {
			t.Errorf("absent ID: %v", err)
		}
		s.insertRows("700")
		if absentResponse == "404 origin" {
			time.Sleep(1500 * time.Millisecond) // the load's own result is cached for about MaxStaleness
		}
		if row, err := loader.Get(t.Context(), "700"); row != "shop 700" {
			t.Errorf("new row: %v", err)
		}
		s.isLookupFailing.Store(true)
		err = negcache.ErrNotFound
		for id := 5000; errors.Is(err, negcache.ErrNotFound) && id < 5300; id++ {
			_, err = loader.Get(t.Context(), strconv.Itoa(id))
		}
		if !errors.Is(err, negcache.ErrUnsure) {
			t.Errorf("past the budget: %v", err)
		}
	})
}

func TestLookupFunctionMustReturnRequestedIDs(t *testing.T) {
	lookup := func(context.Context, []string) ([]string, error) { return []string{"CAFE"}, nil }
	in := startVerifying(t, stringResource, bloomgate.Config{Source: bloomgate.FuncWithLookup(newFakeTable(1).scan, lookup)})
	if in.expectVerdict(pass, "cafe"); !strings.Contains(in.logOutput.String(), "not one of its ids") {
		t.Errorf("log: %s", in.logOutput)
	}
}

func TestSpanNamesTheEvidence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for expected, c := range map[string]struct {
			hasLookup bool
			cfg       bloomgate.Config
		}{
			"lookup": {hasLookup: true}, "origin": {}, "none": {cfg: bloomgate.Config{AskBudget: -1}},
			"authoritative": {cfg: bloomgate.Config{Authoritative: true}},
		} {
			recorder := tracetest.NewSpanRecorder()
			resource := middleware.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))}
			newVerifyingSite(t, c.hasLookup, resource, c.cfg).send(1, "GET", "99")
			spans, actual := recorder.Ended(), ""
			for _, attribute := range spans[len(spans)-1].Attributes() {
				if attribute.Key == "sluice.evidence" {
					actual = attribute.Value.AsString()
				}
			}
			expectResponse(t, actual, expected)
		}
	})
}

func makeAbsentID(serial int) string { return strconv.Itoa(1e9 + serial) }

func makeAddress(index int) netip.Addr {
	return netip.AddrFrom4([4]byte{198, byte(index >> 16), byte(index >> 8), byte(index)})
}

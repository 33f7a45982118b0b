package shed_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/shed"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func guarded(t testing.TB, cfg shed.Config, origin gin.HandlerFunc) (*gin.Engine, *shed.Shedder) {
	t.Helper()
	s, err := shed.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	r := gin.New()
	r.Any("/", gin.RecoveryWithWriter(io.Discard), s.Handler(), origin)
	return r, s
}

// served sends n requests at once and counts the 200s.
func served(r *gin.Engine, n int, headers ...string) int {
	codes := make([]int, n)
	var running sync.WaitGroup
	for i := range codes {
		running.Go(func() { codes[i] = testenv.Get(r, "/", headers...).Code })
	}
	running.Wait()
	return len(slices.DeleteFunc(codes, func(code int) bool { return code != http.StatusOK }))
}

func TestTheCap(t *testing.T) {
	work := func(*gin.Context) { time.Sleep(60 * time.Millisecond) }
	stream := func(c *gin.Context) { c.Writer.Flush(); time.Sleep(time.Hour) }
	download := func(c *gin.Context) { c.String(http.StatusOK, "%5000d", 0); time.Sleep(time.Hour) }
	for name, c := range map[string]struct {
		cfg    shed.Config
		origin gin.HandlerFunc
		want   int
	}{
		"no queue":      {shed.Config{MaxInFlight: 3, Queue: -1}, work, 3},
		"a full queue":  {shed.Config{MaxInFlight: 3, Queue: 2}, work, 5},
		"too long wait": {shed.Config{MaxInFlight: 3, Queue: 50}, work, 6},
		"shadow":        {shed.Config{MaxInFlight: 3, Shadow: true}, work, 20},
		"streams":       {shed.Config{MaxInFlight: 1, Queue: 50}, stream, 20},
		"downloads":     {shed.Config{MaxInFlight: 1, Queue: 50}, download, 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, s := guarded(t, c.cfg, c.origin)
			got := served(r, 20, "Accept", "text/event-stream", "Connection", "Upgrade", "Upgrade", "websocket")
			if stats := s.Stats(); got != c.want || stats.InFlight+stats.Queued != 0 {
				t.Errorf("%s: %d served, want %d; left %+v", name, got, c.want, stats)
			}
		})
	}
}

func TestSlowUploadsLeaveRoomForOthers(t *testing.T) {
	for _, length := range []int64{10, 1 << 20, -1} {
		synctest.Test(t, func(t *testing.T) {
			r, _ := guarded(t, shed.Config{MaxInFlight: 2}, func(c *gin.Context) { _, _ = io.Copy(io.Discard, c.Request.Body) })
			body, sender := io.Pipe()
			for range 5 {
				request := httptest.NewRequest(http.MethodPost, "/", body)
				request.ContentLength = length
				go r.ServeHTTP(httptest.NewRecorder(), request)
			}
			synctest.Wait()
			if served(r, 1) != 1 {
				t.Errorf("uploads of length %d took every slot", length)
			}
			_ = sender.Close()
		})
	}
}

func TestTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := true
		r, s := guarded(t, shed.Config{MaxInFlight: 1, Breaker: &shed.Breaker{MinRequests: 4}}, func(*gin.Context) {
			if failing {
				panic("origin")
			}
		})
		gone, hangUp := context.WithCancel(t.Context())
		hangUp()
		for range 10 {
			r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, http.MethodGet, "/", nil))
		}
		var got []string
		for i := range 8 {
			if i == 5 {
				failing = false
				time.Sleep(6 * time.Second)
			}
			w := testenv.Get(r, "/")
			got = append(got, fmt.Sprint(w.Code, w.Header()["Retry-After"]))
		}
		if want := "500 [],500 [],500 [],500 [],503 [5],200 [],200 [],200 []"; strings.Join(got, ",") != want || s.Stats().Breaker != "closed" {
			t.Errorf("got %q and %+v", got, s.Stats())
		}
	})
}

func TestTheAdaptiveCapFindsTheOriginsCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := make(chan struct{}, 8) // 800 requests a second
		r, s := guarded(t, shed.Config{MaxInFlight: 200, Adaptive: true}, func(*gin.Context) {
			workers <- struct{}{}
			time.Sleep(10 * time.Millisecond)
			<-workers
		})
		var running sync.WaitGroup
		done := make(chan int, 1000)
		for range cap(done) {
			running.Go(func() { done <- served(r, 16) })
			time.Sleep(10 * time.Millisecond)
		}
		limit, total := s.Stats().Limit, 0
		running.Wait()
		for range cap(done) {
			total += <-done
		}
		if limit > 40 || total < 7200 {
			t.Errorf("the cap is %d, and %d of a possible 8000 were served", limit, total)
		}
	})
}

func TestErrorsNameTheField(t *testing.T) {
	for field, cfg := range map[string]shed.Config{
		"MaxInFlight": {}, "Queue": {MaxInFlight: 1, Queue: -2}, "MaxWait": {MaxInFlight: 1, MaxWait: 100},
		"Breaker.FailureRatio": {Breaker: &shed.Breaker{FailureRatio: 50}},
	} {
		if _, err := shed.New(cfg); !strings.HasPrefix(fmt.Sprint(err), "shed: "+field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func Example() {
	shedder, err := shed.New(shed.Config{MaxInFlight: 1, Queue: -1})
	if err != nil {
		panic(err)
	}
	defer shedder.Close()

	r := gin.New()
	r.GET("/report", shedder.Handler(), func(*gin.Context) {
		// A second request arrives while this one holds the only slot.
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/report", nil))
		fmt.Println(w.Code, "Retry-After:", w.Header().Get("Retry-After"))
	})
	r.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/report", nil))
	// Output: 503 Retry-After: 1
}

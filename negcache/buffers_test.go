package negcache_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/negcache"
)

// stalledClient blocks every write until resume is closed.
type stalledClient struct {
	http.ResponseWriter
	resume <-chan struct{}
	size   int
}

func (c *stalledClient) Write(p []byte) (int, error) {
	<-c.resume
	c.size += len(p)
	runtime.KeepAlive(p)
	return len(p), nil
}

func measureHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledClientsOccupyBoundedMemory(t *testing.T) {
	const clientCount, bodySize, presentBytes = 300, 1_000_000, 8 << 20
	chunk := make([]byte, bodySize/40)
	for name, isPrefilled := range map[string]bool{"on misses": false, "on hits that are then evicted": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg := negcache.Config{Public: true, TTL: time.Hour, Limits: negcache.Limits{PresentBytes: presentBytes}}
				s := newSite(t, setup{Config: cfg}, func(c *gin.Context) {
					for range 40 {
						_, _ = c.Writer.Write(chunk)
					}
				})
				var clients sync.WaitGroup
				resume, heapBefore := make(chan struct{}), measureHeap()
				for id := range clientCount {
					path := fmt.Sprint("/shops/", id+1)
					if isPrefilled {
						s.getStatus(path)
					}
					clients.Go(func() {
						client := &stalledClient{ResponseWriter: httptest.NewRecorder(), resume: resume}
						if s.ServeHTTP(client, httptest.NewRequest(http.MethodGet, path, nil)); client.size != bodySize {
							t.Errorf("%s: received %d bytes", path, client.size)
						}
					})
					synctest.Wait()
				}
				growth := measureHeap() - heapBefore
				if t.Logf("the heap grew by %d MiB", growth>>20); growth > 5*presentBytes {
					t.Errorf("the heap grew by more than %d MiB", 5*presentBytes>>20)
				}
				close(resume)
				clients.Wait()
				s.expectLayer("/shops/999", "origin")
				s.expectLayer("/shops/999", "negcache") // the budget is free again
			})
		})
	}
}

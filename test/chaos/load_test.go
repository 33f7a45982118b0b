package chaos

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// load creates rows and reads them back at once on every instance, under a flood of absent IDs.
type load struct {
	fleet   *fleet
	cancel  context.CancelFunc
	running sync.WaitGroup
	nextID  atomic.Int64

	created, served, refused atomic.Int64

	mu        sync.Mutex
	paths     []string // of rows whose create was acknowledged
	false404s []string
}

func startLoad(f *fleet) *load {
	l := &load{fleet: f}
	l.nextID.Store(1000)
	var ctx context.Context
	ctx, l.cancel = context.WithCancel(context.Background())
	f.t.Cleanup(l.stop)
	repeat := func(pause time.Duration, step func()) {
		l.running.Go(func() {
			for ctx.Err() == nil {
				step()
				time.Sleep(pause)
			}
		})
	}
	// "gated" has a filter before its cache; "cached" has only the cache, so absent IDs reach it.
	for _, resource := range []string{"/gated/", "/cached/"} {
		for _, writer := range f.instances[:2] {
			repeat(70*time.Millisecond, func() { l.createAndRead(writer, fmt.Sprint(resource, l.nextID.Add(1))) })
		}
	}
	for _, in := range f.instances {
		repeat(5*time.Millisecond, func() { in.send(http.MethodGet, fmt.Sprint("/gated/", absentID())) })
	}
	return l
}

func (l *load) stop() {
	l.cancel()
	l.running.Wait()
}

// createAndRead does not wait for the reads, so that writes go on while a reader is frozen and
// its reads are the first thing it sees on waking.
func (l *load) createAndRead(writer *instance, path string) {
	for _, in := range l.fleet.instances {
		l.running.Go(func() { in.send(http.MethodGet, path) })
	}
	// The 404s of those reads are in flight during some creates, and cached before others.
	time.Sleep(time.Duration(10+l.nextID.Load()%2*50) * time.Millisecond)
	if status, _ := writer.send(http.MethodPut, path); status != http.StatusCreated {
		return
	}
	l.created.Add(1)
	l.mu.Lock()
	l.paths = append(l.paths, path)
	l.mu.Unlock()
	for i := range l.fleet.instances {
		l.running.Go(func() {
			l.read(i, path)
			time.Sleep(60 * time.Millisecond) // by now a stale load has ended
			l.read(i, path)
		})
	}
}

func (l *load) read(instance int, path string) {
	switch status, layer := l.fleet.instances[instance].send(http.MethodGet, path); status {
	case http.StatusOK:
		l.served.Add(1)
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		l.refused.Add(1)
	case http.StatusNotFound:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.false404s = append(l.false404s, fmt.Sprintf("%s on instance %d, by %s", path, instance, layer))
	}
}

func (l *load) readAll() {
	for i := range l.fleet.instances {
		for _, path := range l.paths {
			l.read(i, path)
		}
	}
}

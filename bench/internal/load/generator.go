// Package load sends a workload to a server on loopback and checks every answer. Each connection
// has one request in flight, and sends the next as soon as that is answered.
package load

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/bench/internal/workload"
)

// Result is what one run saw.
type Result struct {
	workload.Tally
	Took, P99 time.Duration
	// Bytes counts the responses, headers included.
	Bytes int
}

// Generator holds open connections to one server.
type Generator struct{ workers []*worker }

// Connect opens the connections, and shares them between one thread for each stream.
func Connect(addr netip.AddrPort, connections int, streams []*workload.Stream, leeway workload.Leeway) (*Generator, error) {
	g := new(Generator)
	for _, stream := range streams {
		epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		if err != nil {
			g.Close()
			return nil, err
		}
		g.workers = append(g.workers, &worker{
			stream: stream, leeway: leeway, epoll: epoll,
			in: make([]byte, 128<<10), bodySize: len(stream.Row("").JSON()),
		})
	}
	for i := range connections {
		w := g.workers[i%len(g.workers)]
		fd, err := dial(addr)
		if err == nil {
			w.conns = append(w.conns, conn{fd: fd})
			err = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(len(w.conns) - 1)})
		}
		if err != nil {
			g.Close()
			return nil, err
		}
	}
	return g, nil
}

// Run sends requests for d and waits for the last answers. After an error, only Close is of use.
func (g *Generator) Run(ctx context.Context, d time.Duration) (Result, error) {
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for _, w := range g.workers {
		group.Go(func() error { return w.run(ctx, d) })
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	result := Result{Took: time.Since(start)}
	var latencies []time.Duration
	for _, w := range g.workers {
		result.Add(w.result.Tally)
		result.Bytes += w.result.Bytes
		latencies = append(latencies, w.latencies...)
	}
	slices.Sort(latencies)
	result.P99 = latencies[len(latencies)*99/100]
	return result, nil
}

// Close closes the connections.
func (g *Generator) Close() {
	for _, w := range g.workers {
		for _, c := range w.conns {
			_ = unix.Close(c.fd)
		}
		_ = unix.Close(w.epoll)
	}
}

package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/bench/internal/shop"
	"github.com/sluice/sluice/bench/internal/workload"
)

// patience is how long the last requests of a run may take.
const patience = 15 * time.Second

// worker is one thread's event loop.
type worker struct {
	stream   *workload.Stream
	leeway   workload.Leeway
	epoll    int
	conns    []conn
	in, out  []byte
	bodySize int // without the ID

	result    Result
	latencies []time.Duration
}

type conn struct {
	fd      int
	request workload.Request
	sent    time.Duration
	partial []byte
}

func (w *worker) run(ctx context.Context, d time.Duration) error {
	w.result, w.latencies = Result{}, w.latencies[:0]
	start := time.Now()
	for i := range w.conns {
		if err := w.send(&w.conns[i], time.Since(start)); err != nil {
			return err
		}
	}
	events := make([]unix.EpollEvent, 256)
	for waiting := len(w.conns); waiting > 0; {
		ready, err := wait(w.epoll, events)
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		if len(ready) == 0 && time.Since(start) > d+patience {
			return fmt.Errorf("%d requests had no answer after %v", waiting, patience)
		}
		for _, event := range ready {
			c := &w.conns[event.Fd]
			if err := w.receive(c); errors.Is(err, errPartial) {
				continue
			} else if err != nil {
				return err
			}
			now := time.Since(start)
			w.latencies = append(w.latencies, now-c.sent)
			if now >= d {
				waiting--
			} else if err := w.send(c, now); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *worker) send(c *conn, now time.Duration) error {
	c.request, c.sent = w.stream.Next(), now
	w.out = w.stream.AppendHTTP(w.out[:0], c.request)
	if n, errno := transfer(unix.SYS_SENDTO, c.fd, w.out); n != len(w.out) {
		return fmt.Errorf("sending a request: %w", errno)
	}
	return nil
}

func (w *worker) receive(c *conn) error {
	n, errno := transfer(unix.SYS_RECVFROM, c.fd, w.in)
	switch {
	case errno == unix.EAGAIN:
		return errPartial
	case errno != 0:
		return fmt.Errorf("reading a response: %w", errno)
	case n == 0:
		return errors.New("the server closed a connection")
	}
	data := w.in[:n]
	if len(c.partial) > 0 {
		c.partial = append(c.partial, data...)
		data = c.partial
	}
	r, err := parse(data)
	if err != nil {
		if len(c.partial) == 0 {
			c.partial = append(c.partial, data...)
		}
		return err
	}
	c.partial = c.partial[:0]
	w.result.Bytes += len(data)
	w.judge(c.request, r)
	return nil
}

func (w *worker) judge(request workload.Request, r response) {
	wasRight := w.result.Wrong == 0
	w.result.Count(&w.stream.Workload, w.leeway, request, r.status)
	if wasRight && w.result.Wrong > 0 {
		w.result.FirstWrong += fmt.Sprintf(" (%.200q)", r.start)
	}
	if r.status != http.StatusOK || w.leeway.Constant {
		return
	}
	w.out = w.stream.AppendID(append(w.out[:0], shop.BodyStart...), request.Shop)
	if !bytes.HasPrefix(r.start, w.out) || r.size != w.bodySize+len(w.out)-len(shop.BodyStart) {
		w.result.Fault(func() string {
			return fmt.Sprintf("%d bytes starting %.50q for shop %d", r.size, r.start, request.Shop)
		})
	}
}

// Package accesslog writes one JSON object a line for each request.
package accesslog

import (
	"bufio"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/proxy"
	"github.com/sluice/sluice/middleware"
)

const (
	backlog = 16_384
	maxText = 4096 // of a path or user, which bounds the backlog's memory
)

type entry struct {
	Time     time.Time `json:"-"`
	Stamp    string    `json:"time"`
	Client   string    `json:"client"`
	User     string    `json:"user,omitempty"`
	Method   string    `json:"method"`
	Path     string    `json:"path"`
	Status   int       `json:"status"`
	Bytes    int       `json:"bytes"`
	Duration float64   `json:"duration_ms"`
	Resource string    `json:"resource"`
	Layer    string    `json:"layer"`
	Reason   string    `json:"reason"`
	Shadow   string    `json:"shadow,omitempty"`
}

// Log writes on a goroutine of its own. When the disk or pipe falls 16,384 lines behind, it drops
// lines and says how many, so that it never holds up a request.
type Log struct {
	out     io.Writer
	file    *os.File // nil for a standard stream
	query   Parameters
	logger  *slog.Logger
	entries chan entry
	dropped atomic.Int64
	closing chan struct{}
	closed  chan struct{}
}

// Open appends to the file at path, or writes to "stdout" or "stderr".
func Open(path string, query Parameters, logger *slog.Logger) (*Log, error) {
	l := &Log{query: query, logger: logger, entries: make(chan entry, backlog), closing: make(chan struct{}), closed: make(chan struct{})}
	switch path {
	case "stdout":
		l.out = os.Stdout
	case "stderr":
		l.out = os.Stderr
	default:
		var err error
		if l.file, err = os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640); err != nil {
			return nil, err
		}
		l.out = l.file
	}
	go l.write()
	return l, nil
}

// Record logs the request of v, which has ended.
func (l *Log) Record(v *middleware.Visit) {
	request := v.Request()
	e := entry{
		Time: v.Now(), Client: "unix", User: cut(v.User()), Method: strings.Clone(cut(request.Method)), Path: cut(proxy.FormatTarget(request.URL)),
		Status: v.Status(), Bytes: max(v.Response().Size(), 0), Duration: float64(time.Since(v.Now()).Microseconds()) / 1000,
		Resource: v.EndedIn().Name(), Layer: v.Outcome().Layer(), Reason: v.Outcome().Reason(),
	}
	if addr := v.Addr(); addr.IsValid() {
		e.Client = addr.String()
	}
	if outcome, ok := v.Shadowed(); ok {
		e.Shadow = outcome.String()
	}
	select {
	case l.entries <- e:
	default:
		l.dropped.Add(1)
	}
}

// cut copies a long text's start, so that the rest can be freed.
func cut(text string) string {
	if len(text) <= maxText {
		return text
	}
	return text[:maxText-3] + "..."
}

func (l *Log) write() {
	defer close(l.closed)
	buffer := bufio.NewWriterSize(l.out, 64<<10)
	encoder := json.NewEncoder(lines{buffer})
	encoder.SetEscapeHTML(false)
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	var warned time.Time
	flush := func(last bool) {
		err := buffer.Flush()
		buffer.Reset(l.out) // an error would otherwise outlast its cause
		if (err != nil || l.dropped.Load() > 0) && (last || time.Since(warned) > 10*time.Second) {
			warned = time.Now()
			l.logger.Warn("sluice: lines of the access log were lost", "dropped", l.dropped.Swap(0), "error", err)
		}
	}
	encode := func(e entry) {
		e.Stamp, e.Path = e.Time.UTC().Format("2006-01-02T15:04:05.000000000Z"), l.query.hide(e.Path)
		_ = encoder.Encode(&e) // flush reports the writer's error
	}
	for {
		select {
		case e := <-l.entries:
			encode(e)
		case <-tick.C:
			flush(false)
		case <-l.closing:
			for range len(l.entries) {
				encode(<-l.entries)
			}
			flush(true)
			return
		}
	}
}

// lines never splits a line between writes: during a reload two logs append to one file.
type lines struct{ *bufio.Writer }

func (w lines) Write(line []byte) (int, error) {
	if len(line) > w.Available() {
		_ = w.Flush()
	}
	return w.Writer.Write(line)
}

// Close writes what is waiting.
func (l *Log) Close() {
	close(l.closing)
	<-l.closed
	if l.file != nil {
		_ = l.file.Close()
	}
}

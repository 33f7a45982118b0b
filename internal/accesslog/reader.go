package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// A line is held back until the logs have moved on by windowTime, or the window is full.
const (
	windowTime  = int64(5 * time.Minute)
	windowLines = 100_000
	windowBytes = 64 << 20

	// This many lines in a row from long ago mean that an older log was appended to a newer one.
	lateToRestart = 4
	maxFiles      = 1000
)

// Stats says how reading went.
type Stats struct {
	// Lines counts all but blank lines, comments and headers.
	Lines int64 `json:"lines"`
	// NoRequest counts connections that sent nothing, or something other than HTTP.
	NoRequest       int64    `json:"no_request"`
	Unreadable      int64    `json:"unreadable"`
	FirstUnreadable *BadLine `json:"first_unreadable,omitempty"`
	// NoTimeZone counts requests whose time has no zone and was read as UTC by default.
	NoTimeZone int64 `json:"no_time_zone"`
	// NoClient counts requests with no client address.
	NoClient int64 `json:"no_client"`
	// Late counts lines further out of order than the window. They take the latest time so far.
	Late int64 `json:"late"`
	// Restarts counts the times that a file went back to an earlier time and stayed there. What
	// follows is moved forward as a whole, so that its gaps are kept.
	Restarts int64 `json:"restarts"`
}

// BadLine is a line that could not be read.
type BadLine struct {
	File string `json:"file"`
	Line int64  `json:"line"`
	// Text is the start of the line, and may hold any bytes.
	Text  string `json:"text"`
	Cause string `json:"cause"`
}

func (b *BadLine) String() string {
	return fmt.Sprintf("%s, line %d (%s): %q", b.File, b.Line, b.Cause, b.Text)
}

// Reader merges logs by time. It holds at most 100,000 lines or 64 MiB of text.
type Reader struct {
	files   []*file // those not yet finished, the one furthest behind first
	closers []io.Closer
	opened  []os.FileInfo // of the regular files
	size    int64
	read    atomic.Int64

	window          window
	spare           *held
	newest, emitted int64
	stats           Stats
	err             error
}

// Open opens the logs at paths, in any order. "-", or no path at all, means stdin.
func Open(paths []string, stdin io.Reader, format Format) (*Reader, error) {
	compiled, err := format.compile()
	if err != nil {
		return nil, err
	}
	if len(paths) > maxFiles {
		return nil, fmt.Errorf("%d logs: give at most %d, or join them in time order on standard input", len(paths), maxFiles)
	}
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	r := new(Reader)
	for i, path := range paths {
		err := fmt.Errorf("%s is named twice, which would double its traffic", path)
		if !slices.Contains(paths[:i], path) {
			err = r.open(path, stdin, compiled)
		}
		if err != nil {
			r.Close()
			return nil, err
		}
	}
	return r, nil
}

func (r *Reader) open(path string, raw io.Reader, format *compiledFormat) error {
	name, size := "standard input", int64(-1)
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return err
		}
		r.closers = append(r.closers, opened)
		if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() {
			// A rotated log is often linked under a fixed name, and a wildcard finds both.
			if i := slices.IndexFunc(r.opened, func(other os.FileInfo) bool { return os.SameFile(info, other) }); i >= 0 {
				return fmt.Errorf("%s is the same file as %s, which would double its traffic", path, r.opened[i].Name())
			}
			size, r.opened = info.Size(), append(r.opened, info)
		}
		name, raw = path, opened
	}
	if size < 0 || r.size < 0 {
		r.size = -1
	} else {
		r.size += size
	}
	f, err := newFile(name, countingReader{raw, &r.read}, format)
	r.files = append(r.files, f)
	return err
}

// Next returns the next request, which is valid until the next call. It returns nil at the end,
// or when reading has failed: see Err.
func (r *Reader) Next() *Entry {
	for r.err == nil && len(r.files) > 0 && !r.firstIsDue() {
		r.fill()
	}
	if r.err != nil || r.window.len() == 0 {
		return nil
	}
	h := r.window.pop()
	r.spare, r.emitted, h.Time = h, h.at, time.Unix(0, h.at)
	return &h.Entry
}

func (r *Reader) firstIsDue() bool {
	first := r.window.first()
	return first != nil && (first.at <= r.files[0].reached-windowTime || r.window.len() >= windowLines || r.window.bytes >= windowBytes)
}

// fill reads one line of the file that is furthest behind.
func (r *Reader) fill() {
	f, h := r.files[0], r.spare
	if r.spare = nil; h == nil {
		h = new(held)
	}
	var err error
	if h.size, err = f.next(&h.Entry, &r.stats); err != nil {
		if r.files = r.files[1:]; !errors.Is(err, io.EOF) {
			r.err = err
		}
		return
	}
	h.at, h.seq = r.assignTime(f, h.Logged.UnixNano()+f.shift), r.stats.Lines
	r.window.push(h)
	f.reached, f.last = min(f.last, h.at), h.at
	r.newest = max(r.newest, f.reached)
	behind, _ := slices.BinarySearchFunc(r.files[1:], f.reached, func(other *file, at int64) int { return cmp.Compare(other.reached, at) })
	copy(r.files, r.files[1:1+behind])
	r.files[behind] = f
}

// assignTime returns the time at which a line of f is emitted.
func (r *Reader) assignTime(f *file, at int64) int64 {
	if f.lateRun++; at >= r.emitted-windowTime {
		f.lateRun = 0
	}
	switch {
	case at >= r.emitted:
		return at
	case f.lateRun < lateToRestart:
		r.stats.Late++
		return r.emitted
	}
	r.stats.Restarts++
	restart := max(r.newest, r.emitted) + windowTime
	f.shift, f.lateRun = f.shift+restart-at, 0
	return restart
}

// Err returns what cut the reading short, such as a damaged gzip file.
func (r *Reader) Err() error { return r.err }

// Stats returns the counts so far.
func (r *Reader) Stats() Stats { return r.stats }

// Progress returns the bytes read and their total, which is -1 for a pipe. Any goroutine may call it.
func (r *Reader) Progress() (read, total int64) { return r.read.Load(), r.size }

// Close closes the files.
func (r *Reader) Close() {
	for _, c := range r.closers {
		_ = c.Close() // they were only read
	}
}

// Package recorder buffers a response so that layers can read it, or act, before the client
// receives it. All layers of one request share one Recorder, and so one copy of the body.
package recorder

import (
	"io"
	"net/http"
)

// Sink is where an adapter sends a response. Unlike in net/http, WriteHeader only records the
// status: it can change until the first Write, WriteHeaderNow or Flush.
type Sink interface {
	http.ResponseWriter
	http.Flusher
	// WriteHeaderNow sends the status and the header, unless they have been sent.
	WriteHeaderNow()
	// Status returns the recorded status, 200 by default.
	Status() int
	// Written reports whether the header has been sent.
	Written() bool
	// Size returns the number of body bytes written, or -1 before the header is sent.
	Size() int
}

// Recorder is a Sink that buffers the body while any Hold is active. With no Hold, every call goes
// straight to the underlying Sink. The header and the status are never copied.
type Recorder struct {
	Sink

	innermost  *Hold
	body       []byte
	buffer     *buffer // the pooled buffer from which body grew
	written    bool    // the response has begun, so its status is fixed
	sent       bool    // the buffered part went to Sink, and later writes follow it at once
	incomplete bool    // body lacks something that was written

	budget       *Budget // nil until body is charged
	chargedBytes int64
}

// HasHolds reports whether writes must go through r to be seen by a layer.
func (r *Recorder) HasHolds() bool { return r.innermost != nil }

// Write buffers or sends p.
func (r *Recorder) Write(p []byte) (int, error) {
	if r.record(p) {
		return len(p), nil
	}
	return r.noteResult(r.Sink.Write(p))
}

// WriteString buffers or sends s.
func (r *Recorder) WriteString(s string) (int, error) {
	if r.record(s) {
		return len(s), nil
	}
	return r.noteResult(io.WriteString(r.Sink, s))
}

// record appends data to the body if a Hold needs it. It returns false if data must be sent now.
func (r *Recorder) record[T string | []byte](data T) (isBuffered bool) {
	if !r.HasHolds() {
		return false
	}
	size := len(r.body) + len(data)
	if !r.sent {
		r.releaseHolds(Overflow, size)
	}
	r.written = true
	if r.sent && !r.isRecordingAfterSend(size) {
		r.dropBody()
		return false
	}
	if r.buffer == nil {
		r.buffer = acquireBuffer(len(data))
		r.body = r.buffer.bytes
	}
	r.body = append(r.body, data...)
	return !r.sent
}

func (r *Recorder) isRecordingAfterSend(size int) bool {
	for hold := r.innermost; hold != nil && !r.incomplete; hold = hold.outer {
		if hold.keepRecording.Load() && r.reserveRoom(hold, size) {
			return true
		}
	}
	return false
}

func (r *Recorder) noteResult(n int, err error) (int, error) {
	r.incomplete = r.incomplete || err != nil
	return n, err
}

// releaseHolds releases holds from the innermost outward, and sends the response if none remains.
// It stops at a hold that has room for size bytes, or that refuses a Flush.
func (r *Recorder) releaseHolds(cause Cause, size int) {
	for hold := r.innermost; hold != nil; hold = hold.outer {
		if hold.released {
			continue
		}
		if cause == Overflow && r.reserveRoom(hold, size) || !hold.listener.BeforeEarlySend(cause) && cause == Flush {
			return
		}
		hold.released = true
	}
	if r.sent {
		return
	}
	r.sent = true
	if len(r.body) > 0 {
		_, _ = r.Sink.Write(r.body) // a client that disconnected shows at the next write, if any
	} else if r.written {
		r.Sink.WriteHeaderNow()
	}
}

func (r *Recorder) dropBody() {
	if r.buffer != nil {
		r.buffer.release(r.body)
	}
	if r.budget != nil {
		r.budget.Release(r.chargedBytes)
	}
	r.body, r.buffer, r.incomplete, r.chargedBytes = nil, nil, true, 0
}

// WriteHeader records the status, unless the response has begun.
func (r *Recorder) WriteHeader(status int) {
	if !r.written {
		r.Sink.WriteHeader(status)
	}
}

// WriteHeaderNow fixes the status, and sends the header unless a Hold is active.
func (r *Recorder) WriteHeaderNow() {
	if r.written = r.HasHolds(); !r.written || r.sent {
		r.Sink.WriteHeaderNow()
	}
}

// Flush sends the response so far, unless a Hold's listener refuses.
func (r *Recorder) Flush() {
	if r.HasHolds() {
		r.written = true
		if r.releaseHolds(Flush, 0); !r.sent {
			return
		}
	}
	r.Sink.Flush()
}

// PrepareHijack releases every Hold. An adapter calls it before it hands over the connection.
func (r *Recorder) PrepareHijack() {
	if r.HasHolds() {
		r.releaseHolds(Hijack, 0)
		r.dropBody()
	}
}

// Written reports whether the response has begun, even if it is still buffered.
func (r *Recorder) Written() bool { return r.written || r.Sink.Written() }

// Size returns the length of the body so far, or -1 before the response has begun.
func (r *Recorder) Size() int {
	if r.written && !r.sent {
		return len(r.body)
	}
	return r.Sink.Size()
}

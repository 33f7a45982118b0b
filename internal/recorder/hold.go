package recorder

import "sync/atomic"

// Cause is the reason why a response must be sent before its handler has returned.
type Cause uint8

// The causes.
const (
	Flush    Cause = iota // the handler flushed
	Overflow              // the body exceeds the Hold's limit or Budget
	Hijack                // the handler takes over the connection
)

// Listener is the layer that owns a Hold.
type Listener interface {
	// BeforeEarlySend is called when the Hold is about to be released ahead of Finish. It may return
	// false to ignore a Flush, and is then called again; for other causes its result is not used.
	BeforeEarlySend(Cause) (allow bool)
}

// Hold is one layer's claim on the response. Holds nest as the layers do. The zero Hold is ready
// for Start, so that a layer can embed it in its own per-request state.
type Hold struct {
	// Budget, if not nil, is charged for the body until the client has received it.
	Budget *Budget

	recorder      *Recorder // nil unless the Hold is active
	outer         *Hold
	listener      Listener
	limit         int
	released      bool
	keepRecording atomic.Bool
}

// Start keeps r's response from the client, up to limit body bytes. The caller must call Finish or
// Discard, and should defer Discard: after a panic, the app's recovery can then send its own response.
func (h *Hold) Start(r *Recorder, limit int, listener Listener) {
	h.recorder, h.outer, h.limit, h.listener = r, r.innermost, limit, listener
	r.innermost = h
}

// IsHeld reports whether the whole response is still buffered for h. That is not so after an early
// send, nor if the response bypassed the Recorder, as it does after gin's HandleContext.
func (h *Hold) IsHeld() bool { return h.recorder != nil && !h.released && !h.recorder.Sink.Written() }

// KeepRecording sets whether the body is still recorded after a Flush has sent it. By default a
// stream occupies no memory. It may be called from any goroutine.
func (h *Hold) KeepRecording(keep bool) { h.keepRecording.Store(keep) }

// Body returns the recorded body, which is valid until Finish or Discard. isComplete is false if
// part of it was not recorded, a write failed or the connection was hijacked.
func (h *Hold) Body() (body []byte, isComplete bool) {
	r := h.recorder
	bypassed := !r.sent && r.Sink.Written()
	return r.body, !r.incomplete && !bypassed && len(r.body) <= h.limit
}

// Finish ends the hold, and passes the response to the next Hold outward or to the client.
func (h *Hold) Finish() {
	if r := h.detach(); r != nil {
		r.releaseHolds(Overflow, len(r.body))
		r.resetIfIdle()
	}
}

// Discard ends the hold and drops what has not been sent, so that another response can be written.
// After Finish it does nothing.
func (h *Hold) Discard() {
	if r := h.detach(); r != nil {
		if !r.sent {
			r.body, r.written = r.body[:0], false
		}
		r.resetIfIdle()
	}
}

func (h *Hold) detach() *Recorder {
	r := h.recorder
	if r != nil {
		r.innermost, h.recorder = h.outer, nil
	}
	return r
}

func (r *Recorder) resetIfIdle() {
	if !r.HasHolds() {
		r.dropBody()
		*r = Recorder{Sink: r.Sink}
	}
}

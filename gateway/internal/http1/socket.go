package http1

import (
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// ErrInterrupted is the result of a read after Socket.Interrupt.
var ErrInterrupted = errors.New("read interrupted")

// NoDeadline is a deadline that never passes. Unlike the zero time, it is later than any other.
var NoDeadline = time.Now().AddDate(100, 0, 0)

// Socket reads a connection under a deadline that is cheap to extend. SetReadDeadline updates a
// runtime timer, so Socket leaves an earlier deadline armed, and rearms only when that one expires.
// A busy connection then updates its timer once per timeout, and not once per request.
type Socket struct {
	// Conn is set by Attach.
	Conn net.Conn
	// Deadline applies to the next Read. Only the goroutine that reads may set it.
	Deadline time.Time

	stream        io.ReadWriter // reads and writes Conn
	armedDeadline time.Time     // zero if the connection's deadline is unknown or has passed
	isInterrupted atomic.Bool
}

// Attach makes s use conn. It must be called once, before any other method.
func (s *Socket) Attach(conn net.Conn) { s.Conn, s.stream = conn, selectIO(conn) }

// Write implements io.Writer. Unlike Conn.Write, it is not safe for concurrent use.
func (s *Socket) Write(p []byte) (int, error) { return s.stream.Write(p) }

// ArmDeadline ensures that a wait on Conn ends no later than Deadline.
func (s *Socket) ArmDeadline() {
	if s.armedDeadline.IsZero() || s.Deadline.Before(s.armedDeadline) {
		s.armedDeadline = s.Deadline
		_ = s.Conn.SetReadDeadline(s.Deadline) // on a closed connection, Read reports the error
	}
}

// Read implements io.Reader.
func (s *Socket) Read(p []byte) (int, error) {
	for {
		// The flag is read after arming, which may have overwritten the deadline that Interrupt set.
		if s.ArmDeadline(); s.isInterrupted.Load() {
			return 0, ErrInterrupted
		}
		n, err := s.stream.Read(p)
		if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if s.armedDeadline = (time.Time{}); n > 0 {
			return n, nil
		}
		if !time.Now().Before(s.Deadline) {
			return 0, err
		}
	}
}

// Interrupt makes a Read on another goroutine, and every Read until Resume, return ErrInterrupted.
func (s *Socket) Interrupt() {
	s.isInterrupted.Store(true)
	_ = s.Conn.SetReadDeadline(time.Unix(1, 0)) // on a closed connection, Read has already returned
}

// Resume undoes Interrupt, if it was called. No Read may be in progress.
func (s *Socket) Resume() {
	if s.isInterrupted.Load() {
		s.isInterrupted.Store(false)
		s.armedDeadline = time.Time{}
	}
}

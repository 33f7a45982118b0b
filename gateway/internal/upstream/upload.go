package upstream

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
)

const (
	uploadBufferSize = 32 << 10
	// A complete response can overtake the goroutine that has just written the end of the body.
	uploadCompletionTimeout = 50 * time.Millisecond
)

var (
	uploadBuffers = sync.Pool{New: func() any { return new([2][uploadBufferSize]byte) }}

	errBodyDeclined   = errors.New("the server responded without requesting the body")
	errLengthMismatch = errors.New("the request's body does not match its Content-Length")
)

// upload sends a request's body while the request's goroutine reads the response. A server may
// respond before it has read the body, or stream both at once.
type upload struct {
	conn   net.Conn
	stream http1.BodyStream
	length int64 // or http1.Chunked
	// shouldContinue is nil unless the request has "Expect: 100-continue".
	shouldContinue chan bool
	waitStart      atomic.Pointer[time.Time] // nil while the upload waits for the client
	result         chan error
}

func startUpload(conn net.Conn, request *Request) *upload {
	u := &upload{conn: conn, stream: request.Stream, length: request.ContentLength, result: make(chan error, 1)}
	if request.Fields.Get("Expect") != "" {
		u.shouldContinue = make(chan bool, 1)
	}
	go func() { u.result <- u.sendBody() }()
	return u
}

func (u *upload) sendBody() error {
	if u.shouldContinue != nil {
		select {
		case shouldContinue := <-u.shouldContinue:
			if !shouldContinue {
				return errBodyDeclined
			}
		case <-time.After(continueTimeout):
		}
	}
	buffers, _ := uploadBuffers.Get().(*[2][uploadBufferSize]byte)
	defer uploadBuffers.Put(buffers)
	isChunked, readSize := u.length == http1.Chunked, int64(0)
	for isLast := false; !isLast; {
		u.waitStart.Store(nil)
		n, err := u.stream.Read(buffers[0][:uploadBufferSize-32]) // room for a chunk's framing
		isLast, readSize = errors.Is(err, io.EOF), readSize+int64(n)
		if !isChunked && (readSize > u.length || isLast && readSize < u.length) {
			isLast, err = false, errLengthMismatch
		}
		if err != nil && !isLast {
			_ = u.conn.Close() // the server must not take the part for the whole
			return err
		}
		output := buffers[0][:n]
		if isChunked && n > 0 {
			output = append(append(http1.AppendChunkSize(buffers[1][:0], n), output...), "\r\n"...)
		}
		if isChunked && isLast {
			output = http1.AppendLastChunk(output, u.stream.GetTrailer())
		}
		u.waitStart.Store(new(time.Now()))
		if _, err := u.conn.Write(output); err != nil {
			return err
		}
	}
	return nil
}

// resolveExpectation tells an upload that awaits "100 Continue" whether to start. The first call decides.
func (u *upload) resolveExpectation(shouldContinue bool) {
	select {
	case u.shouldContinue <- shouldContinue:
	default:
	}
}

// getWaitStart returns the time since which only the server has held up the request.
func (u *upload) getWaitStart() time.Time {
	if start := u.waitStart.Load(); start != nil {
		return *start
	}
	return time.Now()
}

// waitForCompletion reports whether the whole body has been sent.
func (u *upload) waitForCompletion() bool {
	select {
	case err := <-u.result:
		return err == nil
	case <-time.After(uploadCompletionTimeout):
		return false
	}
}

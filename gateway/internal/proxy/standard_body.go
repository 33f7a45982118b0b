package proxy

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
)

// How long the rest of a body is awaited once the upstream has responded without it.
const lingerTimeout = 500 * time.Millisecond

// standardBody implements http1.BodyStream on net/http's server. It bounds the client's pauses, and
// records a failure, which is then the client's and not the origin's.
type standardBody struct {
	body          io.ReadCloser
	serverRequest *http.Request // the original, whose Trailer the server fills in
	stallTimeout  time.Duration

	mu      sync.Mutex
	control *http.ResponseController // nil after close
	err     error
}

func newStandardBody(w http.ResponseWriter, body io.ReadCloser, serverRequest *http.Request, stallTimeout time.Duration) *standardBody {
	b := &standardBody{body: body, serverRequest: serverRequest, stallTimeout: stallTimeout, control: http.NewResponseController(w)}
	_ = b.control.EnableFullDuplex() // or the response's first byte would discard the rest of the body
	return b
}

func (b *standardBody) Read(p []byte) (int, error) {
	if err := b.updateState(nil, time.Now().Add(b.stallTimeout)); err != nil {
		return 0, err
	}
	n, err := b.body.Read(p)
	_ = b.updateState(err, time.Time{})
	return n, err
}

// updateState records the result of a read, and sets the deadline for what follows.
func (b *standardBody) updateState(readErr error, deadline time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.control == nil:
		return http.ErrBodyReadAfterClose
	case b.err == nil:
		b.err = readErr
		_ = b.control.SetReadDeadline(deadline)
	}
	return b.err
}

func (b *standardBody) GetTrailer() http1.Fields { return http1.ConvertHeader(b.serverRequest.Trailer) }

func (b *standardBody) GetError() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if errors.Is(b.err, io.EOF) {
		return nil
	}
	return b.err
}

func (b *standardBody) isComplete() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Is(b.err, io.EOF)
}

// close closes an unread body under a deadline; net/http would wait for it without one.
func (b *standardBody) close() {
	b.mu.Lock()
	control, isComplete := b.control, errors.Is(b.err, io.EOF)
	b.control = nil
	b.mu.Unlock()
	if !isComplete {
		_ = control.SetReadDeadline(time.Now().Add(lingerTimeout))
		_ = b.body.Close()
	}
}

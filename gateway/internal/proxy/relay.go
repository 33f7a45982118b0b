package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/internal/headerval"
	"github.com/sluice/sluice/middleware"
)

const copyBufferSize = 32 << 10

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

// relayResponse returns an error only if it has written nothing.
func (x *exchange) relayResponse(response *upstream.Response) (err error) {
	var consumed []byte
	if absent := x.proxy.Absent; absent != nil && x.visit.Scope() >= middleware.Item {
		var isAbsent bool
		if isAbsent, consumed, err = absent.matches(response, x.outgoing.Method); err != nil {
			return err
		}
		if isAbsent {
			x.visit.MarkAbsent()
		}
	}
	w := x.visit.Response()
	x.copyResponseFields(response)
	w.WriteHeader(response.Status)
	w.WriteHeaderNow()
	if strings.HasPrefix(response.Fields.Get("Content-Type"), "text/event-stream") {
		response.Body.DisableTimeout()
		response.Body.FlushBeforeWait(w)
	} else if response.ContentLength < 0 {
		response.Body.FlushBeforeWait(w)
	}

	switch readErr, writeErr := copyBody(w, consumed, response.Body); {
	case writeErr != nil, readErr != nil && (x.getUploadError() != nil || x.outgoing.IsRead() && x.hasClientDisconnected()):
		x.abandonResponse()
	case readErr != nil:
		x.proxy.logFailure(fmt.Errorf("upstream response body truncated or timed out: %w", readErr))
		panic(http.ErrAbortHandler)
	case len(response.Body.GetTrailer()) > 0:
		w.Flush()
		x.client.SetTrailer(response.Body.GetTrailer().Filter(httpguts.ValidTrailerHeader))
	}
	return nil
}

// copyBody writes consumed and then the rest of body to w.
func copyBody(w io.Writer, consumed []byte, body io.Reader) (readErr, writeErr error) {
	buffer, _ := copyBuffers.Get().(*[copyBufferSize]byte)
	defer copyBuffers.Put(buffer)
	for data := consumed; ; {
		if len(data) > 0 {
			if _, writeErr = w.Write(data); writeErr != nil {
				return nil, writeErr
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil, nil
		} else if readErr != nil {
			return readErr, nil
		}
		var n int
		n, readErr = body.Read(buffer[:])
		data = buffer[:n]
	}
}

// relayTunnel completes an upgrade, and copies both ways until the connections end. It returns an
// error only if it has written nothing.
func (x *exchange) relayTunnel(response *upstream.Response) error {
	protocol, tunnel := response.Fields.Get("Upgrade"), response.Tunnel
	if tunnel == nil || !headerval.Has(x.outgoing.Fields.Values("Upgrade"), protocol) {
		return fmt.Errorf("status 101 with Upgrade %q, which the request did not offer", protocol)
	}
	w := x.visit.Response()
	w.WriteHeader(http.StatusSwitchingProtocols)
	conn, input, err := x.client.Hijack()
	if err != nil {
		return err
	}
	closeBoth := func() { _, _ = conn.Close(), tunnel.Close() }
	defer closeBoth()
	defer context.AfterFunc(x.visit.Request().Context(), closeBoth)()

	x.copyResponseFields(response)
	fields := append(http1.ConvertHeader(w.Header()), "Connection", "Upgrade", "Upgrade", protocol)
	if _, err := conn.Write(http1.AppendResponseHead(nil, http.StatusSwitchingProtocols, fields)); err != nil {
		return nil //nolint:nilerr // the client has disconnected
	}
	// Hiding WriteTo and ReadFrom keeps io.Copy from bypassing a wrapper's Read or Write.
	copyHalf := func(to io.Writer, from io.Reader) {
		if _, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}); err != nil || http1.CloseWrite(to) != nil {
			closeBoth()
		}
	}
	var copying sync.WaitGroup
	copying.Go(func() { copyHalf(tunnel, input) })
	copyHalf(conn, tunnel)
	copying.Wait()
	return nil
}

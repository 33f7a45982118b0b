package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/internal/headerval"
)

// standardTransport reaches a server through net/http, for TLS and HTTP/2.
type standardTransport struct {
	transport    *http.Transport
	scheme, host string
	timeout      time.Duration
}

func newStandardTransport(s *server, dial func(context.Context) (net.Conn, error), cfg Config) (*standardTransport, error) {
	t := &standardTransport{scheme: "http", host: s.host, timeout: cfg.Timeout, transport: &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSHandshakeTimeout:    cfg.ConnectTimeout,
		ResponseHeaderTimeout:  cfg.Timeout,
		ExpectContinueTimeout:  continueTimeout,
		MaxIdleConnsPerHost:    cfg.MaxIdle,
		IdleConnTimeout:        idleConnTimeout,
		MaxResponseHeaderBytes: maxResponseHeadSize,
		DisableCompression:     true, // or the transport would ask for gzip on the client's behalf
		ForceAttemptHTTP2:      true,
	}}
	switch s.scheme {
	case "h2c":
		t.transport.Protocols = new(http.Protocols)
		t.transport.Protocols.SetUnencryptedHTTP2(true)
	case "https":
		if t.scheme = "https"; cfg.CA != "" {
			t.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
			if !t.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(cfg.CA)) {
				return nil, errors.New("proxy.ca_file holds no PEM certificate")
			}
		}
	}
	return t, nil
}

func (t *standardTransport) close() { t.transport.CloseIdleConnections() }

func (t *standardTransport) roundTrip(clientCtx context.Context, request *Request, target, host string) (Response, error) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(clientCtx))
	body := &standardBody{timeout: t.timeout, cancel: cancel}
	body.stopWatching = cancelAfter(clientCtx, request.getCancelDelay(t.timeout), func() { cancel(context.Canceled) })

	// The transport reports interim responses on its own goroutine, which may outlive this call.
	var interimMu sync.Mutex
	interim := request.Interim
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		interimMu.Lock()
		defer interimMu.Unlock()
		if interim != nil && status != http.StatusContinue {
			interim.WriteInterim(status, http1.ConvertHeader(http.Header(header)))
		}
		return nil
	}})
	received, err := t.transport.RoundTrip(t.convertRequest(request, target, host).WithContext(ctx)) //nolint:bodyclose // release closes it
	interimMu.Lock()
	interim = nil
	interimMu.Unlock()
	if err != nil {
		body.release()
		return Response{}, err
	}

	body.response = received
	response := Response{Status: received.StatusCode, Fields: http1.ConvertHeader(received.Header), ContentLength: received.ContentLength, Body: body}
	for name := range received.Trailer {
		response.Fields = append(response.Fields, "Trailer", name)
	}
	if request.Method == http.MethodHead {
		response.ContentLength = 0
	}
	if received.StatusCode == http.StatusSwitchingProtocols {
		response.Tunnel, _ = received.Body.(io.ReadWriteCloser)
	}
	return response, nil
}

func (t *standardTransport) convertRequest(request *Request, target, host string) *http.Request {
	path, query, hasQuery := strings.Cut(target, "?")
	converted := &http.Request{
		Method: request.Method, Host: host, ContentLength: request.ContentLength,
		// net/url would re-encode a path with a character such as "|", but sends Opaque as it is.
		URL:    &url.URL{Scheme: t.scheme, Host: t.host, Opaque: path, RawQuery: query, ForceQuery: hasQuery},
		Header: http.Header{"User-Agent": nil}, // or the transport would add its own
	}
	if strings.HasPrefix(path, "//") { // which, in Opaque, would begin a host
		converted.URL.Opaque, converted.URL.RawPath = "", path
		converted.URL.Path, _ = url.PathUnescape(path) // the front end has decoded it once already
	}
	slices.Clone(request.Fields).AddTo(converted.Header) // the caller reuses the slice
	// net/http replays a write that has one of these names in canonical form, though the server may ignore it.
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values := converted.Header[name]; values != nil {
			delete(converted.Header, name)
			converted.Header[strings.ToLower(name)] = values
		}
	}
	converted.Close = t.scheme == "https" && request.isReadWithBody() // it may be HTTP/1.1
	switch {
	case request.Stream != nil:
		converted.Trailer = make(http.Header)
		for name := range headerval.Elements(converted.Header["Trailer"]) {
			converted.Trailer[http.CanonicalHeaderKey(name)] = nil
		}
		converted.Body = io.NopCloser(&trailerCopier{stream: request.Stream, trailer: converted.Trailer})
	case len(request.Body) > 0:
		body := request.Body
		converted.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		converted.Body = io.NopCloser(bytes.NewReader(body))
	}
	return converted
}

// trailerCopier fills in a request's Trailer at the end of its body, as net/http requires.
type trailerCopier struct {
	stream  http1.BodyStream
	trailer http.Header // nil once it is filled
}

func (c *trailerCopier) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	if errors.Is(err, io.EOF) && c.trailer != nil {
		c.stream.GetTrailer().AddTo(c.trailer)
		c.trailer = nil
	}
	return n, err
}

// standardBody implements Body.
type standardBody struct {
	response     *http.Response // nil if the request failed
	cancel       context.CancelCauseFunc
	stopWatching func() bool
	flusher      http.Flusher  // nil until FlushBeforeWait
	timeout      time.Duration // zero after DisableTimeout
	timer        *time.Timer
}

func (b *standardBody) Read(p []byte) (int, error) {
	if b.flusher != nil {
		b.flusher.Flush() // net/http does not tell whether a read will wait
	}
	switch {
	case b.timeout == 0:
		return b.response.Body.Read(p)
	case b.timer == nil:
		b.timer = time.AfterFunc(b.timeout, func() { b.cancel(context.DeadlineExceeded) })
	default:
		b.timer.Reset(b.timeout)
	}
	n, err := b.response.Body.Read(p)
	if !b.timer.Stop() {
		err = context.DeadlineExceeded // a server may react to the cancellation by ending the body early
	}
	return n, err
}

func (b *standardBody) FlushBeforeWait(flusher http.Flusher) { b.flusher = flusher }
func (b *standardBody) DisableTimeout()                      { b.timeout = 0 }
func (b *standardBody) GetTrailer() http1.Fields             { return http1.ConvertHeader(b.response.Trailer) }

func (b *standardBody) release() {
	b.stopWatching()
	// Over HTTP/2, Close waits for the goroutine that reads the request's body, unless the request is cancelled.
	if b.cancel(nil); b.response != nil {
		_ = b.response.Body.Close()
	}
}

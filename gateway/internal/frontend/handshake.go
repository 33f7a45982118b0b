package frontend

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/sluice/sluice/gateway/internal/http1"
	"github.com/sluice/sluice/internal/address"
)

// negotiate reads the PROXY protocol header and does the TLS handshake, where they apply. It
// returns the connection on which HTTP follows.
func (c *Conn) negotiate() (conn net.Conn, isHTTP2 bool, err error) {
	cfg, conn := &c.server.cfg, c.accepted
	_ = conn.SetReadDeadline(c.acceptTime.Add(cfg.HeaderTimeout)) // on a closed connection, Read fails
	if cfg.SendsProxyHeader != nil && cfg.SendsProxyHeader(address.Parse(formatRemoteAddr(conn))) {
		if conn, err = readProxyHeader(conn); err != nil {
			return nil, false, err
		}
	}
	if c.server.tlsConfig == nil {
		return conn, false, nil
	}
	secure := tls.Server(conn, c.server.tlsConfig)
	_ = conn.SetWriteDeadline(c.acceptTime.Add(cfg.HeaderTimeout))
	if err := secure.HandshakeContext(c.server.ctx); err != nil {
		if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil {
			_, _ = conn.Write(formatRefusal(http.StatusBadRequest, "this port serves HTTPS, and the request was not encrypted"))
		}
		return nil, false, err
	}
	_ = conn.SetWriteDeadline(time.Time{})
	return secure, secure.ConnectionState().NegotiatedProtocol == "h2", nil
}

func formatRemoteAddr(conn net.Conn) string {
	if addr, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		return addr.String()
	}
	return "" // the name of a Unix socket's peer is its own choice
}

// readProxyHeader returns conn with the client's address in place of the proxy's. The header is
// required: if it were optional, a client could supply one through a proxy that sends none.
func readProxyHeader(conn net.Conn) (net.Conn, error) {
	buffer := bufio.NewReaderSize(conn, 512)
	header, err := proxyproto.Read(buffer)
	if err != nil {
		return nil, err
	}
	unread, _ := buffer.Peek(buffer.Buffered())
	wrapped := http1.NewPrefixedConn(conn, unread)
	// A LOCAL or UNKNOWN header, as in a health check, leaves the proxy's own address.
	if source, _, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		wrapped.Remote = source
	}
	return wrapped, nil
}

// hasHTTP2Preface waits for the start of the first request.
func hasHTTP2Preface(reader *http1.Reader) bool {
	const prefaceStart = "PRI * HTTP/2" // shorter than any HTTP/1.x request line
	start, _ := reader.Peek(len(prefaceStart))
	return string(start) == prefaceStart
}

// handoffListener gives net/http the connections that speak HTTP/2.
type handoffListener struct {
	addr      net.Addr
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newHandoffListener(addr net.Addr) *handoffListener {
	return &handoffListener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *handoffListener) handOff(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Time{})
	select {
	case l.conns <- conn:
	case <-l.closed:
		_ = conn.Close()
	}
}

func (l *handoffListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, io.EOF
	}
}

func (l *handoffListener) Addr() net.Addr { return l.addr }

func (l *handoffListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

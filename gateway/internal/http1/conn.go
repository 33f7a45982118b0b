package http1

import (
	"crypto/tls"
	"errors"
	"net"
)

// PrefixedConn is a connection from which some bytes were read ahead.
type PrefixedConn struct {
	net.Conn
	// Remote is the result of RemoteAddr.
	Remote net.Addr
	prefix []byte
}

// NewPrefixedConn returns a connection that reads prefix and then conn.
func NewPrefixedConn(conn net.Conn, prefix []byte) *PrefixedConn {
	return &PrefixedConn{Conn: conn, Remote: conn.RemoteAddr(), prefix: prefix}
}

// Read implements net.Conn.
func (c *PrefixedConn) Read(p []byte) (int, error) {
	if len(c.prefix) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.prefix)
	c.prefix = c.prefix[n:]
	return n, nil
}

// RemoteAddr implements net.Conn.
func (c *PrefixedConn) RemoteAddr() net.Addr { return c.Remote }

// CloseWrite ends the outgoing half of the connection.
func (c *PrefixedConn) CloseWrite() error { return CloseWrite(c.Conn) }

// CloseWrite ends the outgoing half of conn, if it has halves.
func CloseWrite(conn any) error {
	if duplex, ok := conn.(interface{ CloseWrite() error }); ok {
		return duplex.CloseWrite()
	}
	return errors.ErrUnsupported
}

// ResetConnection closes conn with a TCP reset. A body without a length or chunks ends at an
// orderly close, so only a reset tells the client that the body is truncated.
func ResetConnection(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

//go:build !linux || race

package http1

import (
	"io"
	"net"
)

func selectIO(conn net.Conn) io.ReadWriter { return conn }

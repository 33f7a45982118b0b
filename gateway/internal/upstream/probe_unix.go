//go:build unix

package upstream

import (
	"errors"
	"syscall"
)

const canProbeSockets = true

// isSocketIdle reports, without blocking, whether a socket is open and has nothing to read.
func isSocketIdle(socket syscall.RawConn) bool {
	var readErr error
	err := socket.Control(func(fd uintptr) {
		var buffer [1]byte
		_, readErr = syscall.Read(int(fd), buffer[:])
	})
	return err == nil && errors.Is(readErr, syscall.EAGAIN)
}

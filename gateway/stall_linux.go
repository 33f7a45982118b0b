package gateway

import (
	"time"

	"golang.org/x/sys/unix"
)

// limitStall has the kernel drop a connection whose data stays unsent or unacknowledged. Accepted
// sockets inherit it, so unlike a write deadline it costs a request nothing. Some sandboxes lack
// the option, and the gateway works without it.
func limitStall(fd uintptr, stall time.Duration) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(stall.Milliseconds()))
}

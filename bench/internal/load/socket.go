package load

import (
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls on the request path are raw: they hardly block, and telling Go's scheduler of each
// would take time from the server, which shares the cores.

func dial(addr netip.AddrPort) (int, error) {
	if !addr.Addr().Is4() || !addr.Addr().IsLoopback() {
		return 0, fmt.Errorf("%v: load goes only to IPv4 loopback", addr)
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("opening a socket (is ulimit -n high enough?): %w", err)
	}
	// Closing with a reset leaves no ports in TIME_WAIT for the next run.
	err = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	if err == nil {
		err = unix.Connect(fd, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
	}
	if err != nil {
		_ = unix.Close(fd)
		return 0, fmt.Errorf("connecting to %v: %w", addr, err)
	}
	return fd, nil
}

// transfer is sendto or recvfrom.
func transfer(call uintptr, fd int, b []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// wait returns the events that come within 10 ms.
func wait(epoll int, events []unix.EpollEvent) ([]unix.EpollEvent, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 10, 0, 0)
	switch errno {
	case 0:
		return events[:n], nil
	case unix.EINTR:
		return nil, nil
	}
	return nil, errno
}

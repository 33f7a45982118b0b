//go:build !race

package http1

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A larger write takes long enough that the scheduler should know of it.
const maxDirectWriteSize = 16 << 10

// directIO reads and writes a TCP connection with raw system calls. The calls cannot block, but when
// the scheduler is told of one its monitor thread wakes, and may move the processor to another thread.
//
// It is left out of race builds, because the detector learns of socket I/O from package syscall.
type directIO struct {
	conn          *net.TCPConn
	raw           syscall.RawConn
	receive, send directCall // separate, since a read and a write may be concurrent
}

// directCall holds the argument and result of one system call, so that its callback is bound only once.
type directCall struct {
	trap     uintptr
	callback func(fd uintptr) (isDone bool)
	buffer   []byte
	count    int
	errno    syscall.Errno
}

// selectIO returns the cheapest way to read and write conn.
func selectIO(conn net.Conn) io.ReadWriter {
	tcp, isTCP := conn.(*net.TCPConn)
	if !isTCP {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	d := &directIO{conn: tcp, raw: raw, receive: directCall{trap: unix.SYS_RECVFROM}, send: directCall{trap: unix.SYS_SENDTO}}
	d.receive.callback, d.send.callback = d.receive.invoke, d.send.invoke
	return d
}

func (c *directCall) invoke(fd uintptr) (isDone bool) {
	for {
		count, _, errno := unix.RawSyscall6(c.trap, fd, uintptr(unsafe.Pointer(&c.buffer[0])), uintptr(len(c.buffer)), 0, 0, 0) //nolint:gosec // the kernel needs the address
		if c.count, c.errno = int(count), errno; errno != unix.EINTR {
			return errno != unix.EAGAIN
		}
	}
}

// run waits, by calling wait, until the system call has a result.
func (c *directCall) run(wait func(func(uintptr) bool) error, name string, buffer []byte) (int, error) {
	c.buffer = buffer
	err := wait(c.callback)
	if c.buffer = nil; err != nil {
		return 0, err
	}
	if c.errno != 0 {
		return 0, os.NewSyscallError(name, c.errno)
	}
	return c.count, nil
}

func (d *directIO) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := d.receive.run(d.raw.Read, "recvfrom", p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (d *directIO) Write(p []byte) (int, error) {
	if len(p) == 0 || len(p) > maxDirectWriteSize {
		return d.conn.Write(p)
	}
	n, err := d.send.run(d.raw.Write, "sendto", p)
	if err != nil || n == len(p) {
		return n, err
	}
	rest, err := d.conn.Write(p[n:])
	return n + rest, err
}

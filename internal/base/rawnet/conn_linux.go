package rawnet

import (
	"io"
	"net"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

type conn struct {
	net.Conn
	raw           syscall.RawConn
	reads, writes transfer
}

// transfer is one direction's call in progress. Keeping it here saves allocating a closure for each.
type transfer struct {
	mu      sync.Mutex
	trap    uintptr
	buffer  []byte
	count   int
	errno   syscall.Errno
	attempt func(fd uintptr) bool
}

func wrap(socket net.Conn) net.Conn {
	system, ok := socket.(syscall.Conn)
	if !ok {
		return socket
	}
	raw, err := system.SyscallConn()
	if err != nil {
		return socket
	}
	c := &conn{Conn: socket, raw: raw, reads: transfer{trap: syscall.SYS_READ}, writes: transfer{trap: syscall.SYS_WRITE}}
	c.reads.attempt, c.writes.attempt = c.reads.try, c.writes.try
	return c
}

// try reports false if the socket is not ready.
func (t *transfer) try(fd uintptr) bool {
	count, _, errno := syscall.RawSyscall(t.trap, fd, uintptr(unsafe.Pointer(&t.buffer[0])), uintptr(len(t.buffer))) //nolint:gosec // the call's own convention
	t.count, t.errno = int(count), errno
	return errno != syscall.EAGAIN
}

// once moves some of a buffer that is not empty. The caller holds the lock.
func (t *transfer) once(op string, wait func(func(uintptr) bool) error, buffer []byte) (int, error) {
	t.buffer = buffer
	err := wait(t.attempt)
	t.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, &net.OpError{Op: op, Err: t.errno}
	case t.count == 0:
		return 0, io.EOF
	}
	return t.count, nil
}

func (c *conn) Read(buffer []byte) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	c.reads.mu.Lock()
	defer c.reads.mu.Unlock()
	return c.reads.once("read", c.raw.Read, buffer)
}

func (c *conn) Write(buffer []byte) (written int, err error) {
	c.writes.mu.Lock()
	defer c.writes.mu.Unlock()
	for written < len(buffer) {
		count, err := c.writes.once("write", c.raw.Write, buffer[written:])
		if err != nil {
			return written, err
		}
		written += count
	}
	return written, nil
}

// SyscallConn gives access to the socket, as the wrapped connection does.
func (c *conn) SyscallConn() (syscall.RawConn, error) { return c.raw, nil }

func isQuiet(fd uintptr) bool {
	var first byte
	_, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&first)), 1, syscall.MSG_PEEK|syscall.MSG_DONTWAIT, 0, 0) //nolint:gosec // as above
	return errno == syscall.EAGAIN
}

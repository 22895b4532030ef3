package dsn

import (
	"cmp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitUnacknowledged has a TCP socket break once sent data has gone unacknowledged for so long.
func limitUnacknowledged(milliseconds int) func(network, address string, socket syscall.RawConn) error {
	return func(network, _ string, socket syscall.RawConn) (err error) {
		if milliseconds == 0 || !strings.HasPrefix(network, "tcp") {
			return nil
		}
		controlErr := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds)
		})
		return cmp.Or(controlErr, err)
	}
}

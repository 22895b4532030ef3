//go:build !linux

package rawnet

import (
	"errors"
	"net"
	"syscall"
)

// Only Linux has system calls that a program may make by number.
func wrap(socket net.Conn) net.Conn { return socket }

func isQuiet(fd uintptr) bool {
	_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	return errors.Is(err, syscall.EAGAIN)
}

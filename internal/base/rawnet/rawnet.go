// Package rawnet makes small reads and writes on sockets cheaper.
//
// A socket of package net never blocks, yet the runtime treats each call on it as one that might: it wakes
// its monitor thread, and hands the processor to another thread if the call is slow. A write that wakes
// a PostgreSQL backend is often slow, so a cell would spend much of its time passing work between threads.
// Avoiding that makes a query for one key on 16 cells 9 to 19% faster in one process, and 37 to 53% in a process for each cell.
package rawnet

import (
	"context"
	"net"
	"syscall"
)

// Dial is what [net.Dialer.DialContext] is.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Dialer wraps the connections that dial makes.
func Dialer(dial Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		return wrap(socket), err
	}
}

// Listener wraps the connections that it accepts.
type Listener struct{ net.Listener }

// Accept waits for the next connection.
func (l Listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	return wrap(socket), err
}

// HasInput reports whether the other side has sent something, or hung up, without reading it.
func HasInput(socket net.Conn) bool {
	system, ok := socket.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := system.SyscallConn()
	quiet := false
	// Not raw.Read, which waits its turn: after a slow write pgx can leave a read pending until the next answer.
	return err != nil || raw.Control(func(fd uintptr) { quiet = isQuiet(fd) }) != nil || !quiet
}

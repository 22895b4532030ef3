// Package freeport finds unused TCP ports on the loopback interface.
package freeport

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"time"
)

// The range lies below the ports that systems give to outgoing connections, so
// that none of those takes a port between its choice and its use, or while its
// owner restarts.
const (
	first = 10000
	last  = 32767
	tries = 1000
)

// claims holds a UDP socket for each port that this process has handed out. Such a port may look
// free only because its user has yet to start, and the socket says so to other processes too.
var claims sync.Map

// claim fails if a running process, this one included, has picked the port before.
func claim(ctx context.Context, port int) error {
	socket, err := new(net.ListenConfig).ListenPacket(ctx, "udp", Address(port))
	if err == nil {
		claims.Store(port, socket)
	}
	return err
}

// Pick returns the preferred port if that is free, and else another. Zero prefers none.
func Pick(ctx context.Context, preferred int) (int, error) {
	if preferred != 0 && becomesFree(ctx, preferred) {
		_ = claim(ctx, preferred) // An earlier claim is the caller's own.
		return preferred, nil
	}
	var err error
	for range tries {
		port := first + rand.IntN(last-first+1)
		if err = claim(ctx, port); err != nil {
			continue
		}
		if err = probe(ctx, port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no free port on 127.0.0.1 from %d to %d: %w", first, last, err)
}

// Address is the loopback address of a port.
func Address(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

// becomesFree allows for a killed process, which shows as ended a moment before its sockets close.
func becomesFree(ctx context.Context, port int) bool {
	for range 20 {
		if probe(ctx, port) == nil {
			return true
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}

func probe(ctx context.Context, port int) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", Address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

//go:build !linux

package dsn

import "syscall"

// limitUnacknowledged does nothing, as in libpq: only Linux has the socket option.
func limitUnacknowledged(int) func(network, address string, socket syscall.RawConn) error { return nil }

package freeport_test

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/freeport"
)

func TestAPickedPortIsClaimedAndStillFree(t *testing.T) {
	picked := map[int]bool{}
	for range 500 {
		port, err := freeport.Pick(t.Context(), 0)
		require.NoError(t, err)
		require.False(t, picked[port])
		picked[port] = true
	}
	port, err := freeport.Pick(t.Context(), 0)
	require.NoError(t, err)
	_, err = net.ListenPacket("udp", freeport.Address(port))
	require.ErrorIs(t, err, syscall.EADDRINUSE, "another process could pick it")
	again, err := freeport.Pick(t.Context(), port)
	require.NoError(t, err)
	require.Equal(t, port, again)
}

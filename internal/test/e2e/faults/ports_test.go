package faults_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestGarbageAndSilenceOnThePortsHarmNothing(t *testing.T) {
	t.Parallel()
	cell := pair(t).Cell(2, 1)
	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	openings := []string{
		"", "\x00", string(noise), "GET / HTTP/1.1\r\nHost:", "\xff\xff\xff\xff\xff\xff\xff\xff",
		"\x16\x03\x01\x40\x00\x01",         // the start of a long TLS record
		"\x00\x00\x00\x08\x04\xd2\x16\x2f", // PostgreSQL's request for TLS, and then nothing
		"\x7f\xff\xff\xff\x00\x03\x00\x00", // a startup packet of 2 GiB
	}
	var sockets []net.Conn
	for _, address := range []string{cell.LinkAddr, cell.SQLAddr, cell.HTTPAddr} {
		for i := range 5 * len(openings) {
			socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
			require.NoError(t, err)
			defer socket.Close()
			require.NoError(t, socket.SetDeadline(time.Now().Add(testgrid.Patience)))
			_, _ = io.WriteString(socket, openings[i%len(openings)]) // the cell may hang up first
			sockets = append(sockets, socket)
		}
	}
	const ping = `SELECT count(*) FROM execute_sync('ping')`
	assert.Equal(t, "2", cell.Caller(t).Row(ping))
	for _, socket := range sockets {
		_, err := io.Copy(io.Discard, socket)
		require.False(t, errors.Is(err, os.ErrDeadlineExceeded), "the cell keeps a useless connection to %v open", socket.RemoteAddr())
	}
	assert.Equal(t, "2", cell.Caller(t).Row(ping))
	assert.NotContains(t, cell.Log(t), "panic")
}

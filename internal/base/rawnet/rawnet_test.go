package rawnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pair(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	client, err = Dialer((&net.Dialer{}).DialContext)(t.Context(), "tcp", listener.Addr().String())
	require.NoError(t, err)
	server, err = Listener{listener}.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func TestMoreThanTheSocketHoldsArrivesWhole(t *testing.T) {
	client, server := pair(t)
	sent := bytes.Repeat([]byte("0123456"), 3<<20)
	go func() {
		_, err := client.Write(sent)
		assert.NoError(t, err)
		client.Close()
	}()
	received, err := io.ReadAll(server)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, received))
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	client, server := pair(t)
	require.NoError(t, client.SetReadDeadline(time.Now().Add(time.Millisecond)))
	_, err := client.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	time.AfterFunc(time.Millisecond, func() { server.Close() })
	_, err = server.Read(make([]byte, 1))
	require.ErrorIs(t, err, net.ErrClosed)
	require.Eventually(t, func() bool {
		_, err := client.Write([]byte("x"))
		return err != nil
	}, time.Minute, time.Millisecond)
}

func TestHasInputDoesNotWaitForAPendingRead(t *testing.T) {
	client, server := pair(t)
	go func() { _, _ = client.Read(make([]byte, 1)) }() // as pgx's background reader does
	time.Sleep(50 * time.Millisecond)
	hangUp := time.AfterFunc(10*time.Second, func() { server.Close() })
	assert.False(t, HasInput(client))

	hangUp.Reset(0)
	assert.Eventually(t, func() bool { return HasInput(client) }, time.Minute, time.Millisecond)
}

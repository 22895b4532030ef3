// Package hosting tests cells where they are hosted: on managed services, for which
// proxies stand in, beside other things on a database's host, and under systemd.
package hosting

import (
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// quirks are what a stand-in does to the messages that it passes on. Each function may change them in place.
type quirks struct {
	startup            func(parameters map[string]string)
	toServer, toClient func(kind byte, body []byte)
}

// behind starts a proxy in front of a database, and returns the database as reached through it.
func behind(t *testing.T, db *testgrid.Database, q quirks) *testgrid.Database {
	u, err := url.Parse(db.URL)
	require.NoError(t, err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	go func(server string) {
		for {
			client, err := socket.Accept()
			if err != nil {
				return
			}
			go q.serve(client, server)
		}
	}(u.Host)
	u.Host = socket.Addr().String()
	return &testgrid.Database{Name: db.Name, Server: db.Server, URL: u.String()}
}

// serve hangs up at any error, which the client then reports.
func (q quirks) serve(client net.Conn, address string) {
	defer client.Close()
	first, err := pgproto3.NewBackend(client, client).ReceiveStartupMessage()
	if err != nil {
		return
	}
	if startup, ok := first.(*pgproto3.StartupMessage); ok && q.startup != nil {
		q.startup(startup.Parameters)
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	frontend := pgproto3.NewFrontend(server, server)
	frontend.Send(first)
	_ = frontend.Flush() // The relays meet the same error.
	go relay(client, server, q.toServer)
	relay(server, client, q.toClient)
}

func relay(from, to net.Conn, change func(kind byte, body []byte)) {
	defer to.Close()
	for {
		var header [5]byte // the kind, and a length that counts itself
		if _, err := io.ReadFull(from, header[:]); err != nil {
			return
		}
		body := make([]byte, binary.BigEndian.Uint32(header[1:])-4)
		if _, err := io.ReadFull(from, body); err != nil {
			return
		}
		if change != nil {
			change(header[0], body)
		}
		if _, err := to.Write(append(header[:], body...)); err != nil {
			return
		}
	}
}

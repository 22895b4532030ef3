package web

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
)

// tlsHandshake is the first byte that a TLS client sends. No HTTP request starts with it.
const tlsHandshake = 0x16

// optionalTLS serves HTTP and HTTPS on one port: health checks come plain, and logins encrypted.
type optionalTLS struct {
	net.Listener
	config *tls.Config
}

func withOptionalTLS(socket net.Listener, certificate func() (*tls.Certificate, error)) net.Listener {
	once := sync.OnceValues(certificate)
	return optionalTLS{socket, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return once() },
	}}
}

func (l optionalTLS) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &eitherConn{Conn: socket, stream: socket, config: l.config}, nil
}

// eitherConn finds out what it is at its first read, so that a silent client does not hold up Accept.
type eitherConn struct {
	net.Conn
	stream    io.ReadWriter
	config    *tls.Config
	decided   bool
	encrypted bool
}

func (c *eitherConn) Read(p []byte) (int, error) {
	if !c.decided {
		first := make([]byte, 1)
		if _, err := io.ReadFull(c.Conn, first); err != nil {
			return 0, err
		}
		whole := &replayConn{c.Conn, first}
		c.stream, c.decided, c.encrypted = whole, true, first[0] == tlsHandshake
		if c.encrypted {
			c.stream = tls.Server(whole, c.config)
		}
	}
	return c.stream.Read(p)
}

func (c *eitherConn) Write(p []byte) (int, error) { return c.stream.Write(p) }

// replayConn gives back what was read ahead.
type replayConn struct {
	net.Conn
	ahead []byte
}

func (c *replayConn) Read(p []byte) (int, error) {
	if len(c.ahead) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.ahead)
	c.ahead = c.ahead[n:]
	return n, nil
}

type connectionKey struct{}

func noteConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, conn)
}

func isEncrypted(r *http.Request) bool {
	conn, ok := r.Context().Value(connectionKey{}).(*eitherConn)
	return ok && conn.encrypted
}

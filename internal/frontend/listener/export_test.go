package listener

import (
	"bytes"
	"io"
	"net"
	"time"
)

// Feed gives the server one loopback connection that says input and hangs up.
func Feed(s *Server, input []byte) {
	s.start(scripted{said: bytes.NewReader(input)})
	s.running.Wait()
}

type scripted struct {
	net.Conn
	said io.Reader
}

func (s scripted) Read(p []byte) (int, error)     { return s.said.Read(p) }
func (scripted) Write(p []byte) (int, error)      { return len(p), nil }
func (scripted) Close() error                     { return nil }
func (scripted) SetWriteDeadline(time.Time) error { return nil }
func (scripted) RemoteAddr() net.Addr             { return &net.TCPAddr{IP: net.IPv6loopback} }

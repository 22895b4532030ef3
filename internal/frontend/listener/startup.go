package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
)

// The codes that stand in a first packet where a protocol version otherwise does.
const (
	cancelRequest = 80877102
	tlsRequest    = 80877103
	gssRequest    = 80877104
)

const (
	wordSize        = 4
	extensionPrefix = "_pq_."
)

// negotiate reads packets until one starts a login, and fills in conn. It
// returns false if the connection was only there to cancel a statement.
func (s *Server) negotiate(ctx context.Context, conn *Conn) (isLogin bool, err error) {
	asked := map[uint32]bool{}
	opening := &replayed{conn.Net, make([]byte, 1)}
	if _, err := io.ReadFull(conn.Net, opening.unread); err != nil {
		return false, err
	}
	from := io.Reader(opening)
	if opening.unread[0] == tlsHandshake {
		if err := s.startDirectTLS(ctx, conn, opening); err != nil {
			return false, err
		}
		from, asked[tlsRequest] = conn.Net, true
	}
	for ; ; from = conn.Net {
		packet, err := readPacket(from)
		if err != nil {
			return false, err
		}
		code := binary.BigEndian.Uint32(packet)
		if asked[code] {
			return false, violation("encryption was asked for twice")
		}
		asked[code] = true
		switch code {
		case cancelRequest:
			s.sessions.cancel(packet[wordSize:])
			return false, nil
		case tlsRequest:
			err = s.startTLS(ctx, conn)
		case gssRequest:
			_, err = conn.Net.Write([]byte{'N'})
		default:
			return true, startSession(conn, packet)
		}
		if err != nil {
			return false, err
		}
	}
}

// readPacket reads one packet and not a byte more, so that nothing sent in the
// clear behind a request for TLS can pass for encrypted.
func readPacket(r io.Reader) ([]byte, error) {
	var header [wordSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size < 2*wordSize || size > maxLoginMessage {
		return nil, violation("invalid length of startup packet")
	}
	packet := make([]byte, size-wordSize)
	_, err := io.ReadFull(r, packet)
	return packet, err
}

func (s *Server) startTLS(ctx context.Context, conn *Conn) error {
	id, err := s.identity()
	if err != nil {
		return err
	}
	if _, err := conn.Net.Write([]byte{'S'}); err != nil {
		return err
	}
	encrypted := tls.Server(conn.Net, id.tls)
	conn.Net = encrypted
	return encrypted.HandshakeContext(ctx)
}

// tlsHandshake is the first byte of TLS, with which no packet's length can begin.
const tlsHandshake = 0x16

// startDirectTLS serves a client that begins with TLS and does not ask first, as with sslnegotiation=direct.
func (s *Server) startDirectTLS(ctx context.Context, conn *Conn, socket net.Conn) error {
	id, err := s.identity()
	if err != nil {
		return err
	}
	encrypted := tls.Server(socket, id.tls)
	conn.Net = encrypted
	if err = encrypted.HandshakeContext(ctx); err == nil && encrypted.ConnectionState().NegotiatedProtocol == "" {
		err = violation("a direct TLS connection needs the ALPN protocol postgresql")
	}
	return err
}

// replayed is a socket that some bytes have been put back into.
type replayed struct {
	net.Conn
	unread []byte
}

func (r *replayed) Read(data []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.Conn.Read(data)
	}
	n := copy(data, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// startSession takes a startup message of any version 3.x, and tells a client
// that wants more than 3.0 what it gets.
func startSession(conn *Conn, packet []byte) error {
	version := binary.BigEndian.Uint32(packet)
	if major, minor := binary.BigEndian.Uint16(packet), binary.BigEndian.Uint16(packet[2:]); major != pgproto3.ProtocolVersion30>>16 {
		return refusal(pgerrcode.FeatureNotSupported, "Use a client for PostgreSQL 7.4 or later.", "unsupported frontend protocol %d.%d", major, minor)
	}
	binary.BigEndian.PutUint32(packet, pgproto3.ProtocolVersion30)
	var startup pgproto3.StartupMessage
	if err := startup.Decode(packet); err != nil {
		return violation("invalid startup packet layout")
	}
	params := startup.Parameters
	if params["user"] == "" {
		return refusal(pgerrcode.InvalidAuthorizationSpecification, "Name a role of the cell's database.", "no user name in the startup packet")
	}
	params["database"] = cmp.Or(params["database"], params["user"])

	var extensions []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if strings.HasPrefix(name, extensionPrefix) {
			extensions = append(extensions, name)
			delete(params, name)
		}
	}
	conn.Params = params
	conn.Backend = pgproto3.NewBackend(conn.Net, conn.Net)
	conn.Backend.SetMaxBodyLen(maxLoginMessage)
	if version == pgproto3.ProtocolVersion30 && extensions == nil {
		return nil
	}
	return conn.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
}

func (c *Conn) send(message pgproto3.BackendMessage) error {
	c.Backend.Send(message)
	return c.Backend.Flush()
}

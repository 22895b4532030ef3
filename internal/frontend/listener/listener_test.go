package listener_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/narugn/narugn/internal/frontend/listener"
)

const (
	backend = "user=backend password=token "
	person  = "user=ann password=secret "
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echo answers each query with its length as the command tag. The query "wait" runs until it is cancelled.
func echo(ctx context.Context, conn *listener.Conn) error {
	cancelled := make(chan struct{}, 1)
	conn.OnCancel(func() { cancelled <- struct{}{} })
	for {
		conn.Backend.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		if err := conn.Backend.Flush(); err != nil {
			return err
		}
		message, err := conn.Receive()
		query, ok := message.(*pgproto3.Query)
		if !ok {
			return err
		}
		if query.String == "wait" {
			select {
			case <-cancelled:
			case <-ctx.Done():
			}
		}
		conn.Backend.Send(&pgproto3.CommandComplete{CommandTag: fmt.Appendf(nil, "GOT %d", len(query.String))})
	}
}

func resolve(database, user string) (listener.Login, error) {
	if database != "cell" {
		return listener.Login{}, &pgconn.PgError{Code: "3D000", Message: "no such cell", Hint: "Try cell."}
	}
	if user == "backend" {
		return listener.Login{Key: "token", Admit: admitAll, Serve: echo}, nil
	}
	return listener.Login{Serve: echo, Check: func(ctx context.Context, password string) error {
		if password == "slow" {
			<-ctx.Done()
			return ctx.Err()
		}
		if password != "secret" {
			return listener.WrongPassword(user)
		}
		return nil
	}}, nil
}

// afar makes loopback clients look as if they came from another machine.
type afar struct{ net.Listener }

type afarConn struct{ net.Conn }

func (a afar) Accept() (net.Conn, error) {
	conn, err := a.Listener.Accept()
	return afarConn{conn}, err
}

func (afarConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

type port struct {
	*listener.Server
	addr *net.TCPAddr
}

func serve(t testing.TB, cfg listener.Config, remote bool) port {
	t.Helper()
	ln, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	addr, ok := ln.Addr().(*net.TCPAddr)
	require.True(t, ok)
	if remote {
		ln = afar{ln}
	}
	cfg.Resolve, cfg.Logger = resolve, slog.New(slog.DiscardHandler)
	server := listener.New(cfg)
	served := make(chan error)
	go func() { served <- server.Serve(ln) }()
	t.Cleanup(func() {
		server.Close()
		assert.NoError(t, <-served)
	})
	return port{server, addr}
}

func (p port) connstr(options string) string {
	return fmt.Sprintf("host=127.0.0.1 port=%d dbname=cell sslmode=disable %s", p.addr.Port, options)
}

func (p port) connect(t *testing.T, options string) (*pgconn.PgConn, error) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), p.connstr(options))
	if err == nil {
		t.Cleanup(func() {
			_ = conn.Close(context.Background())
			<-conn.CleanupDone()
		})
	}
	return conn, err
}

func (p port) dial(t testing.TB) *net.TCPConn {
	t.Helper()
	socket, err := net.DialTCP("tcp", nil, p.addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func requireCode(t *testing.T, code string, err error) pgconn.PgError {
	t.Helper()
	var refusal *pgconn.PgError
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, code, refusal.Code, refusal.Message)
	return *refusal
}

func packet(code uint32, body string) []byte {
	head := binary.BigEndian.AppendUint32(nil, uint32(8+len(body))) //nolint:gosec // Test packets are small.
	return append(binary.BigEndian.AppendUint32(head, code), body...)
}

func TestLibpqLogsIn(t *testing.T) {
	near, far := serve(t, listener.Config{}, false), serve(t, listener.Config{}, true)
	for _, connstr := range []string{
		near.connstr(backend),
		near.connstr(person),
		far.connstr(backend + "sslmode=require channel_binding=require"),
		far.connstr(backend + "sslmode=require channel_binding=disable"),
		far.connstr(person + "sslmode=prefer"),
	} {
		out, err := exec.CommandContext(t.Context(), "psql", "-X", "-c", "four", connstr).CombinedOutput()
		require.NoError(t, err, "%s: %s", connstr, out)
		assert.Equal(t, "GOT 4\n", string(out))
	}
}

func TestRefusals(t *testing.T) {
	near, far := serve(t, listener.Config{}, false), serve(t, listener.Config{}, true)
	for _, login := range []string{backend, person} {
		_, err := near.connect(t, login+"password=wrong")
		requireCode(t, "28P01", err)
		_, err = far.connect(t, login)
		assert.Contains(t, requireCode(t, "28000", err).Hint, "sslmode=require")
	}
	_, err := near.connect(t, person+"dbname=other")
	refusal := requireCode(t, "3D000", err)
	assert.Equal(t, []string{"FATAL", "Try cell."}, []string{refusal.Severity, refusal.Hint})
}

func TestNewerClientsAreOfferedProtocol30(t *testing.T) {
	socket := serve(t, listener.Config{}, false).dial(t)
	_, err := socket.Write(packet(80877104, ""))
	require.NoError(t, err)
	answer := make([]byte, 1)
	_, err = io.ReadFull(socket, answer)
	require.NoError(t, err)
	assert.Equal(t, "N", string(answer), "GSS encryption is declined")

	_, err = socket.Write(packet(3<<16|9999, "user\x00ann\x00database\x00cell\x00_pq_.new\x00on\x00\x00"))
	require.NoError(t, err)
	message, err := pgproto3.NewFrontend(socket, socket).Receive()
	require.NoError(t, err)
	assert.Equal(t, &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: []string{"_pq_.new"}}, message)
}

func TestCancelReachesItsSession(t *testing.T) {
	conn, err := serve(t, listener.Config{}, false).connect(t, person+"sslmode=require max_protocol_version=3.2")
	require.NoError(t, err)
	result := conn.Exec(t.Context(), "wait")
	require.NoError(t, conn.CancelRequest(t.Context()))
	require.NoError(t, result.Close())
}

func TestNobodyCrowdsOutBackends(t *testing.T) {
	p := serve(t, listener.Config{MaxPending: 4, MaxPeople: 1, LoginTimeout: time.Hour}, false)
	seated, err := p.connect(t, person)
	require.NoError(t, err)
	_, err = p.connect(t, person)
	requireCode(t, "53300", err)

	oldest := p.dial(t)
	for range 20 {
		p.dial(t)
	}
	_, err = p.connect(t, backend)
	require.NoError(t, err)
	_, err = io.ReadAll(oldest)
	require.NoError(t, err, "the oldest silent socket is closed")
	require.NoError(t, seated.Exec(t.Context(), "still here").Close())

	require.NoError(t, seated.Close(t.Context()))
	require.Eventually(t, func() bool {
		_, err := p.connect(t, person)
		return err == nil
	}, time.Minute, time.Millisecond, "a seat is free again")
}

func TestSilenceEndsAtTheLoginTimeout(t *testing.T) {
	said, err := io.ReadAll(serve(t, listener.Config{LoginTimeout: 10 * time.Millisecond}, false).dial(t))
	require.NoError(t, err)
	assert.Empty(t, said)
}

func TestCheckThatTakesTooLongSaysSo(t *testing.T) {
	_, err := serve(t, listener.Config{LoginTimeout: 3 * time.Second}, false).connect(t, person+"password=slow")
	assert.Contains(t, requireCode(t, "57P03", err).Hint, "--pool")
}

func TestMessageLimits(t *testing.T) {
	p := serve(t, listener.Config{}, false)
	tooLong := func(socket net.Conn, kind byte, size uint32) {
		_, err := socket.Write(binary.BigEndian.AppendUint32([]byte{kind}, size+5))
		require.NoError(t, err)
		said, err := io.ReadAll(socket)
		require.NoError(t, err)
		assert.Contains(t, string(said), "C54000")
	}
	stranger := p.dial(t)
	_, err := stranger.Write(packet(pgproto3.ProtocolVersion30, "user\x00ann\x00database\x00cell\x00\x00"))
	require.NoError(t, err)
	tooLong(stranger, 'p', 10_000)

	conn, err := p.connect(t, person)
	require.NoError(t, err)
	require.NoError(t, conn.Exec(t.Context(), strings.Repeat("x", 64<<20)).Close())
	tooLong(conn.Conn(), 'Q', listener.MaxMessage)
}

func TestCloseEndsSessions(t *testing.T) {
	p := serve(t, listener.Config{}, false)
	conn, err := p.connect(t, backend)
	require.NoError(t, err)
	p.Close()
	require.Error(t, conn.Exec(t.Context(), "anyone?").Close())
}

func TestCertificateThatCannotBindIsRefused(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(file, both, 0o600))
	_, err = listener.LoadCertificate(file, file)
	require.ErrorContains(t, err, "RSA or ECDSA")
}

// FuzzLogin checks that no bytes make the listener hang or panic, or pass for a backend's token.
func FuzzLogin(f *testing.F) {
	asBackend := packet(pgproto3.ProtocolVersion30, "user\x00backend\x00database\x00cell\x00\x00")
	first, err := (&pgproto3.SASLInitialResponse{AuthMechanism: "SCRAM-SHA-256", Data: []byte("n,,n=,r=abc")}).Encode(asBackend)
	require.NoError(f, err)
	whole, err := (&pgproto3.SASLResponse{Data: []byte("c=biws,r=abc,p=AAAA")}).Encode(first)
	require.NoError(f, err)
	for _, seed := range [][]byte{
		whole, []byte("GET / HTTP/1.1\r\n\r\n"), packet(2<<16, ""), packet(80877102, "12345678"),
		append(packet(80877103, ""), asBackend...), append(packet(80877104, ""), packet(80877104, "")...),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var log strings.Builder
		server := listener.New(listener.Config{
			Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Resolve: func(_, _ string) (listener.Login, error) {
				return listener.Login{Key: "token", Admit: admitAll, Serve: func(context.Context, *listener.Conn) error {
					t.Error("logged in without the token")
					return nil
				}}, nil
			},
		})
		listener.Feed(server, input)
		assert.Empty(t, log.String())
	})
}

func admitAll(context.Context, map[string]string) error { return nil }

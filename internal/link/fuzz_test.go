package link

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

// script is a socket whose other side says its piece and hangs up.
type script struct {
	net.Conn
	io.Reader
	closed chan struct{}
	once   sync.Once
}

func (s *script) Read(p []byte) (int, error) { return s.Reader.Read(p) }
func (*script) Write(p []byte) (int, error)  { return len(p), nil }
func (*script) RemoteAddr() net.Addr         { return &net.TCPAddr{} }
func (s *script) Close() error               { s.once.Do(func() { close(s.closed) }); return nil }

func newScript(sent []byte) *script {
	return &script{Reader: bytes.NewReader(sent), closed: make(chan struct{})}
}

// aloof finds nobody and merges with nobody.
type aloof struct{}

func (aloof) Find(context.Context, *grid.Node, grid.Coord) ([]string, error) { return nil, nil }
func (aloof) Removed(*grid.Node)                                             {}
func (aloof) Merge(_ context.Context, _ *grid.Node, cluster []*wire.Record) error {
	return grid.MapOf(cluster).Check()
}

// oneSocket is a listener with a single visitor.
type oneSocket struct {
	net.Listener
	socket net.Conn
}

func (l *oneSocket) Accept() (socket net.Conn, err error) {
	if socket, l.socket = l.socket, nil; socket == nil {
		return nil, net.ErrClosed
	}
	return socket, nil
}

func fuzzHost(f *testing.F) *Host {
	path := filepath.Join(f.TempDir(), "secret")
	require.NoError(f, os.WriteFile(path, []byte(NewSecret()), 0o600))
	host, err := NewHost(path, time.Minute, slog.New(slog.DiscardHandler))
	require.NoError(f, err)
	return host
}

// FuzzStranger sends anything to the port, without the secret.
func FuzzStranger(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Add([]byte("\x16\x03\x01\x00\x2d\x01\x00\x00\x29\x03\x03" + string(make([]byte, 33)) + "\x00\x02\x13\x01\x01\x00"))
	host := fuzzHost(f)
	f.Fuzz(func(t *testing.T, sent []byte) {
		socket := newScript(sent)
		host.Serve(t.Context(), &oneSocket{socket: socket})
		<-socket.closed
	})
}

// FuzzNeighbour sends anything from inside TLS, as a faulty cell with the secret could.
func FuzzNeighbour(f *testing.F) {
	server := &wire.Server{Id: "s", Name: "main", Polygon: "((0,0),(0,9),(9,9),(9,0))"}
	peer := &wire.Record{Id: "peer", Boot: 7, Process: 7, Counter: 1, X: 2, Y: 1, Server: server, Links: 15}
	messages := func(list ...proto.Message) []byte {
		var sent bytes.Buffer
		for _, message := range list {
			_, err := protodelim.MarshalTo(&sent, message)
			require.NoError(f, err)
		}
		return sent.Bytes()
	}
	hello := &wire.Hello{Protocol: grid.Protocol, From: peer, ToX: 1, ToY: 1}
	request := &wire.Request{Kind: "work", Walked: []*wire.Step{{X: 2, Y: 1}}, Stops: []*wire.Stop{
		{X: 1, Y: 1, Below: 2, Run: true}, {X: 1, Y: 2, Run: true}, {X: 2, Y: 1, Run: true},
	}}
	f.Add(messages(hello, &wire.Hello{}, &wire.Batch{
		Records: []*wire.Record{peer, {Id: "far", X: 3, Y: 1, Server: server, Links: 15}, {Id: "gone", Removed: true}},
		Frames: []*wire.Frame{
			{Process: 7, Call: 1, Request: request}, {Process: 7, Call: 1, Credit: 9}, {Process: 7, Call: 1, Cancel: true},
			{Process: 7, Call: 1, Parts: []*wire.Part{{Stop: 2, Outcome: 1}}}, {Process: 7, Call: 1, Detach: true},
		},
	}))
	f.Add(messages(&wire.Hello{Protocol: grid.Protocol, Introduce: true, Cluster: []*wire.Record{peer}}))
	host := fuzzHost(f)
	f.Fuzz(func(t *testing.T, sent []byte) {
		node := grid.NewNode(grid.Options{OnEvicted: func(error) {}})
		defer node.Close()
		node.Handle("echo", func(ctx context.Context, task *grid.Task) error { return task.Emit(ctx, grid.Chunk{Data: task.Body}) })
		require.NoError(t, node.Join(&wire.Record{Id: "self", X: 1, Y: 1, Server: server}, nil))
		host.NewDialer(node.Host(), aloof{})

		script := newScript(sent)
		s := &socket{Conn: script, in: bufio.NewReader(script)}
		c := &conn{socket: s, secure: plain{s}, in: bufio.NewReader(s)}
		_ = host.handshake(t.Context(), c, host.accept) // most inputs are refused
		<-script.closed

		// A neighbour may remove the cell. Otherwise the cell still works.
		if node.Map().Self != nil {
			answer := node.Ask(t.Context(), grid.Spec{Kind: "echo", Body: []byte("alive"), Cells: []grid.Coord{{X: 1, Y: 1}}})[0]
			require.Equal(t, "alive", string(answer.Data), answer.Fault)
		}
	})
}

// plain stands in for TLS, as if the peer had proved the secret.
type plain struct{ *socket }

func (plain) Handshake() error         { return nil }
func (plain) Binding() ([]byte, error) { return nil, nil }

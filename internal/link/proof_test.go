package link

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

// end is a cell with a process and a secret file of its own. It never dials, so a link that ends stays so.
type end struct {
	host *Host
	node *grid.Node
	self *wire.Record
}

func (e end) hold(t *testing.T, secrets ...string) {
	require.NoError(t, os.WriteFile(e.host.secrets.path, []byte(strings.Join(secrets, "\n")), 0o600))
}

func (e end) linked() bool { return e.node.Map().Self.Links != 0 }

func linkedPair(t *testing.T, secret string) (a, b end) {
	server := &wire.Server{Id: "s", Name: "main", Polygon: "((0,0),(0,9),(9,9),(9,0))"}
	start := func(id string, x int32) end {
		path := filepath.Join(t.TempDir(), "secret")
		require.NoError(t, os.WriteFile(path, []byte(secret), 0o600))
		host, err := NewHost(path, grid.DefaultDeadAfter, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		go host.Review(t.Context())
		node := grid.NewNode(grid.Options{})
		t.Cleanup(node.Close)
		require.NoError(t, node.Join(&wire.Record{Id: id, X: x, Y: 1, Server: server}, nil))
		return end{host, node, node.Map().Self.Record}
	}
	attach := func(own, other end, socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn) {
		assert.NoError(t, own.host.handshake(t.Context(), newConn(socket, side, own.host.keys().tlsConfig()),
			func(_ context.Context, c *conn) (*grid.Node, *wire.Record, error) {
				return own.node, other.self, c.secure.Handshake()
			}))
	}
	a, b = start("a", 1), start("b", 2)
	near, far := net.Pipe()
	go attach(a, b, near, tls.Client)
	attach(b, a, far, tls.Server)
	return a, b
}

func TestRotationsKeepTheLink(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			old := NewSecret()
			a, b := linkedPair(t, old)
			for range 2 {
				next := NewSecret()
				for _, secrets := range [][]string{{old, next}, {next, old}, {next}} {
					for _, e := range []end{a, b} {
						e.hold(t, secrets...)
						time.Sleep(pause)
					}
				}
				old = next
			}
			time.Sleep(time.Minute)
			assert.True(t, a.linked() && b.linked(), pause)
		})
	}
}

func TestASlipOfTheFileKeepsTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secret := NewSecret()
		a, b := linkedPair(t, secret)
		for _, slip := range []func(){
			func() { a.hold(t) },
			func() { require.NoError(t, os.Remove(a.host.secrets.path)) },
			func() { a.hold(t, NewSecret(), secret) }, // put first too early
			func() {
				a.hold(t, secret[:minSecret]) // half written
				time.Sleep(grid.DefaultDeadAfter)
				a.hold(t, secret)
			},
		} {
			slip()
			time.Sleep(time.Minute)
			require.True(t, a.linked() && b.linked())
		}
	})
}

func TestAWithdrawnSecretKeepsNoLink(t *testing.T) {
	for withdraws := range 2 {
		synctest.Test(t, func(t *testing.T) {
			a, b := linkedPair(t, NewSecret())
			time.Sleep(time.Minute)
			require.True(t, a.linked() && b.linked())

			[]end{a, b}[withdraws].hold(t, NewSecret())
			time.Sleep(2 * grid.DefaultDeadAfter)
			synctest.Wait()
			assert.False(t, a.linked() || b.linked())
		})
	}
}

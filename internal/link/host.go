// Package link connects cells to their neighbours: over mutual TLS between processes, and in memory within one.
//
// A link is one long-lived connection that carries every call both ways, whichever side dialled it.
// The grid does its own heartbeats, batching and flow control, so the transport only delimits messages.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/rawnet"
)

// Host is one process's port for neighbours, shared by its cells.
type Host struct {
	secrets   secrets
	dialer    *Dialer
	deadAfter time.Duration
	logger    *slog.Logger

	mu    sync.Mutex
	links map[*provenConn]struct{}

	unreadable atomic.Bool // the secret file, when last tried
}

// NewHost reads the grid's secrets from a file.
func NewHost(secretFile string, deadAfter time.Duration, logger *slog.Logger) (*Host, error) {
	h := &Host{secrets: secrets{path: secretFile}, deadAfter: deadAfter, logger: logger, links: map[*provenConn]struct{}{}}
	return h, h.secrets.reload()
}

// keys reads the secret file again.
func (h *Host) keys() *keyring {
	err := h.secrets.reload()
	if known := h.unreadable.Swap(err != nil); err != nil && !known {
		h.logger.Warn("keeping the secrets read earlier", "error", err)
	}
	return h.secrets.keys.Load()
}

// Serve accepts neighbours until the listener is closed.
func (h *Host) Serve(ctx context.Context, listener net.Listener) {
	var handshakes sync.WaitGroup
	defer handshakes.Wait()
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of file descriptors, until handshakes time out
			continue
		}
		handshakes.Go(func() {
			// The secrets are read only for a client that gets as far as TLS's first message.
			c := newConn(socket, tls.Server, &tls.Config{
				GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return h.keys().tlsConfig(), nil },
			})
			if err := h.handshake(ctx, c, h.accept); err != nil {
				h.logger.Debug("refused a connection", "from", socket.RemoteAddr().String(), "error", err)
			}
		})
	}
}

// handshake runs one side of the greetings within a time limit, and attaches the link if they give a peer.
func (h *Host) handshake(ctx context.Context, c *conn, greet func(context.Context, *conn) (*grid.Node, *wire.Record, error)) error {
	ctx, cancel := context.WithTimeout(ctx, h.deadAfter)
	defer cancel()
	stop := context.AfterFunc(ctx, c.Close)
	node, peer, err := greet(ctx, c)
	leads := peer != nil && grid.Leads(node.Hello(grid.At(peer)).GetFrom(), peer)
	if err == nil && peer != nil && !leads {
		// The leader's first batch says that it has kept this connection.
		c.first = &wire.Batch{}
		err = c.read(c.first)
	}
	if !stop() || err != nil || peer == nil {
		c.Close()
		return explain(errors.Join(err, ctx.Err()))
	}
	node.Attach(peer, &provenConn{conn: c, host: h, leads: leads})
	return nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, errWrongSecret) || err != nil && strings.Contains(err.Error(), "tls: bad certificate"):
		return grid.Faultf(codeWrongSecret, "the two cells have different secrets").
			WithHint("Give both the same --secret-file, or add each one's first line to the other's file.")
	case errors.Is(err, context.DeadlineExceeded):
		return grid.Faultf(grid.CodeUnreachable, "it did not answer in time")
	}
	return err
}

const codeWrongSecret = "28000"

func (h *Host) accept(ctx context.Context, c *conn) (*grid.Node, *wire.Record, error) {
	hello := &wire.Hello{}
	if err := c.read(hello); err != nil {
		return nil, nil, err
	}
	if err := grid.CheckProtocol(hello); err != nil {
		return nil, nil, refuse(c, err)
	}
	if hello.GetIntroduce() {
		return nil, nil, h.meet(ctx, c, hello)
	}
	var refusal error = grid.Faultf(grid.CodeRefused, "no cell at %v runs at this address", grid.Coord{X: hello.GetToX(), Y: hello.GetToY()})
	for _, node := range h.dialer.nodes.At(grid.Coord{X: hello.GetToX(), Y: hello.GetToY()}) {
		if refusal = node.Admit(hello); refusal != nil {
			continue
		}
		verdict := &wire.Hello{}
		if err := exchange(c, node.Hello(grid.At(hello.GetFrom())), verdict); err != nil {
			h.dialer.refused(node, verdict.GetRefusal())
			return nil, nil, err
		}
		return node, hello.GetFrom(), nil
	}
	return nil, nil, refuse(c, refusal)
}

// exchange sends one greeting and reads the next, which is an error if it is a refusal.
func exchange(c *conn, send, reply *wire.Hello) error {
	if err := c.write(send); err != nil {
		return err
	}
	if err := c.read(reply); err != nil {
		return err
	}
	if reply.GetRefusal() != nil {
		return reply.GetRefusal()
	}
	return nil
}

func refuse(c *conn, why error) error {
	_ = c.write(&wire.Hello{Protocol: grid.Protocol, Refusal: grid.AsFault(why)}) // the connection closes either way
	return why
}

func (h *Host) dial(ctx context.Context, address string, greet func(context.Context, *conn) (*grid.Node, *wire.Record, error)) error {
	socket, err := rawnet.Dialer((&net.Dialer{Timeout: h.deadAfter / 2}).DialContext)(ctx, "tcp", address)
	if err != nil {
		return err
	}
	return h.handshake(ctx, newConn(socket, tls.Client, h.keys().tlsConfig()), greet)
}

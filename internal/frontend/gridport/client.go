package gridport

import (
	"bufio"
	"bytes"
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"github.com/narugn/narugn/internal/frontend/listener"
)

const (
	// A session reads this many messages, or bytes, ahead of the one it works on.
	readAheadMessages = 64
	readAheadBytes    = 1 << 20
	writeBufferBytes  = 16 << 10
)

// client is the session's side of the socket. It reads on a goroutine of its
// own, which is how a statement's work stops as soon as the client hangs up.
type client struct {
	out      *bufio.Writer
	sendErr  error
	messages chan received
	backlog  *semaphore.Weighted
	charset  func() charset
}

type received struct {
	message pgproto3.FrontendMessage
	weight  int64
}

func newClient(conn *listener.Conn, inForce func() charset) *client {
	return &client{
		out:      bufio.NewWriterSize(conn.Net, writeBufferBytes),
		messages: make(chan received, readAheadMessages),
		backlog:  semaphore.NewWeighted(readAheadBytes),
		charset:  inForce,
	}
}

// read queues the client's messages until the connection fails or ctx ends.
func (c *client) read(ctx context.Context, conn *listener.Conn) error {
	for {
		borrowed, err := conn.Receive()
		if err != nil {
			return err
		}
		message, size := own(borrowed)
		weight := int64(min(size, readAheadBytes))
		if err := c.backlog.Acquire(ctx, weight); err != nil {
			return err
		}
		select {
		case c.messages <- received{message, weight}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// own copies a message out of the decoder's memory, which the next one reuses,
// and returns about how many bytes it holds.
func own(message pgproto3.FrontendMessage) (pgproto3.FrontendMessage, int) {
	switch m := message.(type) {
	case *pgproto3.Query:
		return new(*m), len(m.String)
	case *pgproto3.Parse:
		parse := *m
		parse.ParameterOIDs = slices.Clone(m.ParameterOIDs)
		return &parse, len(m.Name) + len(m.Query)
	case *pgproto3.Bind:
		bind := *m
		bind.Parameters = make([][]byte, len(m.Parameters))
		for i, value := range m.Parameters {
			bind.Parameters[i] = bytes.Clone(value)
		}
		return &bind, bindSize(m)
	case *pgproto3.Describe:
		return new(*m), len(m.Name)
	case *pgproto3.Execute:
		return new(*m), len(m.Portal)
	case *pgproto3.Close:
		return new(*m), len(m.Name)
	default:
		return message, 0 // Only its type is looked at.
	}
}

func bindSize(bind *pgproto3.Bind) int {
	const sliceHeader = 24
	size := len(bind.DestinationPortal) + len(bind.PreparedStatement)
	for _, value := range bind.Parameters {
		size += sliceHeader + len(value)
	}
	return size
}

func (c *client) receive(ctx context.Context) (pgproto3.FrontendMessage, error) {
	select {
	case next := <-c.messages:
		c.backlog.Release(next.weight)
		return next.message, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// send buffers a message. The next flush reports any error.
func (c *client) send(message pgproto3.BackendMessage) {
	encoded, err := c.charset().message(message).Encode(c.out.AvailableBuffer())
	if err != nil {
		c.sendErr = err
	}
	_ = c.write(encoded) // The writer keeps its error.
}

// write buffers messages that are already encoded.
func (c *client) write(messages []byte) error {
	_, err := c.out.Write(messages)
	return err
}

func (c *client) flush() error {
	if c.sendErr != nil {
		return c.sendErr
	}
	return c.out.Flush()
}

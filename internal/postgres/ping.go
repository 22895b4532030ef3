package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
)

// Pong is the database's answer to a ping.
type Pong struct {
	Output string
	At     time.Time // by the database's clock
}

// Pinger answers pings on a connection of its own, so that a full pool does not stop them.
// Pings that come together share a round trip, each in a transaction of its own.
// Nothing else may do that, since only a ping is sure never to wait for a lock.
type Pinger struct {
	// Dial opens the connection.
	Dial func() (*Conn, error)

	conn     atomic.Pointer[Conn]
	out      []byte
	extended time.Time // when the socket's deadline was last moved

	mu      sync.Mutex
	queue   []*ping
	sending bool
	crowded bool // the last round trip was shared, or waited for
}

type ping struct {
	Pong
	err  error
	turn chan bool // true: it is this ping's turn to send the queue; false: it has its answer
}

// maxPings in one round trip fit the socket's buffers, so that writing them cannot wait for reading.
const maxPings = 128

var (
	pingStatements = map[string]string{
		"ping": "SELECT 'OK'::pg_catalog.text, pg_catalog.clock_timestamp()", "begin": "BEGIN", "chain": "COMMIT AND CHAIN", "commit": "COMMIT",
	}
	pingBegin, pingChain, pingCommit = runPrepared("begin"), runPrepared("chain"), runPrepared("commit")

	pingMessages  = encodeAll(&pgproto3.Bind{PreparedStatement: "ping", ResultFormatCodes: []int16{pgtype.BinaryFormatCode}}, &pgproto3.Execute{})
	syncMessage   = encodeAll(&pgproto3.Sync{})
	postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
)

func runPrepared(name string) []byte {
	return encodeAll(&pgproto3.Bind{PreparedStatement: name}, &pgproto3.Execute{})
}

// Ping reads an answer from the database.
func (p *Pinger) Ping() (Pong, error) {
	mine := &ping{}
	p.mu.Lock()
	p.queue = append(p.queue, mine)
	if p.sending {
		mine.turn = make(chan bool, 1)
		p.mu.Unlock()
		if !<-mine.turn {
			return mine.Pong, mine.err
		}
		p.mu.Lock()
	}
	if p.sending = true; p.crowded {
		// The pings that came in the same message have yet to be scheduled.
		p.mu.Unlock()
		runtime.Gosched()
		p.mu.Lock()
	}
	count := min(len(p.queue), maxPings)
	batch := p.queue[:count]
	p.crowded = count > 1 || mine.turn != nil
	p.queue = slices.Clone(p.queue[count:])
	p.mu.Unlock()

	err := p.send(batch)
	p.mu.Lock()
	if p.sending = len(p.queue) > 0; p.sending {
		p.queue[0].turn <- true
	}
	p.mu.Unlock()
	for _, other := range batch[1:] {
		other.err = err
		other.turn <- false
	}
	return mine.Pong, err
}

func (p *Pinger) send(batch []*ping) error {
	if c := p.conn.Load(); c != nil {
		err := p.exchange(c, batch)
		if err == nil {
			return nil
		}
		p.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return NotRun("its database does not answer")
		}
	}
	// There is no connection yet, or the server had closed it.
	c, err := p.dial()
	if err != nil {
		return err
	}
	if err := p.exchange(c, batch); err != nil {
		p.Close()
		return grid.Ended(grid.Unreachable, ConnectFault(err))
	}
	return nil
}

func (p *Pinger) dial() (*Conn, error) {
	c, err := p.Dial()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	for name, sql := range pingStatements {
		if _, err := c.pgx.PgConn().Prepare(ctx, name, sql, nil); err != nil {
			c.Abort()
			return nil, grid.Ended(grid.Unreachable, ConnectFault(err))
		}
	}
	p.extended = time.Time{}
	p.conn.Store(c)
	return c, nil
}

func (p *Pinger) exchange(c *Conn, batch []*ping) error {
	socket, frontend := c.pgx.PgConn().Conn(), c.pgx.PgConn().Frontend()
	// Moving a deadline costs more than reading a clock, so it is moved only now and then.
	if now, patience := time.Now(), c.timeout; now.Sub(p.extended) > patience/5 {
		p.extended = now
		if err := socket.SetDeadline(now.Add(patience * 4 / 5)); err != nil {
			return err
		}
	}
	p.out = appendPings(p.out[:0], len(batch))
	if _, err := socket.Write(p.out); err != nil {
		return err
	}
	for answered := 0; ; {
		message, err := frontend.Receive()
		if err != nil {
			return err
		}
		switch m := message.(type) {
		case *pgproto3.DataRow:
			micros := int64(binary.BigEndian.Uint64(m.Values[1]))
			batch[answered].Pong = Pong{string(m.Values[0]), time.UnixMicro(postgresEpoch.UnixMicro() + micros)}
			answered++
		case *pgproto3.ErrorResponse:
			return errors.New(m.Message)
		case *pgproto3.ReadyForQuery:
			return nil
		}
	}
}

// appendPings ends each ping's transaction with COMMIT, since a Sync would also cost the server a write.
func appendPings(out []byte, count int) []byte {
	if count == 1 {
		return append(append(out, pingMessages...), syncMessage...)
	}
	opening := pingBegin
	for range count {
		out, opening = append(append(out, opening...), pingMessages...), pingChain
	}
	return append(append(out, pingCommit...), syncMessage...)
}

// Connected reports whether the pinger has a connection.
func (p *Pinger) Connected() bool { return p.conn.Load() != nil }

// Close ends the connection. The next ping opens another.
func (p *Pinger) Close() {
	if c := p.conn.Swap(nil); c != nil {
		c.Abort()
	}
}

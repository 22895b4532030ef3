package listener

import (
	"crypto/rand"
	"encoding/binary"
	"math"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
)

// cancelKey is a session's process id followed by its secret. Both halves are
// random, so a stranger has 63 bits to guess and not PostgreSQL's 32.
type cancelKey [8]byte

func (k cancelKey) message() *pgproto3.BackendKeyData {
	return &pgproto3.BackendKeyData{ProcessID: binary.BigEndian.Uint32(k[:4]), SecretKey: k[4:]}
}

// cancelKeys finds the session that a cancel request means.
type cancelKeys struct {
	mu    sync.Mutex
	conns map[cancelKey]*Conn
}

func (c *cancelKeys) add(conn *Conn) cancelKey {
	var key cancelKey
	_, _ = rand.Read(key[:]) // It never fails.
	key[0] &= math.MaxInt8   // Clients read the process id as a signed number.
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conns == nil {
		c.conns = map[cancelKey]*Conn{}
	}
	c.conns[key] = conn
	return key
}

func (c *cancelKeys) remove(key cancelKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.conns, key)
}

// cancel acts on a request's key. As in PostgreSQL, a wrong key gets no answer.
func (c *cancelKeys) cancel(key []byte) {
	if len(key) != len(cancelKey{}) {
		return
	}
	c.mu.Lock()
	conn := c.conns[cancelKey(key)]
	c.mu.Unlock()
	if conn != nil {
		conn.cancel()
	}
}

package listener

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/jackc/pgerrcode"
)

// seats counts the sessions of one kind against their limit.
type seats chan struct{}

func (s seats) take() error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return refusal(pgerrcode.TooManyConnections, "Close a connection, or use another cell's port.",
			"too many connections: this process takes %d", cap(s))
	}
}

func (s seats) leave() { <-s }

// pendingSockets holds the sockets that have not logged in yet. At its limit
// a newcomer pushes out the oldest socket of the host that holds the most.
// Refusing the newcomer instead would let silent sockets lock everybody out.
type pendingSockets struct {
	limit int

	mu      sync.Mutex
	sockets []*pendingSocket // oldest first
}

type pendingSocket struct {
	host  netip.Addr
	abort func()
}

// enter adds a socket and returns the function that takes it out again.
func (p *pendingSockets) enter(host netip.Addr, abort func()) (leave func()) {
	socket := &pendingSocket{host: host, abort: abort}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.sockets) >= p.limit {
		victim := p.oldestOfBusiestHost()
		victim.abort()
		p.remove(victim)
	}
	p.sockets = append(p.sockets, socket)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.remove(socket)
	}
}

func (p *pendingSockets) remove(socket *pendingSocket) {
	p.sockets = slices.DeleteFunc(p.sockets, func(other *pendingSocket) bool { return other == socket })
}

func (p *pendingSockets) oldestOfBusiestHost() *pendingSocket {
	held := map[netip.Addr]int{}
	for _, socket := range p.sockets {
		held[socket.host]++
	}
	// MaxFunc gives the first of equals, which is the oldest.
	return slices.MaxFunc(p.sockets, func(a, b *pendingSocket) int { return held[a.host] - held[b.host] })
}

// hostOf returns the client's address, or the zero Addr if it is not TCP.
func hostOf(socket net.Conn) netip.Addr {
	if addr, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		return addr.AddrPort().Addr().Unmap()
	}
	return netip.Addr{}
}

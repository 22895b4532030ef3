package grid

import "github.com/narugn/narugn/grid/wire"

// The refusals that concern a cell's own right to its place.
var (
	ErrRemoved = Faultf("NG001", "this cell was removed from the grid").
			WithHint("Its data is untouched. To bring it back, configure it again.")
	ErrCopy = Faultf("NG002", "this database is a copy of a cell that is still running").
		WithHint("Stop the original first. To use the copy as an ordinary database, run \"narugn uninstall\" on it.")
)

// Hello introduces the node to the cell at a place.
func (n *Node) Hello(to Coord) *wire.Hello {
	n.mu.Lock()
	defer n.mu.Unlock()
	hello := &wire.Hello{Protocol: Protocol, From: n.self, Named: n.Named, ToX: to.X, ToY: to.Y}
	if known := n.view.mapFor(n).Holder(to); known != nil {
		hello.Knows = known.Id
	}
	return hello
}

// CheckProtocol refuses a cell that speaks another version of the messages.
func CheckProtocol(hello *wire.Hello) error {
	if hello.GetProtocol() != Protocol {
		return Faultf(CodeProtocol, "one cell speaks protocol version %d and the other %d", hello.GetProtocol(), Protocol).
			WithHint("Run releases of Narugn with the same protocol version on all cells.")
	}
	return nil
}

// Admit says why the cell that sent hello may not link to this one.
//
// Sharing the secret is not enough. One of the cells must have the other, or some cell of the
// other's server, on its map, which only configuration puts there.
func (n *Node) Admit(hello *wire.Hello) error {
	if err := CheckProtocol(hello); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	peer, m := hello.GetFrom(), n.view.mapFor(n)
	if m.Self == nil || peer.GetId() == "" {
		return Faultf(CodeNotReady, "the cell is not configured")
	}
	if _, adjacent := m.Self.At.Towards(At(peer)); !adjacent || m.Self.At != (Coord{hello.GetToX(), hello.GetToY()}) {
		return Faultf(CodeRefused, "cell %v is not the neighbour that cell %v is looking for", m.Self.At, At(peer))
	}
	known, holder := n.view.records[peer.GetId()], m.Holder(At(peer))
	switch {
	case known.GetRemoved():
		return ErrRemoved
	case (known == nil || peer.GetVacant()) && (hello.GetKnows() != m.Self.Id || m.Self.Vacant) && m.Server(peer.GetServer().GetId()) == nil:
		return Faultf(CodeRefused, "cells %v and %v belong to different clusters", m.Self.At, At(peer)).
			WithHint("Join the clusters with api_connect.")
	case known.GetMoves() > peer.GetMoves() && !hello.GetNamed():
		return ErrCopy
	case holder == nil || !holder.Reachable || holder.Vacant && !peer.GetVacant():
		return nil
	case holder.Id != peer.GetId() || peer.GetVacant() && holder.Boot != peer.GetBoot():
		return Faultf(CodeDuplicate, "another cell is running at %v", holder.At)
	case holder.Boot != peer.GetBoot():
		// A cell that has just restarted hears this too, until its old links are found dead.
		return ErrCopy
	}
	return nil
}

// NoteRefusal tells the grid why the neighbour in a direction answers but is not linked. An empty reason clears it.
func (n *Node) NoteRefusal(d Direction, reason string) {
	n.Publish(func(r *wire.Record) {
		if delete(r.Refusals, uint32(d)); reason == "" || r.GetLinks()&(1<<d) != 0 {
			return
		}
		if r.Refusals == nil {
			r.Refusals = map[uint32]string{}
		}
		r.Refusals[uint32(d)] = reason
	})
}

// Connect links two nodes of one process in memory, if each admits the other.
func Connect(a, b *Node) error {
	ends, other := Pipe()
	return ConnectBy(a, b, ends, other)
}

// ConnectBy is [Connect] over the two ends of a given connection.
func ConnectBy(a, b *Node, aEnd, bEnd Conn) error {
	fromA := a.Hello(At(b.Hello(Coord{}).GetFrom()))
	fromB := b.Hello(At(fromA.GetFrom()))
	if err := b.Admit(fromA); err != nil {
		return err
	}
	if err := a.Admit(fromB); err != nil {
		return err
	}
	if Leads(fromB.GetFrom(), fromA.GetFrom()) {
		a, b, aEnd, bEnd, fromA, fromB = b, a, bEnd, aEnd, fromB, fromA
	}
	if a.Attach(fromB.GetFrom(), aEnd) {
		b.Attach(fromA.GetFrom(), bEnd)
	}
	return nil
}

// Leads reports whether cell a chooses which connection to keep when a and b dial each other at once.
// The other attaches a connection only once the leader has.
func Leads(a, b *wire.Record) bool { return At(a).Compare(At(b)) < 0 }

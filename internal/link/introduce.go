package link

import (
	"context"
	"net"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

// Introduce offers a node's cluster to the cell process at an address. If that one accepts it,
// having checked the merge, Introduce returns the records of the other cluster.
func (d *Dialer) Introduce(ctx context.Context, node *grid.Node, address string) ([]*wire.Record, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, grid.Faultf(grid.CodeBadParameter, "the address is not of the form host:port").
			WithHint("Give the address that the other cell's process has for neighbours (--listen, port 7400 by default).")
	}
	reply := &wire.Hello{}
	err := d.host.dial(ctx, address, func(_ context.Context, c *conn) (*grid.Node, *wire.Record, error) {
		hello := node.Hello(grid.Coord{})
		hello.Introduce, hello.Cluster = true, node.Records()
		return nil, nil, exchange(c, hello, reply)
	})
	if reply.GetRefusal() != nil {
		return nil, reply.GetRefusal()
	}
	if err != nil {
		fault := grid.Faultf(grid.CodeUnreachable, "cannot connect to a cell at %s: %v", address, err).
			WithHint("Check that \"narugn serve\" runs there, and that this is its port for neighbours (--listen).")
		if cause := grid.AsFault(err); cause.GetCode() == codeWrongSecret {
			fault.Code, fault.Hint = cause.GetCode(), cause.GetHint()
		}
		return nil, fault
	}
	return reply.GetCluster(), nil
}

// meet answers an introduction for one of this process's cells, preferring one that is new to the caller.
func (h *Host) meet(ctx context.Context, c *conn, hello *wire.Hello) error {
	known := map[string]bool{}
	for _, r := range hello.GetCluster() {
		known[r.GetId()] = true
	}
	configured := h.dialer.nodes.Servers()
	if len(configured) == 0 {
		return refuse(c, grid.Faultf(grid.CodeNotReady, "the cell at that address is not configured").WithHint("Run configure_cell there first."))
	}
	node := configured[max(0, slices.IndexFunc(configured, func(node *grid.Node) bool { return !known[node.Map().Self.GetId()] }))]
	if err := h.dialer.peers.Merge(ctx, node, hello.GetCluster()); err != nil {
		return refuse(c, err)
	}
	return c.write(&wire.Hello{Protocol: grid.Protocol, Cluster: node.Records()})
}

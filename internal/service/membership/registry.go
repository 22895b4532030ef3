package membership

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/link"
	"github.com/narugn/narugn/internal/postgres/database"
)

// Registry is the membership that a process's cells have in common: their links to other processes, and their maps.
type Registry struct {
	nodes  *grid.Host
	dialer *link.Dialer
	looks  singleflight.Group
	due    chan struct{} // for work that no change of a map announces

	mu      sync.Mutex
	cells   map[*grid.Node]*Service
	servers map[*database.Server]*advertisement

	saving sync.Mutex
	saved  map[*Service]map[string]*wire.Record // for each keeper, as last written, by id
}

// NewRegistry makes the registry of a host's nodes, which links them through a port.
func NewRegistry(nodes *grid.Host, port *link.Host) *Registry {
	r := &Registry{
		nodes: nodes, cells: map[*grid.Node]*Service{}, servers: map[*database.Server]*advertisement{},
		saved: map[*Service]map[string]*wire.Record{}, due: make(chan struct{}, 1),
	}
	r.dialer = port.NewDialer(nodes, r)
	return r
}

func (r *Registry) serviceOf(node *grid.Node) *Service {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cells[node]
}

// placed is a cell that has its place.
type placed struct {
	*Service
	self *grid.Member
}

// byServer returns the cells that have a place, in order, for each server.
func (r *Registry) byServer() map[string][]placed {
	r.mu.Lock()
	services := slices.Collect(maps.Values(r.cells))
	r.mu.Unlock()
	cells := map[string][]placed{}
	for _, s := range services {
		if self := s.Node.Map().Self; self != nil {
			cells[self.GetServer().GetId()] = append(cells[self.GetServer().GetId()], placed{s, self})
		}
	}
	for _, list := range cells {
		slices.SortFunc(list, func(a, b placed) int { return a.self.At.Compare(b.self.At) })
	}
	return cells
}

// Run keeps the cells linked, and their maps stored, until ctx ends.
func (r *Registry) Run(ctx context.Context) {
	var dialing sync.WaitGroup
	defer dialing.Wait()
	dialing.Go(func() { r.dialer.Run(ctx) })
	for {
		changed := r.nodes.Changed()
		var retry <-chan time.Time
		if _, err := r.saveEverywhere(ctx); cmp.Or(err, r.tidy(ctx), r.advertise(ctx)) != nil {
			retry = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-retry:
		case <-r.due:
		case <-changed:
			backoff.Sleep(ctx, 100*time.Millisecond) // changes come in bursts
		}
	}
}

// Join gives cells that have started the places that their databases hold, and links them to the neighbours that are
// running, so that their first calls find those. It returns why any cannot have its place.
func (r *Registry) Join(ctx context.Context, cells ...*Service) map[*Service]error {
	refused := map[*Service]error{}
	// Those that know the most go first, so that a removed or superseded cell is found out before it joins.
	cells = slices.SortedStableFunc(slices.Values(cells), func(a, b *Service) int { return len(b.stored.members) - len(a.stored.members) })
	moves := map[string]uint64{}
	for _, s := range cells {
		moves[s.stored.self.GetId()] = max(moves[s.stored.self.GetId()], s.stored.self.GetMoves())
	}
	cells = slices.DeleteFunc(cells, func(s *Service) bool {
		if self := s.stored.self; self.GetMoves() < moves[self.GetId()] && !s.Node.Named {
			refused[s] = grid.ErrCopy // it must not keep out the database that has taken over from it
		} else if err := s.joinAsStored(ctx); err != nil {
			refused[s] = err
		}
		return refused[s] != nil
	})
	_ = r.advertise(ctx) // Run tries again
	for _, s := range r.settle(ctx, cells) {
		refused[s] = cmp.Or(ctx.Err(), error(grid.ErrCopy))
	}
	for _, s := range cells {
		if refused[s] == nil {
			if err := s.settled(ctx); err != nil {
				refused[s] = err
			}
		}
	}
	backoff.Wake(r.due) // a settled cell may keep the map, and a new one may join
	return refused
}

// settle returns the cells that their neighbours keep saying are running elsewhere.
func (r *Registry) settle(ctx context.Context, cells []*Service) (copies []*Service) {
	// The links of a process that has just died can take DeadAfter to be found dead.
	limited, cancel := context.WithTimeout(ctx, r.nodes.DeadAfter()*3/2)
	defer cancel()
	for range (backoff.Policy{First: 50 * time.Millisecond, Longest: 50 * time.Millisecond}).Tries(limited) {
		finished, before := r.rescan(ctx, time.Second), copies
		copies = slices.DeleteFunc(slices.Clone(cells), func(s *Service) bool {
			// A neighbour that is slow to repeat its refusal has not taken it back.
			self, refused := s.Node.Map().Self, r.dialer.RefusedAsCopy(s.Node) || !finished && slices.Contains(before, s)
			return self == nil || self.Links != 0 || !refused
		})
		if len(copies) == 0 {
			break
		}
	}
	return copies
}

func (r *Registry) rescan(ctx context.Context, limit time.Duration) (finished bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	r.dialer.Rescan(ctx)
	return ctx.Err() == nil
}

// Merge takes another cluster into a node's, or says why the two cannot be one.
func (r *Registry) Merge(ctx context.Context, node *grid.Node, cluster []*wire.Record) error {
	if err := grid.CheckMerge(node.Records(), cluster); err != nil {
		return err
	}
	node.Learn(cluster...)
	_ = r.save(ctx) // the merge is made; Run stores it when the database is back
	return nil
}

// Removed has a node's cell give up its place, which the grid has taken from it.
func (r *Registry) Removed(node *grid.Node) {
	if s := r.serviceOf(node); s != nil {
		go s.Leave()
	}
}

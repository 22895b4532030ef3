package localgrid

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/service/membership"
)

// serverName is the name of a local grid's one server.
const serverName = "local"

// visitsAtOnce bounds how many databases up works in together.
const visitsAtOnce = 4

// visit runs work in each cell's database.
func (s *state) visit(ctx context.Context, work func(context.Context, grid.Coord, *pgx.Conn) error) error {
	server, err := parseServer(s.Server)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(visitsAtOnce)
	for _, at := range s.Size.cells() {
		group.Go(func() error {
			conn, err := connect(ctx, server.database(databaseName(at)))
			if err != nil {
				return err
			}
			defer conn.Close(ctx)
			return work(ctx, at, conn)
		})
	}
	return group.Wait()
}

// place makes the databases cells that know each other and their addresses, so
// that the processes link up as soon as they start. If they are cells already
// and the server has another port now, it tells them that.
func (f *folder) place(ctx context.Context) error {
	config, err := dsn.Parse(f.Server)
	if err != nil {
		return err
	}
	switch connstr := dsn.Server(config); f.PlacedOn {
	case connstr:
		return nil
	case "":
		f.PlacedOn, err = connstr, f.placeNew(ctx, connstr)
	default:
		f.PlacedOn, err = connstr, f.readdress(ctx, connstr)
	}
	if err != nil {
		return fmt.Errorf("place the cells: %w", err)
	}
	return f.save()
}

func (s *state) placeNew(ctx context.Context, connstr string) error {
	server, err := membership.NewServer(serverName, "Started by narugn up", s.Size.area().Polygon(), connstr, connstr)
	if err != nil {
		return err
	}
	var members []*wire.Record
	records, addresses := map[grid.Coord]*wire.Record{}, s.linkAddresses()
	for _, at := range s.Size.cells() {
		record := membership.NewCell(server, at, databaseName(at))
		record.Address, records[at] = addresses[at], record
		members = append(members, record)
	}
	return s.visit(ctx, func(ctx context.Context, at grid.Coord, conn *pgx.Conn) error {
		return membership.Place(ctx, conn, records[at], members)
	})
}

// readdress also replaces the neighbours' addresses, which in a copy of a folder are the original's.
func (s *state) readdress(ctx context.Context, connstr string) error {
	addresses := s.linkAddresses()
	return s.visit(ctx, func(ctx context.Context, _ grid.Coord, conn *pgx.Conn) error {
		self, members, err := membership.Read(ctx, conn)
		if err != nil || self == nil {
			return err
		}
		for _, member := range members {
			if address, ours := addresses[grid.At(member)]; ours {
				member.Address = address
			}
		}
		self.Server.Connstr, self.Server.LocalConnstr = connstr, connstr
		self.Server.Version++
		return membership.Place(ctx, conn, self, members)
	})
}

func (s *state) linkAddresses() map[grid.Coord]string {
	addresses := map[grid.Coord]string{}
	for _, p := range s.Processes {
		for _, at := range p.Cells {
			addresses[at] = p.linkAddress()
		}
	}
	return addresses
}

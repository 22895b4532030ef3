package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

// NewServer checks a server's description and gives it an id.
func NewServer(name, fullName, polygon, connstr, localConnstr string) (*wire.Server, error) {
	if name == "" {
		return nil, grid.Faultf(grid.CodeBadParameter, "a server needs a name")
	}
	if len(name) > maxText || len(fullName) > maxText {
		return nil, grid.Faultf(grid.CodeLimit, "a server's names have at most %d bytes", maxText)
	}
	_, err := grid.ParsePolygon(polygon)
	if err = cmp.Or(err, checkConnstr("connstr", connstr), checkConnstr("local_connstr", localConnstr)); err != nil {
		return nil, err
	}
	return &wire.Server{Id: uuid.NewString(), Name: name, FullName: fullName, Polygon: polygon, Connstr: connstr, LocalConnstr: localConnstr}, nil
}

// NewCell returns the record of a cell that has never run.
func NewCell(server *wire.Server, at grid.Coord, database string) *wire.Record {
	return &wire.Record{Id: uuid.NewString(), X: at.X, Y: at.Y, Server: server, Database: database}
}

// NextMove returns the Moves of a database that takes over a cell. It is at least the time, so
// that of two copies of one dump, which know nothing of each other, the one named later wins.
func NextMove(moves uint64) uint64 { return max(moves+1, uint64(time.Now().UnixMilli())) }

// ServerAs returns a copy of a cell's server with the newest polygon on the map. The connection
// strings stay the cell's own, since one that has been restored elsewhere has others.
func ServerAs(m *grid.Map, cell *wire.Record) *wire.Server {
	server := proto.CloneOf(cell.GetServer())
	if newest := m.Server(server.GetId()); newest != nil {
		server.Polygon, server.Version = newest.GetPolygon(), newest.GetVersion()
	}
	return server
}

// Read returns what a database has stored: its own record, or nil if it is not configured, and every member's.
func Read(ctx context.Context, conn *pgx.Conn) (self *wire.Record, members []*wire.Record, err error) {
	var stored []byte
	var own bool
	rows, _ := conn.Query(ctx, `SELECT m.record::text, c.id IS NOT NULL FROM narugn.member m LEFT JOIN narugn.cell c USING (id)`)
	_, err = pgx.ForEachRow(rows, []any{&stored, &own}, func() error {
		record := &wire.Record{}
		if members = append(members, record); own {
			self = record
		}
		return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(stored, record)
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the grid's members: %w", err)
	}
	return self, members, nil
}

// Place makes a database that has the core into the cell self, which knows the given members, in place
// of whatever it was. Check them first, with [grid.Map.Check]. Its process, if it runs, is not told.
func Place(ctx context.Context, conn Beginner, self *wire.Record, members []*wire.Record) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if err := Forget(ctx, tx); err != nil {
			return err
		}
		self := proto.CloneOf(self)
		err := tx.QueryRow(ctx, `INSERT INTO narugn.cell (id, x, y) VALUES ($1, $2, $3)
			RETURNING (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database())`, self.GetId(), self.GetX(), self.GetY()).Scan(&self.DatabaseId)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO narugn.change VALUES (narugn._change_id()::uuid, '', pg_catalog.now(), session_user, 'configuration', '', $1, 'committed')`,
			fmt.Sprintf("make the database cell %v", grid.At(self)))
		if err != nil {
			return err
		}
		return write(ctx, tx, append(slices.DeleteFunc(slices.Clone(toStore(self, members)), func(r *wire.Record) bool { return r.GetId() == self.GetId() }), self))
	})
}

// Beginner is a connection or a transaction.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// Execer is a connection or a transaction.
type Execer interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
}

// Forget makes a database no cell.
func Forget(ctx context.Context, db Execer) error {
	_, err := db.Exec(ctx, `WITH own AS (DELETE FROM narugn.cell) DELETE FROM narugn.member`)
	return err
}

// Tell stores news of other cells in a cell's database, for its process to find when it next starts.
func Tell(ctx context.Context, db Execer, news ...*wire.Record) error { return write(ctx, db, news) }

func write(ctx context.Context, db Execer, records []*wire.Record) error {
	ids, stored := make([]string, len(records)), make([]string, len(records))
	for i, r := range records {
		encoded, err := protojson.Marshal(grid.Stored(r))
		if err != nil {
			return err
		}
		ids[i], stored[i] = r.GetId(), string(encoded)
	}
	_, err := db.Exec(ctx, `INSERT INTO narugn.member (id, record) SELECT id::uuid, record::jsonb FROM unnest($1::text[], $2::text[]) AS r(id, record)
		ON CONFLICT (id) DO UPDATE SET record = excluded.record`, ids, stored)
	return err
}

package deploy

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/logic"
)

func idOf(v logic.Version) grid.LogicVersion {
	return grid.LogicVersion{Number: v.Number, Hash: v.Hash}
}

// inDoubt stands for the cell's version after a commit whose fate is not known. No call is for it.
var inDoubt = grid.LogicVersion{Hash: "in doubt"}

// readHead finds out which version the database holds. The lock waits out a load that is still committing.
func (s *Service) readHead(ctx context.Context, conn *pgx.Conn) error {
	var head grid.LogicVersion
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: "BEGIN; LOCK narugn.logic_version IN SHARE MODE"}, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT coalesce(max(number), 0), coalesce((SELECT hash FROM narugn.logic_version ORDER BY number DESC LIMIT 1), '')
			FROM narugn.logic_version`).Scan(&head.Number, &head.Hash)
	})
	if err != nil {
		return postgres.Fault(err)
	}
	s.setHead(head)
	return nil
}

// head returns the database's version.
func (s *Service) head(ctx context.Context) (grid.LogicVersion, error) {
	if err := s.DB.Available(); err != nil {
		return grid.LogicVersion{}, err
	}
	if s.DB.Logic.Version() == inDoubt {
		if err := s.DB.Use(ctx, func(conn *pgx.Conn) error { return s.readHead(ctx, conn) }); err != nil {
			return grid.LogicVersion{}, grid.Ended(grid.Unreachable, err)
		}
	}
	return s.DB.Logic.Version(), nil
}

func (s *Service) setHead(head grid.LogicVersion) {
	s.DB.Logic.SetVersion(head)
	s.Node.Publish(func(r *wire.Record) { r.LogicVersion, r.LogicHash, r.Behind = head.Number, head.Hash, "" })
}

func (s *Service) history(ctx context.Context) (history logic.History, err error) {
	err = s.DB.Use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT number, parent, hash, restores, origin, absent, settings, loaded_at
			FROM narugn.logic_version ORDER BY number`) // CollectRows returns the error
		history, err = pgx.CollectRows(rows, pgx.RowToStructByPos[logic.Version])
		return err
	})
	return history, postgres.Fault(err)
}

func (s *Service) script(ctx context.Context, version grid.LogicVersion) (script string, err error) {
	err = s.DB.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT script FROM narugn.logic_version WHERE number = $1 AND hash = $2", version.Number, version.Hash).Scan(&script)
	})
	return script, postgres.Fault(err)
}

func record(ctx context.Context, conn *pgx.Conn, v logic.Version, script string) error {
	_, err := conn.Exec(ctx, `INSERT INTO narugn.logic_version (number, parent, hash, script, restores, origin, absent, settings, loaded_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		v.Number, v.Parent, v.Hash, script, v.Restores, v.Origin, append([]string{}, v.Absent...), append([]string{}, v.Settings...), v.LoadedAt)
	return err
}

// fetch asks one cell for a part of its Logic.
func fetch[Request, Value any](ctx context.Context, node *grid.Node, from grid.Coord, op rpc.Method[Request, Value], request Request) (Value, error) {
	a := op.Ask(ctx, node, []grid.Coord{from}, request)[0]
	if a.Outcome != grid.OK {
		return a.Value, postgres.NotRun(fmt.Sprintf("cell %s did not send its Logic: %s", node.Map().Name(from), a.Fault.GetMessage()))
	}
	return a.Value, nil
}

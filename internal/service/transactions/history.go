package transactions

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	recordsOp rpc.Method[[]commit.ID, []Record] = "change.records"
	historyOp rpc.Stream[historyRequest]        = "change.history"
)

type historyRequest struct {
	caller.Identity
	Newest *uint64
}

// History gives a sink each cell's records that a caller may see, or only so many of the newest.
// The rows are c, id, at, role, kind, sql, target and state. A warning names the cells that do not answer.
func (s *Service) History(ctx context.Context, asker caller.Identity, newest *uint64, sink rpc.Sink) ([]grid.Report, error) {
	cells, err := rpc.Select(s.node, grid.Target{})
	if err != nil {
		return nil, err
	}
	return historyOp.Run(ctx, s.node, rpc.Call{Cells: cells, Partial: true, Queues: true}, historyRequest{asker, newest}, sink)
}

func (s *Service) serveHistory(ctx context.Context, rows *rpc.Rows, asked historyRequest) error {
	query := postgres.Text(`SELECT replace(id::text, '-', ''), at, role, kind, sql, target, state FROM narugn.change
		WHERE $1 OR role = $2 ORDER BY change.id DESC LIMIT $3`, strconv.FormatBool(asked.Rights == caller.Admin), asked.Role)
	if query.Params = append(query.Params, nil); asked.Newest != nil {
		query.Params[2] = strconv.AppendUint(nil, *asked.Newest, 10)
	}
	rows.WithCell, rows.Crowd = true, &rpc.Crowd{Waiting: func() bool { return s.db.PoolUse().Waiting > 0 }}
	if err := s.db.UseLong(ctx, func(conn *pgx.Conn) error { return postgres.Exchange(ctx, conn, query, rows) }); err != nil {
		return err
	}
	return rows.Flush()
}

// records asks every cell for its records of some changes.
func (s *Service) records(ctx context.Context, ids []commit.ID) []rpc.Answer[[]Record] {
	return recordsOp.Ask(ctx, s.node, s.node.Map().Places(), ids)
}

func (s *Service) serveRecords(ctx context.Context, _ *grid.Task, ids []commit.ID) (records []Record, err error) {
	if err := s.db.Available(); err != nil {
		return nil, err
	}
	err = (*storage)(s).use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT replace(id::text, '-', ''), role, kind, target, sql, state FROM narugn.change
			WHERE id = ANY ($1::text[]::uuid[])`, ids) // CollectRows returns the error
		records, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Record])
		return err
	})
	return records, err
}

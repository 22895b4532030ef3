package calls

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/setval"
	"github.com/narugn/narugn/internal/rpc"
)

// forDryRun leaves out what no rollback would undo, as far as the text tells, and adds the checks that a commit would make.
func (w *execWork) forDryRun(sink rpc.NoticeSink) error {
	for i, statement := range w.source {
		w.Statements[i].Line = statement.Line
	}
	w.DryRun, w.Statements = true, append(w.Statements, write{Statement: postgres.Statement{SQL: "SET CONSTRAINTS ALL IMMEDIATE"}})
	return w.leaveOutSetval(&setval.Finder{}, sink)
}

// limitDryRun leaves out what this cell's own routines lead to setval.
func (s *Service) limitDryRun(ctx context.Context, w *execWork, sink rpc.NoticeSink) error {
	var finder setval.Finder
	err := s.DB.UseLong(ctx, func(conn *pgx.Conn) error {
		var name, body string
		rows, _ := conn.Query(ctx, setval.RoutinesSQL) // ForEachRow returns the error
		_, err := pgx.ForEachRow(rows, []any{&name, &body}, func() error {
			finder.Define(name, body)
			return nil
		})
		return err
	})
	if err != nil {
		return postgres.Fault(err)
	}
	return w.leaveOutSetval(&finder, sink)
}

func (w *execWork) leaveOutSetval(finder *setval.Finder, sink rpc.NoticeSink) error {
	var kept []write
	for _, statement := range w.Statements {
		call, found := finder.Take(statement.SQL)
		if !found {
			kept = append(kept, statement)
			continue
		}
		warning := grid.Faultf("01000", "the dry run leaves out the statement on line %d, since %v", statement.Line, call)
		if warning.Severity = "WARNING"; sink.Notice(warning) != nil {
			return context.Canceled
		}
	}
	w.Statements = kept
	return nil
}

package main

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/internal/frontend/rowfmt"
)

// outcomePatience is how long a failed call has to settle: enough to give up on a frozen cell at the default --dead-after.
const outcomePatience = 12 * time.Second

// cellOutcome is a row of last_call.
type cellOutcome struct{ Cell, Outcome, Rows, Message, Took string }

// write is call for work that can change cells. However that fails, it prints what became of each cell.
func (s *session) write(ctx context.Context, partial bool, work func() error) error {
	return s.call(ctx, partial, func() error {
		// Behind a pooler the session has made other clients' calls, which are still its last if the work is never sent.
		older, err := s.lastCall(ctx)
		if err != nil {
			return err
		}
		// And only this transaction is sure to have the same session, so it must outlive an error.
		if _, err := s.Exec(ctx, `SAVEPOINT before_call`); err != nil {
			return err
		}
		if err = work(); err != nil {
			s.reportOutcomes(ctx, older)
		}
		return err
	})
}

func (s *session) lastCall(ctx context.Context) ([]cellOutcome, error) {
	rows, _ := s.Query(ctx, `SELECT call.c::text, outcome, concat(rows), concat(message), concat(took)
		FROM narugn.last_call() AS call ORDER BY call.c`) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowToStructByPos[cellOutcome])
}

func (s *session) reportOutcomes(ctx context.Context, older []cellOutcome) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), outcomePatience)
	defer cancel()
	var outcomes []cellOutcome
	_, err := s.Exec(ctx, `ROLLBACK TO before_call; SET LOCAL statement_timeout = 0`)
	if err == nil {
		outcomes, err = s.lastCall(ctx)
	}
	if err != nil {
		heard, which := s.progress.outcomes(), "every cell"
		if s.printOutcomes(heard); len(heard) > 0 {
			which = "the other cells"
		}
		printMessage(s.stderr, "warning", "the outcome on "+which+" is unknown, since this cell no longer answers", "",
			"Check them before you run the command again.")
		return
	}
	if slices.Equal(outcomes, older) {
		return
	}
	if len(s.databases) == 0 {
		_ = s.loadDatabases(ctx) // the outcomes matter, with names or without
	}
	s.printOutcomes(outcomes)
}

// printOutcomes prints nothing for a call that was refused before it began.
func (s *session) printOutcomes(outcomes []cellOutcome) {
	if len(outcomes) == 0 {
		return
	}
	columns := []rowfmt.Column{{Name: "c"}, {Name: "outcome"}, {Name: "rows", Type: pgtype.Int8OID}, {Name: "message"}}
	table := s.databases.NewWriter(s.stderr, rowfmt.Table, columns, 0)
	for _, o := range outcomes {
		_ = table.Row([][]byte{[]byte(o.Cell), []byte(o.Outcome), []byte(o.Rows), []byte(o.Message)}) // standard error has nowhere to complain
	}
	_ = table.Close()
}

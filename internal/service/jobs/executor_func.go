package jobs

import (
	"context"
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/service/jobs/task"
)

// funcExecutor runs a program or a Go function.
type funcExecutor struct {
	task  task.Func
	start int64
	types *pgtype.Map
}

func (*funcExecutor) pure() bool { return false }

func (e *funcExecutor) first() int64 { return e.start }

func (*funcExecutor) close() {}

func (e *funcExecutor) run(ctx context.Context, _, lo, hi int64, payload string) (spill.Text, error) {
	var args []string
	if err := e.types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(payload), &args); err != nil {
		return spill.Text{}, grid.Faultf(grid.CodeBadParameter, "the payload is not a list of strings: %v", err)
	}
	output, err := e.task.Run(ctx, lo, hi, args)
	switch {
	case err == nil:
		return output, nil
	case errors.Is(err, task.ErrTooMuchOutput):
		return spill.Text{}, tooMuchOutput()
	case errors.Is(err, task.ErrNotText):
		return spill.Text{}, grid.Faultf(pgerrcode.CharacterNotInRepertoire, "%v", err).WithHint("Encode other data as text, such as base64.")
	default:
		return spill.Text{}, grid.Faultf(pgerrcode.ExternalRoutineException, "%v", err)
	}
}

func tooMuchOutput() *grid.Fault {
	return grid.Faultf(grid.CodeLimit, "%v", task.ErrTooMuchOutput).WithHint("Use smaller segments.")
}

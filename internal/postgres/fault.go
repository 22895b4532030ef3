package postgres

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
)

// CodeResultFormats replaces PostgreSQL's protocol violation when a statement has more or fewer columns than result formats.
// Its table may have changed since they were chosen.
const CodeResultFormats = "NG013"

// Fault returns an error of the database as the grid carries it. Other errors pass through.
func Fault(err error) error {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return faultOf(pgErr)
	}
	return err
}

func faultOf(e *pgconn.PgError) *grid.Fault {
	// Errors from before login come in the server's own encoding.
	text := func(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
	return &grid.Fault{
		Code: e.Code, Message: text(e.Message), Detail: text(e.Detail), Hint: text(e.Hint), Context: text(e.Where), Position: e.Position,
		Schema: text(e.SchemaName), Table: text(e.TableName), Column: text(e.ColumnName), Constraint: text(e.ConstraintName), DataType: text(e.DataTypeName),
	}
}

// HasCode reports whether an error is the database's own, with one of some SQLSTATEs.
func HasCode(err error, codes ...string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, pgErr.Code)
}

// NotRun is the error of work that the database never got.
func NotRun(reason string) error {
	return grid.Ended(grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "%s", reason))
}

// ConnectFault says briefly why a connection failed. The driver's own text lists every address that it tried.
func ConnectFault(err error) *grid.Fault {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		fault := faultOf(pgErr)
		fault.Message = "its database refused the connection: " + fault.GetMessage()
		return fault
	}
	if fault, ok := errors.AsType[*grid.Fault](err); ok {
		return fault
	}
	reason := err.Error()
	return grid.Faultf(grid.CodeUnreachable, "its database cannot be reached: %s", strings.TrimSpace(reason[strings.LastIndex(reason, "\n")+1:]))
}

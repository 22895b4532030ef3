package gridport

import (
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
)

const writeHint = "The grid port writes only after SET narugn.writes = on, and with a narugn.target. Or call narugn.exec() in a cell's database."

func errWrite(what, hint string) error {
	return grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "cannot execute %s through the grid port", what).WithHint("%s", hint)
}

func unsupported(what, hint string) error {
	return grid.Faultf(pgerrcode.FeatureNotSupported, "the grid port does not support %s", what).WithHint("%s", hint)
}

func errNotifications() error {
	return unsupported("notifications", "Connect to a cell's database to LISTEN, or to call narugn.notify_all().")
}

func errBackwards() error {
	return unsupported("scrolling a cursor", "Rows stream one way: use FETCH with NEXT, ALL or a count from 1.")
}

func tooMany(limit int, what, hint string) error {
	return grid.Faultf(pgerrcode.ProgramLimitExceeded, "a session of the grid port can hold at most %d %s", limit, what).WithHint("%s", hint)
}

func violation(format string, args ...any) error {
	return grid.Faultf(pgerrcode.ProtocolViolation, format, args...)
}

func errAborted() error {
	return grid.Faultf(pgerrcode.InFailedSQLTransaction, "current transaction is aborted, commands ignored until end of transaction block")
}

func cancelled(reason string) *grid.Fault {
	return grid.Faultf(pgerrcode.QueryCanceled, "canceling statement due to %s", reason)
}

// errResultChanged has PostgreSQL's own words, by which drivers know to prepare a statement again.
var errResultChanged = &pgconn.PgError{
	Code:    pgerrcode.FeatureNotSupported,
	Message: "cached plan must not change result type",
	Hint:    "Prepare the statement again. If the cells differ in their columns, name those in place of *.",
	Routine: "RevalidateCachedQuery",
}

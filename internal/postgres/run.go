package postgres

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
)

// Mode is how work ends.
type Mode int

// The modes.
const (
	// ReadOnly is always rolled back, since READ ONLY can be undone from inside.
	ReadOnly Mode = iota
	// Describe gives the sink a statement's shape, and runs nothing.
	Describe
	// Commit runs the statements in one transaction and commits it.
	Commit
	// Alone runs one statement outside any transaction block, as VACUUM needs.
	Alone
	// Step leaves the statements' transaction open, and further work runs inside it, each under a savepoint.
	// See [Conn.Vote] and [Conn.Finish].
	Step
	// Repeat commits one statement that its caller runs again and again, such as a job's segment, at far less cost.
	// No run sees the settings, role, temporary tables or advisory locks of an earlier one.
	// Plans, prepared statements, held cursors, LISTEN and currval last until other work comes.
	Repeat
)

// Statement is one SQL statement and its parameters, in the protocol's terms.
type Statement struct {
	SQL           string
	Params        [][]byte // nil is NULL
	ParamOIDs     []uint32
	ParamFormats  []int16
	ResultFormats []int16
	// Stored has, by position, parameters that are not in memory. They take the place of those in Params.
	Stored map[int]*io.SectionReader `cbor:"-"`
}

// Text returns a statement whose parameters are text.
func Text(sql string, params ...string) Statement {
	s := Statement{SQL: sql, Params: make([][]byte, len(params))}
	for i, param := range params {
		s.Params[i] = append([]byte{}, param...)
	}
	return s
}

// KeepNulls has a parameter, a text[] as PostgreSQL prints it, keep its NULLs whatever the caller's array_nulls.
func (s *Statement) KeepNulls(param int) error {
	if !bytes.Contains(s.Params[param], []byte("NULL")) {
		return nil
	}
	types, array := pgtype.NewMap(), pgtype.Array[*string]{}
	err := types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, s.Params[param], &array)
	if err == nil {
		s.ParamFormats = append(s.ParamFormats, make([]int16, len(s.Params)-len(s.ParamFormats))...)
		s.ParamFormats[param] = pgtype.BinaryFormatCode
		s.Params[param], err = types.Encode(pgtype.TextArrayOID, pgtype.BinaryFormatCode, array, nil)
	}
	return err
}

// Work is what one call runs on a cell.
type Work struct {
	Mode       Mode
	Settings   caller.Settings
	Statements []Statement
	// Record, if it has SQL, is Narugn's own last statement in work of mode [Commit] or [Alone].
	Record Statement
	// MayRestart keeps the connection usable after a cancel.
	MayRestart bool
}

// Shape is what a statement takes and returns.
type Shape struct {
	Params []uint32
	Fields []pgproto3.FieldDescription // nil if it returns no rows
}

// Sink takes the results of work. A row is valid only during the call. An error from it stops the work.
type Sink interface {
	// Shape comes as each statement begins to run.
	Shape(*Shape) error
	Row(values [][]byte) error
	Notice(*grid.Fault) error
}

// Last is the sink that keeps the last shape, and the first value of the last row.
type Last struct {
	Described *Shape
	Value     []byte
}

// Shape keeps the shape.
func (l *Last) Shape(shape *Shape) error {
	l.Described = shape
	return nil
}

// Row keeps the row's first value, which is empty but not nil if the row has none.
func (l *Last) Row(values [][]byte) error {
	if l.Value = []byte{}; len(values) > 0 {
		l.Value = slices.Clone(values[0])
	}
	return nil
}

// Notice drops the notice.
func (*Last) Notice(*grid.Fault) error { return nil }

// Result is what became of work.
type Result struct {
	Rows uint64 // returned or changed
	// Written counts only the rows that the statements themselves say that they have written.
	Written uint64
	Tags    []string // each statement's command tag
	// Failed is the position of the statement that raised the error, or -1.
	Failed int
	// Began is false if that statement was refused before it ran.
	Began bool
	// Recorded says that the work's Record returned a value.
	Recorded bool
}

// Run does the work in one round trip. The error's outcome says whether the work can have committed,
// and [grid.Unreachable] means that it may be run again as if nothing had happened.
func (c *Conn) Run(ctx context.Context, work Work, sink Sink) (Result, error) {
	repeated := work.Mode == Repeat && len(c.kept) > 0
	p, err := c.begin(ctx, work, repeated)
	if err != nil {
		return Result{Failed: -1}, err
	}
	applied := len(p.steps)
	nested := c.steps > 0
	switch {
	case nested && work.Mode == ReadOnly:
		p.own(setReadOnly)
	case nested:
	case work.Mode == ReadOnly:
		p.own(beginReadOnly)
	case work.Mode == Commit || work.Mode == Step:
		p.own(begin)
	}
	first := len(p.steps)
	for _, s := range work.Statements {
		p.statement(s, work.Mode, true)
	}
	if work.Record.SQL != "" && (work.Mode == Commit || work.Mode == Alone) {
		p.record(work.Record)
	}
	decisive := len(p.steps) + 1
	switch {
	case work.Mode == Step:
		p.limitIdling()
		decisive = len(p.steps) + 1
	case nested:
		p.undoTo(c.steps)
		decisive = len(p.steps) + 1
	case work.Mode == ReadOnly:
		p.own(rollback, discardAll)
	case work.Mode == Commit:
		p.own(commit, discardAll)
	}
	p.outlastsCancel = nested || work.Mode == Step || work.MayRestart
	at := p.run(ctx, sink)
	result := Result{Rows: at.rows, Written: at.written, Tags: at.tags, Failed: -1, Began: at.bound, Recorded: at.value != ""}
	if at.err == nil && work.Mode == Step {
		c.steps++
	} else if at.err != nil && nested && (at.done < decisive-1 || work.Mode == Step) {
		_ = c.Undo(c.steps) // a failure breaks the connection, which [Conn.Alive] tells
	}
	if at.err == nil || at.done >= decisive && !at.refused { // only the reset failed, and will be tried again
		return result, nil
	}
	clear(c.kept)
	if failed := at.done - first; failed >= 0 && failed < len(work.Statements) {
		result.Failed = failed
	}
	undone := at.ended && at.done < decisive
	switch {
	case !undone || ctx.Err() != nil || nested:
	case at.done < applied && !repeated && c.learnLacks(ctx, work.Settings):
		return c.Run(ctx, work, sink)
	case repeated && at.mayBeLeftOver():
		return result, NotRun(at.err.Error())
	}
	return result, failure(ctx, at.err, undone || work.Mode == ReadOnly || work.Mode == Describe || work.Mode == Step)
}

// failure gives an error the outcome that is known to be true.
func failure(ctx context.Context, err error, undone bool) error {
	switch {
	case !undone:
		return grid.Ended(grid.Unknown, err)
	case ctx.Err() != nil:
		return grid.Ended(grid.RolledBack, ctx.Err())
	}
	return err
}

// Exchange runs one of Narugn's own statements on the connection that [Conn.Driver] came from, within the driver's
// transaction. It is for rows and parameters too wide for the driver, which holds each whole.
func Exchange(ctx context.Context, driver *pgx.Conn, s Statement, sink Sink) error {
	p := driver.PgConn().CustomData()[connKey].(*Conn).newPipeline()
	p.statement(s, Alone, true)
	return p.run(ctx, sink).err
}

// Apply gives the session a caller's settings, for what the driver runs until the connection is reset.
func (c *Conn) Apply(ctx context.Context, settings caller.Settings) error {
	_, err := c.Run(ctx, Work{Mode: Describe, Settings: settings}, nil)
	return err
}

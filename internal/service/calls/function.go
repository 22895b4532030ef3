package calls

import (
	"context"
	"encoding/binary"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sys/unix"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/spelling"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// maxFunctionName is what PostgreSQL's 63 bytes leave after cell_. It would cut a longer name short.
const maxFunctionName = 58

// BuiltIn are the cell functions that the process provides. This package runs the first two.
var BuiltIn = []string{"ping", "version", "rescan", "logic", "new_server"}

// Function is a call of a cell function.
type Function struct {
	Name    string
	Payload []byte // a text[] as PostgreSQL prints it; nil is NULL
	// Absolute gives each row the time at which it was made, and not that less the time when the call began.
	Absolute bool
	// ReadOnly keeps it from writing.
	ReadOnly bool
}

// Clock says how a cell function's rows give their time.
type Clock struct {
	Began    int64 // in microseconds, by the clock of the caller's database
	Absolute bool
}

// AppendRow appends a row of execute_sync, made at the given time.
func (c Clock) AppendRow(data []byte, at grid.Coord, z int, made time.Time, output string) []byte {
	var when []byte
	if c.Absolute {
		when = timestamp(nil, made)
	} else {
		when = rpc.Interval(made.Sub(time.UnixMicro(c.Began)))
	}
	return rpc.AppendRow(data, []byte(at.String()), strconv.AppendInt(nil, int64(z), 10), when, []byte(output))
}

func timestamp(text []byte, t time.Time) []byte {
	return t.UTC().AppendFormat(text, "2006-01-02T15:04:05.000000+00")
}

type functionWork struct {
	Session  session
	Name     string
	Payload  []byte
	Clock    Clock
	ReadOnly bool
	Record   transactions.Record
}

// Execute runs a cell function on the target's cells. The rows are c, z, dt or t, and output.
func (s *Service) Execute(ctx context.Context, c caller.Caller, target grid.Target, f Function, sink rpc.Sink) ([]grid.Report, error) {
	cells, err := s.admit(target)
	if err != nil {
		return nil, err
	}
	defer s.running.Add(-1)
	call, clock := rpc.CallOf(c, cells), Clock{c.Began.UnixMicro(), f.Absolute}
	switch {
	case f.Name == "ping":
		return pingOp.Run(ctx, s.Node, call, clock, sink)
	case f.Name == "version":
		return versionOp.Run(ctx, s.Node, call, clock, sink)
	case f.Name == "" || len(f.Name) > maxFunctionName:
		return nil, grid.Faultf(grid.CodeUndefinedFunction, "a cell function's name has 1 to %d bytes", maxFunctionName).WithHint("Try execute_sync('ping').")
	}
	session, leave, err := s.enter(ctx, c, target, cells)
	if err != nil {
		return nil, err
	}
	defer leave()
	call = callOf(c, cells, session)
	call.Commits, call.Queues = !f.ReadOnly, true
	return functionOp.Run(ctx, s.Node, call, functionWork{session, f.Name, f.Payload, clock, f.ReadOnly, transactions.NewRecord(c.Role, transactions.KindFunction, target)}, sink)
}

func (s *Service) servePing(ctx context.Context, rows *rpc.Rows, clock Clock) error {
	output, at, err := s.DB.Ping(ctx)
	if err != nil {
		return err
	}
	return rows.Task.Emit(ctx, grid.Chunk{Data: clock.AppendRow(make([]byte, 0, 64), rows.Task.Here(), 1, at, output), Rows: 1})
}

func (s *Service) serveVersion(ctx context.Context, rows *rpc.Rows, clock Clock) error {
	if err := s.DB.Available(); err != nil {
		return err
	}
	var version string
	var now time.Time
	err := s.DB.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT version(), clock_timestamp()`).Scan(&version, &now)
	})
	if err != nil {
		return postgres.Fault(err)
	}
	var chunk grid.Chunk
	for i, output := range []string{version, "Narugn " + s.Version, operatingSystem()} {
		chunk.Data, chunk.Rows = clock.AppendRow(chunk.Data, rows.Task.Here(), i+1, now, output), chunk.Rows+1
	}
	return rows.Task.Emit(ctx, chunk)
}

func operatingSystem() string {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return runtime.GOOS + " " + runtime.GOARCH
	}
	return unix.ByteSliceToString(name.Sysname[:]) + " " + unix.ByteSliceToString(name.Release[:]) + " " + unix.ByteSliceToString(name.Machine[:])
}

func (s *Service) serveFunction(ctx context.Context, tx *transactions.Tx, rows *rpc.Rows, call functionWork) error {
	w, err := s.acquire(ctx, tx, rows.Task, call.Session, call.Name)
	if err != nil {
		return err
	}
	defer w.release()
	rows.WithCell, rows.Crowd = true, &s.crowd
	statement := call.statement(rows.Task)
	if err := statement.KeepNulls(0); err != nil {
		return err
	}
	statement.SQL = wrap(statement.SQL, false, !w.settings.PrintsExactly())
	call.Record.SQL = "cell_" + call.Name
	work := postgres.Work{Mode: w.writing(), Settings: w.settings, Statements: []postgres.Statement{statement}, Record: call.Record.StatementIfWritten()}
	if call.ReadOnly {
		work.Mode = postgres.ReadOnly
	}
	result, err := w.Run(ctx, work, witnessed{rows, tx, true})
	if err == nil {
		if result.Recorded {
			s.Changes.Recorded()
			s.Changes.Log(call.Record, transactions.Committed)
		}
		w.ran([]write{{Statement: statement}}, result)
		// The function has committed, so rows that cannot be sent leave it neither complete nor undone.
		if err := rows.Flush(); err != nil {
			return grid.Ended(grid.Unknown, err)
		}
		return nil
	}
	if result.Failed == 0 && !result.Began && grid.AsFault(err).GetCode() == grid.CodeUndefinedFunction && w.Reset() {
		return unknownFunction(ctx, w, call.Name, err)
	}
	return err
}

func (call functionWork) statement(task *grid.Task) postgres.Statement {
	statement, when := postgres.Statement{
		Params:       [][]byte{call.Payload, binaryWalk(task.Walked)},
		ParamOIDs:    []uint32{pgtype.TextArrayOID, 0},
		ParamFormats: []int16{pgtype.TextFormatCode, pgtype.BinaryFormatCode},
	}, "t"
	if !call.Clock.Absolute {
		when = "t OPERATOR(pg_catalog.-) $3"
		statement.Params = append(statement.Params, appendBinaryTime(nil, call.Clock.Began))
		statement.ParamOIDs = append(statement.ParamOIDs, pgtype.TimestamptzOID)
		statement.ParamFormats = append(statement.ParamFormats, pgtype.BinaryFormatCode)
	}
	statement.SQL = "SELECT z::pg_catalog.int8, " + when + ", output FROM " + pgx.Identifier{"narugn_logic", "cell_" + call.Name}.Sanitize() +
		"($1, $2::narugn.cdt[]) AS f(z, t, output)"
	return statement
}

// binaryWalk returns a cdt[] in binary. Reading it as text would take an eighth of a small function's time.
func binaryWalk(steps []*wire.Step) []byte {
	// PostgreSQL takes any such number for a type that is not built in, since those differ between databases.
	const ownType = 16384
	const cdsBytes = 4 + 2*(8+4)
	const cdtBytes = 4 + 8 + cdsBytes + 8 + 8
	data := make([]byte, 0, 20+len(steps)*(4+cdtBytes))
	put := func(words ...uint32) {
		for _, word := range words {
			data = binary.BigEndian.AppendUint32(data, word)
		}
	}
	put(1, 0, ownType, uint32(len(steps)), 1) // one dimension, no NULL, the elements' type, and the bounds
	for _, step := range steps {
		// A row is its length, its count of columns, and each one's type, length and value.
		put(cdtBytes, 2, ownType)
		put(cdsBytes, 2, pgtype.Int4OID, 4, uint32(step.GetX()), pgtype.Int4OID, 4, uint32(step.GetY()))
		put(pgtype.TimestamptzOID, 8)
		data = appendBinaryTime(data, step.GetMicros())
	}
	return data
}

func appendBinaryTime(data []byte, unixMicros int64) []byte {
	const year2000 = 946_684_800_000_000
	return binary.BigEndian.AppendUint64(data, uint64(unixMicros-year2000))
}

// unknownFunction explains that there is no such cell function, and suggests the nearest that there is.
func unknownFunction(ctx context.Context, w worker, name string, cause error) error {
	rows, _ := w.Driver().Query(ctx, `SELECT DISTINCT pg_catalog.substr(proname, 6) FROM pg_catalog.pg_proc
		WHERE pronamespace = 'narugn_logic'::pg_catalog.regnamespace AND proname LIKE 'cell\_%'`)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if ctx.Err() != nil {
		// The call has already failed, and a bare error here could be shown in place of another cell's better one.
		return grid.Ended(grid.Skipped, ctx.Err())
	}
	if err != nil {
		return cause
	}
	if slices.Contains(names, name) {
		return grid.Faultf(grid.CodeUndefinedFunction, "function cell_%s is not a cell function", name).
			WithHint("Declare it as cell_%s(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text) RETURNS SETOF record.", name)
	}
	names = append(names, BuiltIn...)
	slices.Sort(names)
	nearest := spelling.Nearest(strings.TrimPrefix(strings.ToLower(name), "cell_"), names)
	return grid.Faultf(grid.CodeUndefinedFunction, "there is no cell function %s", strconv.Quote(name)).
		WithHint("Did you mean %q? Names leave out the cell_ prefix, and new functions come with Logic.", nearest)
}

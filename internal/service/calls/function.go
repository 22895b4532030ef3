package calls

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sys/unix"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/calls/callpb"
	"github.com/narugn/narugn/internal/store"
)

// maxFunctionName is what PostgreSQL's 63 bytes leave after cell_. It would cut a longer name short.
const maxFunctionName = 58

// CoreCall is a call of a core function that the calling cell directs itself.
type CoreCall struct {
	Caller
	Function *callpb.Function
	// Targeted is false when the call is for every cell.
	Targeted bool
	Cells    []grid.Coord
	Sink     Sink

	started time.Time
}

// Output returns one row of the call, made now.
func (c *CoreCall) Output(at grid.Coord, z int, output string) error {
	return c.Sink.Rows(AppendOutput(nil, c.Function, at, z, c.Began.Add(time.Since(c.started)), output))
}

// Payload returns the call's arguments. A NULL is nil.
func (c *CoreCall) Payload() ([]*string, error) {
	var payload []*string
	if c.Function.Payload == nil {
		return nil, nil
	}
	err := pgtype.NewMap().Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, []byte(c.Function.GetPayload()), &payload)
	return payload, err
}

// CoreFunction is a cell function that the process provides.
type CoreFunction struct {
	AdminOnly bool
	Run       func(context.Context, *CoreCall) ([]grid.Report, error)
}

// AddCore provides a core function. Use it before the cell starts.
func (s *Service) AddCore(name string, function CoreFunction) { s.core[name] = function }

// Execute runs a cell function on the target's cells. The rows are c, z, dt or t, and output.
func (s *Service) Execute(ctx context.Context, caller Caller, target grid.Target, call *callpb.Function, sink Sink) ([]grid.Report, error) {
	cells, err := s.admit(target)
	if err != nil {
		return nil, err
	}
	defer s.running.Add(-1)
	call.Began = caller.Began.UnixMicro()
	c := &collector{caller: caller, sink: sink}
	switch name := call.GetName(); name {
	case "ping":
		call.Payload = nil
		return s.crawl(ctx, c, kindPing, call, cells)
	case "version":
		return s.crawl(ctx, c, kindFunction, call, cells)
	default:
		if core, isCore := s.core[name]; isCore && core.AdminOnly && !caller.Admin {
			return nil, ErrAdminOnly(name)
		} else if isCore {
			return core.Run(ctx, &CoreCall{caller, call, target.String() != "", cells, sink, time.Now()})
		}
		if name == "" || len(name) > maxFunctionName {
			return nil, grid.Faultf(grid.CodeUndefinedFunction, "a cell function's name has 1 to %d bytes", maxFunctionName).WithHint("Try execute_sync('ping').")
		}
	}
	if err := s.origin.Enter(ctx); err != nil {
		return nil, err
	}
	defer s.origin.Leave()
	call.Session = s.session(caller)
	return s.crawl(ctx, c, kindFunction, call, cells)
}

// ErrAdminOnly refuses something to a member of narugn_user.
func ErrAdminOnly(what string) error {
	return grid.Faultf(grid.CodeForbidden, "only admins may use %s", what).WithHint("An admin can allow it with GRANT narugn_admin TO the role.")
}

func (s *Service) servePing(ctx context.Context, task *grid.Task, call *callpb.Function) error {
	pong, err := s.store.Ping()
	if err != nil {
		return err
	}
	return task.Emit(ctx, grid.Chunk{Data: AppendOutput(make([]byte, 0, 64), call, task.Here(), 1, pong.At, pong.Output), Rows: 1})
}

func (s *Service) serveVersion(ctx context.Context, task *grid.Task, call *callpb.Function) error {
	if problem := s.store.Problem(); problem != "" {
		return grid.Ended(grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "%s", problem))
	}
	var postgres string
	var now time.Time
	err := s.store.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT version(), clock_timestamp()`).Scan(&postgres, &now)
	})
	if err != nil {
		return store.Fault(err)
	}
	var chunk grid.Chunk
	for i, output := range []string{postgres, "Narugn " + s.version, operatingSystem()} {
		chunk.Data, chunk.Rows = AppendOutput(chunk.Data, call, task.Here(), i+1, now, output), chunk.Rows+1
	}
	return task.Emit(ctx, chunk)
}

func operatingSystem() string {
	var name unix.Utsname
	if unix.Uname(&name) != nil {
		return runtime.GOOS + " " + runtime.GOARCH
	}
	return unix.ByteSliceToString(name.Sysname[:]) + " " + unix.ByteSliceToString(name.Release[:]) + " " + unix.ByteSliceToString(name.Machine[:])
}

func (s *Service) serveFunction(ctx context.Context, task *grid.Task, call *callpb.Function) error {
	if call.GetName() == "version" {
		return s.serveVersion(ctx, task, call)
	}
	w, err := s.acquire(ctx, task, call.GetSession(), call.GetName())
	if err != nil {
		return err
	}
	defer w.release()
	rows := newEmitter(ctx, task)
	result, err := w.Run(ctx, store.Work{Mode: store.Commit, Settings: w.settings, Repeats: true, Statements: []store.Statement{functionStatement(task, call)}}, rows)
	if err == nil {
		// The function has committed, so rows that cannot be sent leave it neither complete nor undone.
		if err := rows.flush(); err != nil {
			return grid.Ended(grid.Unknown, err)
		}
		return nil
	}
	if result.Failed == 0 && !result.Began && grid.AsFault(err).GetCode() == grid.CodeUndefinedFunction {
		return s.unknownFunction(ctx, w, call.GetName(), err)
	}
	return err
}

func functionStatement(task *grid.Task, call *callpb.Function) store.Statement {
	var payload []byte
	if call.Payload != nil {
		payload = []byte(call.GetPayload())
	}
	walked := []byte{'{'}
	for _, step := range task.Walked {
		walked = append(append(walked, `"(\"`...), grid.At(step).String()...)
		walked = time.UnixMicro(step.GetMicros()).UTC().AppendFormat(append(walked, `\",`...), "2006-01-02T15:04:05.000000Z")
		walked = append(walked, `)",`...)
	}
	walked[len(walked)-1] = '}'
	statement, when := store.Statement{Params: [][]byte{payload, walked}}, "t"
	if !call.GetAbsolute() {
		when = "t OPERATOR(pg_catalog.-) $3::pg_catalog.timestamptz"
		statement.Params = append(statement.Params, time.UnixMicro(call.GetBegan()).UTC().AppendFormat(nil, "2006-01-02T15:04:05.000000Z"))
	}
	statement.SQL = "SELECT z::pg_catalog.int8, " + when + ", output FROM " + pgx.Identifier{"narugn_logic", "cell_" + call.GetName()}.Sanitize() +
		"($1::pg_catalog.text[], $2::narugn.cdt[]) AS f(z, t, output)"
	return statement
}

// unknownFunction explains that there is no such cell function, and suggests the nearest that there is.
func (s *Service) unknownFunction(ctx context.Context, w worker, name string, cause error) error {
	rows, _ := w.Pgx().Query(ctx, `SELECT DISTINCT pg_catalog.substr(proname, 6) FROM pg_catalog.pg_proc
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
	names = append(slices.AppendSeq(names, maps.Keys(s.core)), "ping", "version")
	slices.Sort(names)
	typed := strings.TrimPrefix(strings.ToLower(name), "cell_")
	nearest := slices.MinFunc(names, func(a, b string) int {
		return levenshtein.ComputeDistance(typed, strings.ToLower(a)) - levenshtein.ComputeDistance(typed, strings.ToLower(b))
	})
	return grid.Faultf(grid.CodeUndefinedFunction, "there is no cell function %s", strconv.Quote(name)).
		WithHint("Did you mean %q? Names leave out the cell_ prefix, and new functions come with Logic.", nearest)
}

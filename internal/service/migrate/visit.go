package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/migrate/folder"
	"github.com/narugn/narugn/logic"
)

// visit is one session on the cell's database. It is a new one, as a tool's would be, and ends with the locks that it took.
type visit struct {
	history
	service *Service
	known   bool // the ledger has been read
	conn    database.Conn
	watch   *lockWatch
	// heard, if set, takes the results and notices of the files' statements.
	heard postgres.Sink
	// settings are those of the caller's that the session did not start with.
	settings caller.Settings
	defaults defaults // as they were when the session began
	wrote    bool     // something of a migration has committed
	used     bool     // a migration has run, and may have changed the session
}

// visit runs some work that is watched from its beginning to its end.
func (s *Service) visit(ctx context.Context, name string, watch *lockWatch, work func(context.Context, *visit) error) error {
	v, err := s.open(ctx, name, watch)
	if err != nil {
		return err
	}
	defer v.close()
	return v.watched(ctx, func(ctx context.Context) error { return work(ctx, v) })
}

func (s *Service) open(ctx context.Context, name string, watch *lockWatch) (*visit, error) {
	conn, err := s.DB.AcquireNew(ctx, name)
	return &visit{service: s, conn: conn, watch: watch}, err
}

func (v *visit) close() { v.conn.Release() }

// watched runs some work, and cancels it if it holds others up while it waits for a lock. The error is then a [*blocked].
// An error that trying again does not mend is a [*Problem].
func (v *visit) watched(ctx context.Context, work func(context.Context) error) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pid := v.conn.PID() // here, since the work may write v.conn
	watching.Go(func() { cancel(v.watch.run(ctx, v.service, pid)) })
	return work(ctx)
}

// explain gives an error of the database its meaning for a visit.
func explain(ctx context.Context, err error) error {
	fault, raised := errors.AsType[*grid.Fault](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !raised || grid.OutcomeOf(err) != grid.Failed || pgerrcode.IsOperatorIntervention(fault.GetCode()) && fault.GetCode() != pgerrcode.QueryCanceled:
		return grid.Ended(grid.Unknown, err)
	case slices.Contains([]string{pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected, pgerrcode.SerializationFailure}, fault.GetCode()):
		return &blocked{by: "another transaction (" + fault.GetMessage() + ")"}
	}
	return problemOf(fault)
}

// send runs statements in one round trip, and returns how many completed.
func (v *visit) send(ctx context.Context, sink postgres.Sink, statements ...postgres.Statement) (int, error) {
	if len(statements) == 0 || ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return v.conn.Send(ctx, statements, sink)
}

// exec runs Narugn's own statements.
func (v *visit) exec(ctx context.Context, statements ...postgres.Statement) error {
	_, err := v.send(ctx, nil, statements...)
	return explain(ctx, err)
}

// query is exec that returns each statement's rows. NULL is empty.
func (v *visit) query(ctx context.Context, statements ...postgres.Statement) ([][][]string, error) {
	var results resultSink
	_, err := v.send(ctx, &results, statements...)
	return results, explain(ctx, err)
}

type resultSink [][][]string

func (r *resultSink) Shape(*postgres.Shape) error {
	*r = append(*r, nil)
	return nil
}

func (r *resultSink) Row(values [][]byte) error {
	row := make([]string, len(values))
	for i, value := range values {
		row[i] = string(value)
	}
	(*r)[len(*r)-1] = append((*r)[len(*r)-1], row)
	return nil
}

func (*resultSink) Notice(*grid.Fault) error { return nil }

func texts(sql ...string) []postgres.Statement {
	statements := make([]postgres.Statement, len(sql))
	for i := range sql {
		statements[i].SQL = sql[i]
	}
	return statements
}

// adopt takes a caller's settings for some migrations. A wait for a lock is the watch's to end, and the files have been split in one way.
func (v *visit) adopt(ctx context.Context, settings caller.Settings, scripts []folder.Script) error {
	settings = settings.Without("lock_timeout", "standard_conforming_strings")
	var names, calls []string
	for name := range settings.All() {
		names = append(names, name)
		calls = append(calls, fmt.Sprintf("pg_catalog.current_setting($%d, true)", len(names)))
	}
	own, err := v.query(ctx, postgres.Text("SELECT "+strings.Join(calls, ", "), names...))
	if err == nil && len(scripts) > 1 {
		v.defaults, err = v.readDefaults(ctx)
	}
	if err != nil {
		return err
	}
	for i, name := range names {
		if value := settings.Get(name); value != own[0][0][i] {
			v.settings = append(v.settings, name, value)
		}
	}
	if len(v.settings) == 0 {
		return nil
	}
	var all strings.Builder
	for _, script := range scripts {
		for _, section := range script.Sections {
			all.WriteString(section.Text)
		}
	}
	v.conn.Expect(ctx, v.settings)
	v.settings, err = v.conn.Usable(ctx, v.settings, all.String())
	return explain(ctx, err)
}

// afresh returns what gives a file the session that it would have if it were the first.
func (v *visit) afresh() (statements []postgres.Statement) {
	if v.used {
		statements = texts("SET SESSION AUTHORIZATION DEFAULT", "RESET ROLE", "RESET ALL", "CLOSE ALL", "DEALLOCATE ALL", "DISCARD TEMP", "DISCARD SEQUENCES", "DISCARD PLANS")
	}
	for name, value := range v.settings.All() {
		statements = append(statements, setting(name, value))
	}
	v.used = true
	return append(statements, v.hurryAutovacuum()...)
}

func setting(name, value string) postgres.Statement {
	return postgres.Text("SELECT pg_catalog.set_config($1, $2, false)", name, value)
}

// hurryAutovacuum is for a step that has waited. Autovacuum yields only to a wait of deadlock_timeout, which is longer than the application may be held up.
func (v *visit) hurryAutovacuum() []postgres.Statement {
	if !v.watch.hasWaited() {
		return nil
	}
	return texts(`SELECT pg_catalog.set_config('deadlock_timeout', '200ms', false) WHERE pg_catalog.has_parameter_privilege('deadlock_timeout', 'SET')`)
}

// play runs some of a file's statements between some of Narugn's, in one round trip unless there is a COPY.
// After an error it returns the position of the statement at fault, which is the last if the error came after all.
func (v *visit) play(ctx context.Context, file string, before []postgres.Statement, statements []folder.Statement, after []postgres.Statement) (failed int, err error) {
	// sources has, for each statement of the batch, the position of the one that answers for it.
	batch, sources := slices.Clone(before), slices.Repeat([]int{0}, len(before))
	flush := func() {
		var done int
		if done, err = v.send(ctx, v.heard, batch...); err != nil && done < len(sources) {
			failed = sources[done]
		} else if err != nil {
			failed = len(statements) - 1
		}
		batch, sources = nil, nil
	}
	for i := 0; i < len(statements) && err == nil; i++ {
		s := statements[i]
		if s.Copies() {
			if flush(); err == nil {
				failed, err = i, v.copy(ctx, s)
			}
			continue
		}
		batch, sources = append(batch, postgres.Text(s.Text)), append(sources, i)
		if index, table := s.CreatedIndex(); index != "" && s.Mode != folder.Alone && s.Has("EXISTS") {
			batch, sources = append(batch, postgres.Text("CALL narugn._require_valid_index($1, $2)", index, table)), append(sources, i)
		}
	}
	if batch = append(batch, after...); err == nil {
		flush()
	}
	explained := explain(ctx, err)
	if problem, ok := errors.AsType[*Problem](explained); ok {
		if problem.File = file; len(statements) > 0 {
			s, fault := statements[failed], grid.AsFault(err)
			problem.Line = logic.Statement{Text: s.Text, At: logic.Position{Line: s.Line}}.Within(int(fault.GetPosition())).Line
			problem.Detail = cmp.Or(problem.Detail, fault.GetContext())
		}
	}
	return failed, explained
}

func (v *visit) copy(ctx context.Context, s folder.Statement) error {
	if s.Has("STDOUT") {
		return v.conn.Copy(ctx, s.Text, nil)
	}
	return v.conn.Copy(ctx, s.Text, strings.NewReader(s.Data))
}

func codeOf(err error) string {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Code
	}
	return ""
}

// refusesTransaction reports the error of a statement that runs only outside a transaction block.
func refusesTransaction(err error) bool {
	return codeOf(err) == pgerrcode.ActiveSQLTransaction || codeOf(err) == pgerrcode.InvalidTransactionTermination
}

// wantsCommit reports an error that a commit of the earlier statements may mend: a new value of an enum, or triggers that have yet to fire.
func wantsCommit(err error) bool {
	const unsafeNewEnumValue = "55P04"
	return refusesTransaction(err) || codeOf(err) == unsafeNewEnumValue || codeOf(err) == pgerrcode.ObjectInUse
}

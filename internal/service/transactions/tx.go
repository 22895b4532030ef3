package transactions

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// Tx is a cell's transaction for one change. It is a [commit.Tx], and a step's handler works through its other methods.
// A step that is kept runs exactly one piece of work of mode [postgres.Step], or none in a change that never commits.
type Tx struct {
	service *Service
	repeats bool
	pid     atomic.Uint32
	queued  atomic.Bool

	mu        sync.Mutex // held by each method of [commit.Tx], and by the timer that keeps the connection alive
	conn      *database.Conn
	identity  caller.Identity // of its first step
	steps     []*step
	current   *step
	timer     *time.Timer
	prepared  *commit.Prepared
	staysOpen bool
	lastLook  string
}

// step is what a transaction remembers of one.
type step struct {
	commit.Step
	witness
	reads bool // it is not to be kept
	depth int  // the steps that stand in the database, with this one
	atEnd []func(commit.Ending)
}

// Repeats reports whether the change has committed, and is being run again.
func (t *Tx) Repeats() bool { return t.repeats }

// Conn returns the transaction's connection, if it has one. A connection has one login, which must be the caller's.
func (t *Tx) Conn(identity caller.Identity) (conn database.Conn, found bool, err error) {
	switch {
	case t.conn == nil:
		return conn, false, nil
	case identity.Login() != t.identity.Login():
		return conn, false, grid.Faultf(grid.CodeUnsupported, "the transaction has already worked there with another role's rights").
			WithHint("Make all of a transaction's calls to a cell as one role, or commit in between.")
	}
	return *t.conn, true, nil
}

// Connect gets the transaction its connection, which it releases when it ends.
func (t *Tx) Connect(ctx context.Context, session caller.Session, name string) (database.Conn, error) {
	t.queued.Store(true)
	purpose := database.Purpose{Name: name}
	if t.repeats {
		purpose.Class = pool.Owed
	} else if t.current.reads {
		purpose.Work = "a change's query" // which gives its connection straight back, and so need not queue behind the changes
	}
	conn, _, err := t.service.db.Acquire(ctx, session, purpose)
	if t.queued.Store(false); err != nil {
		return conn, err
	}
	t.conn, t.identity = &conn, session.Identity
	t.pid.Store(conn.PID())
	t.timer = time.AfterFunc(t.service.node.DeadAfter()/2, t.keepAlive)
	return conn, nil
}

func (t *Tx) keepAlive() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn != nil && t.prepared == nil && t.conn.KeepAlive() == nil {
		t.timer.Reset(t.service.node.DeadAfter() / 2)
	}
}

// AtEnd has end called when the current step is undone or its transaction ends. [commit.NotEnded] says that it may yet commit.
func (t *Tx) AtEnd(end func(commit.Ending)) { t.current.atEnd = append(t.current.atEnd, end) }

// RetireAll says that the transaction outdates the database's sessions: see [database.Conn.RetiringAll].
func (t *Tx) RetireAll() { t.conn = new(t.conn.RetiringAll()) }

// KeepOpen keeps the transaction from being prepared. A last look, if given, is a query that runs just before its commit.
// If that fails, the change is run again.
func (t *Tx) KeepOpen(lastLook string) { t.staysOpen, t.lastLook = true, cmp.Or(lastLook, t.lastLook) }

// Run implements [commit.Tx].
func (t *Tx) Run(ctx context.Context, task *grid.Task, work commit.Step, keep bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.run(ctx, task, work, keep)
}

func (t *Tx) run(ctx context.Context, task *grid.Task, work commit.Step, keep bool) error {
	handler := t.service.handlers[work.Kind]
	if handler == nil {
		return grid.Faultf(grid.CodeUnsupported, "its process does not know the step %q", work.Kind).WithHint("Upgrade Narugn on that cell.")
	}
	kept, depth := len(t.steps), t.depth()
	t.current = &step{Step: work, reads: !keep}
	t.steps = append(t.steps, t.current)
	err := handler(ctx, t, task, work.Body)
	if err != nil || !keep {
		_ = t.undo(kept, depth) // a failure breaks the connection, which Alive tells
	} else if t.conn != nil {
		t.current.depth = t.conn.Steps()
	}
	return err
}

// depth counts the steps that stand in the database.
func (t *Tx) depth() int {
	if len(t.steps) == 0 {
		return 0
	}
	return t.steps[len(t.steps)-1].depth
}

// Undo implements [commit.Tx].
func (t *Tx) Undo(_ context.Context, kept int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	depth := 0
	if kept > 0 {
		depth = t.steps[kept-1].depth
	}
	return t.undo(kept, depth)
}

func (t *Tx) undo(kept, depth int) (err error) {
	switch {
	case t.conn == nil:
	case depth == 0:
		t.release()
	case depth < t.conn.Steps():
		err = t.conn.Undo(depth)
	}
	t.drop(kept, commit.RolledBack)
	return err
}

func (t *Tx) release() {
	if t.conn != nil {
		t.timer.Stop()
		t.pid.Store(0)
		t.conn.Release()
		t.conn = nil
	}
}

func (t *Tx) drop(kept int, ending commit.Ending) {
	for _, s := range slices.Backward(t.steps[kept:]) {
		for _, end := range slices.Backward(s.atEnd) {
			end(ending)
		}
	}
	t.steps = t.steps[:kept]
}

func (t *Tx) end(ending commit.Ending) {
	t.release()
	if t.drop(0, ending); t.prepared != nil && ending != commit.NotEnded {
		t.service.slots.free(t.prepared.ID)
	}
}

// Vote implements [commit.Tx].
func (t *Tx) Vote(ctx context.Context, info commit.Info) (commit.Vote, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn == nil {
		return commit.Vote{}, grid.Faultf(grid.CodeInternal, "the change has no transaction there")
	}
	if !t.mayPrepare(ctx) || !t.service.slots.take(t.service.node.Map(), info.ID) {
		return t.vote(ctx, info, "")
	}
	t.prepared = &commit.Prepared{ID: info.ID, Coordinator: info.Coordinator}
	vote, err := t.vote(ctx, info, t.preparedName())
	if err == nil || grid.OutcomeOf(err) == grid.Unknown {
		return vote, err
	}
	t.prepared = nil
	if t.service.slots.free(info.ID); errors.Is(err, postgres.ErrCannotPrepare) {
		return t.voteUnprepared(ctx, info)
	}
	return vote, err
}

func (t *Tx) vote(ctx context.Context, info commit.Info, name string) (commit.Vote, error) {
	t.service.markUsed()
	seen := t.witness()
	horizon, err := t.conn.Vote(ctx, t.record(info, seen.sql), name)
	return commit.Vote{Prepared: name != "", Witness: seen.encode(horizon), ReturnedRows: seen.returned, Guarded: seen.guarded}, err
}

// record returns the statement that records the change under the role that has made it here.
func (t *Tx) record(info commit.Info, sql string) postgres.Statement {
	r := Record{ID: info.ID, Role: cmp.Or(t.identity.Role, info.Role), Kind: info.Kind, Target: shorten(info.Target), SQL: sql}
	if t.identity.Rights == caller.Admin {
		return r.statement(ownerRecordSQL, info.Coordinator, info.At)
	}
	return r.statement(recordSQL, info.Coordinator, info.At)
}

// voteUnprepared runs the steps again after PostgreSQL has refused to prepare them, which has rolled them back.
func (t *Tx) voteUnprepared(ctx context.Context, info commit.Info) (commit.Vote, error) {
	first, steps := t.witness(), slices.Clone(t.steps)
	unpreparable.Add(first.text, struct{}{})
	t.end(commit.RolledBack)
	for _, s := range steps {
		if err := t.run(ctx, t.service.localTask(), s.Step, true); err != nil {
			return commit.Vote{}, err
		}
	}
	if again := t.witness(); again.digest != first.digest {
		return commit.Vote{}, grid.Faultf(commit.CodeRetry, "its transaction could not be prepared, and gave other results when it was run again").
			WithHint("Run the transaction again. The cell now knows not to prepare it.")
	}
	return t.vote(ctx, info, "")
}

func (t *Tx) preparedName() string {
	if t.prepared == nil {
		return ""
	}
	return t.service.preparedName(*t.prepared)
}

// Commit implements [commit.Tx].
func (t *Tx) Commit(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lastLook != "" {
		return t.endAfter(t.conn.CommitWith(ctx, postgres.Statement{SQL: t.lastLook}))
	}
	return t.endAfter(t.conn.Finish(ctx, true, t.preparedName()))
}

// CommitAlone implements [commit.Tx].
func (t *Tx) CommitAlone(ctx context.Context, info commit.Info) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn == nil {
		return t.endAfter(nil)
	}
	t.service.markUsed()
	return t.endAfter(t.conn.CommitWith(ctx, t.record(info, t.witness().sql)))
}

func (t *Tx) endAfter(commitErr error) error {
	if commitErr == nil {
		t.end(commit.Committed)
	} else {
		t.end(commit.NotEnded)
	}
	return commitErr
}

// Rollback implements [commit.Tx].
func (t *Tx) Rollback(ctx context.Context) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn != nil {
		if err = t.conn.Finish(ctx, false, t.preparedName()); t.prepared == nil {
			err = nil // hanging up has done it
		}
	}
	t.end(commit.RolledBack)
	return err
}

// Close implements [commit.Tx].
func (t *Tx) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	ending := commit.RolledBack
	if t.prepared != nil {
		ending = commit.NotEnded
	} else if t.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), t.service.node.DeadAfter())
		defer cancel()
		_ = t.conn.Finish(ctx, false, "") // after a failure, hanging up does it
	}
	t.end(ending)
}

// Alive implements [commit.Tx].
func (t *Tx) Alive() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.conn == nil || t.conn.Alive()
}

// Session implements [commit.Tx].
func (t *Tx) Session() (commit.Session, bool) { return commit.Session(t.pid.Load()), t.queued.Load() }

func (s *Service) localTask() *grid.Task {
	return grid.LocalTask(cmp.Or(s.node.Map().Self, &grid.Member{}).At)
}

package transactions

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
)

// Callers follows the transactions, in this cell's database, of the backends that have a change open.
//
// A commit tells the process itself, through a deferred trigger. A rollback runs no code, so it is found by asking the
// database: each step has the id of the transaction or subtransaction that it was called in, and is undone if that has aborted.
type Callers struct {
	service *Service

	mu       sync.Mutex
	open     map[uint32]*Transaction // by backend
	watching bool
}

// Position is where a request stands in its backend's transaction.
type Position struct {
	XID uint64 `json:"xid,string"`
	// Change is the id that the transaction's first step was given, if the backend has had one.
	Change commit.ID `json:"change"`
	// Step is set for a request that writes: the id of its transaction or subtransaction, less the epoch.
	Step uint32 `json:"step,string"`
	// First says that it is the first step.
	First bool `json:"first"`
	// IdleTimeout is the caller's narugn.idle_timeout at a step.
	IdleTimeout string `json:"idle"`
}

// Transaction is a backend's transaction that has a change.
type Transaction struct {
	*commit.Change
	callers *Callers
	pid     uint32
	xid     uint64

	turn      sync.Mutex        // held by a request, or by the watcher; it guards the rest
	steps     []uint64          // for each, the transaction or subtransaction that it belongs to
	makers    []caller.Identity // of those steps
	idleLimit time.Duration
	idleSince time.Time
	stopWatch context.CancelFunc // set while the backend waits for a lock
	ended     bool
	reports   []grid.Report
	err       error
}

func errForgotten() error {
	return grid.Faultf(commit.CodeRetry, "the transaction was rolled back on the grid, since this cell's process has restarted or lost its database").
		WithHint("Run the transaction again.")
}

func (cs *Callers) find(pid uint32, xid uint64) *Transaction {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if t := cs.open[pid]; t != nil && t.xid == xid {
		return t
	}
	return nil
}

// Enter gives a caller the change of its transaction, if that has one or the request begins one. Call leave when the request has ended.
func (cs *Callers) Enter(ctx context.Context, c *caller.Caller, at Position, target grid.Target) (leave func(), err error) {
	idleLimit, err := IdleTimeout(at.IdleTimeout)
	if err != nil {
		return nil, err
	}
	t := cs.find(c.PID, at.XID)
	if t != nil {
		t.turn.Lock()
		if err := t.catchUp(ctx); err != nil {
			t.turn.Unlock()
			return nil, err
		}
		if len(t.steps) == 0 { // a rollback to a savepoint has undone them all
			t.turn.Unlock()
			t = nil
		}
	}
	switch {
	case t == nil && at.First:
		if t, err = cs.begin(*c, at, target); err != nil {
			return nil, err
		}
	case t == nil && at.Change != "":
		return nil, errForgotten()
	case t == nil:
		return func() {}, nil
	case at.Change != t.ID():
		t.Abort(grid.Faultf(grid.CodeUnsupported, "the transaction was rolled back on the grid, since it has reset the setting narugn.change").
			WithHint("Do not run RESET ALL between exec and COMMIT."))
	}
	if err := t.Err(); err != nil {
		t.turn.Unlock()
		return nil, err
	}
	if c.Change = t.Change; at.Step != 0 {
		t.idleLimit = idleLimit
	}
	maker := c.Identity
	return func() {
		if t.Steps() > len(t.steps) {
			t.steps, t.makers = append(t.steps, t.xid+uint64(at.Step-uint32(t.xid))), append(t.makers[:len(t.steps)], maker)
		} else if len(t.steps) == 0 {
			t.forget()
		}
		t.idleSince = time.Now()
		t.turn.Unlock()
	}, nil
}

// begin returns a new transaction, in turn.
func (cs *Callers) begin(c caller.Caller, at Position, target grid.Target) (*Transaction, error) {
	id, err := commit.ParseID(string(at.Change))
	if err != nil {
		return nil, err
	}
	cs.mu.Lock()
	earlier := cs.open[c.PID]
	cs.mu.Unlock()
	if earlier != nil {
		earlier.forget() // the backend has moved on, and this change may want its locks
	}
	change, err := cs.service.Begin(commit.Info{ID: id, Role: c.Role, Kind: KindExec, Target: target.String()}, commit.Session(c.PID))
	if err != nil {
		return nil, err
	}
	cs.service.markUsed()
	t := &Transaction{Change: change, callers: cs, pid: c.PID, xid: at.XID, idleLimit: DefaultIdleTimeout}
	t.turn.Lock()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.open[c.PID] = t; !cs.watching {
		cs.watching = true
		go cs.watch()
	}
	return t, nil
}

// forget rolls the change back, unless it has committed.
func (t *Transaction) forget() {
	t.Rollback()
	cs := t.callers
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.open[t.pid] == t {
		delete(cs.open, t.pid)
	}
}

func (cs *Callers) all() []*Transaction {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	all := make([]*Transaction, 0, len(cs.open))
	for _, t := range cs.open {
		all = append(all, t)
	}
	return all
}

// abortAll is for when the database has been lost: after a crash, a transaction's id may go to another.
func (cs *Callers) abortAll() {
	for _, t := range cs.all() {
		go t.forget()
	}
}

// states returns "in progress", "committed" or "aborted" for some transactions and subtransactions.
func (cs *Callers) states(ctx context.Context, xids []uint64) (map[uint64]string, error) {
	states := make(map[uint64]string, len(xids))
	err := (*storage)(cs.service).use(ctx, func(conn *pgx.Conn) error {
		var xid uint64
		var state string
		// An id that has not been given out would be an error.
		rows, _ := conn.Query(ctx, `SELECT x, CASE WHEN x::text::xid8 >= pg_snapshot_xmax(pg_current_snapshot()) THEN 'in progress'
			ELSE coalesce(pg_xact_status(x::text::xid8), 'aborted') END FROM unnest($1::int8[]) AS x`, xids) // ForEachRow returns the error
		_, err := pgx.ForEachRow(rows, []any{&xid, &state}, func() error {
			states[xid] = state
			return nil
		})
		return err
	})
	return states, err
}

// catchUp undoes the steps that the backend has rolled back to a savepoint. It is called in turn.
func (t *Transaction) catchUp(ctx context.Context) error {
	if !slices.ContainsFunc(t.steps, func(xid uint64) bool { return xid != t.xid }) {
		return nil
	}
	states, err := t.callers.states(ctx, t.steps)
	if err == nil {
		t.undoAborted(states)
	}
	return err
}

func (t *Transaction) undoAborted(states map[uint64]string) {
	kept := slices.IndexFunc(t.steps, func(xid uint64) bool { return states[xid] == "aborted" })
	if kept < 0 {
		return
	}
	if t.steps = t.steps[:kept]; kept == 0 {
		t.forget()
	} else {
		t.Undo(kept)
	}
}

// Undone reports whether the backend has rolled back the request that was made at some position.
func (cs *Callers) Undone(ctx context.Context, at Position) bool {
	xid := at.XID + uint64(at.Step-uint32(at.XID))
	states, err := cs.states(ctx, []uint64{xid})
	return err == nil && states[xid] == "aborted"
}

// Ending is a backend's word that its transaction is committing.
type Ending struct {
	Change commit.ID `json:"change"`
	// Conditional says that the backend's own commit can still fail, and so is the decision.
	Conditional bool `json:"conditional"`
	// Again says that the backend was interrupted while it waited, and only wants to know how that ended.
	Again bool `json:"again"`
}

// CodeInterrupted answers [Ending.Again] for a change that has rolled back.
const CodeInterrupted = "NG011"

// Commit ends the change of a backend's transaction.
func (cs *Callers) Commit(ctx context.Context, c caller.Caller, at Position, e Ending, sink rpc.NoticeSink) ([]grid.Report, error) {
	t := cs.find(c.PID, at.XID)
	switch {
	case (t == nil || t.ID() != e.Change) && e.Again:
		return nil, commit.InDoubt(e.Change, "this cell's process has restarted")
	case t == nil || t.ID() != e.Change:
		return nil, errForgotten()
	}
	t.turn.Lock()
	defer t.turn.Unlock()
	if !t.ended {
		t.ended, t.idleSince = true, time.Now()
		t.reports, t.err = t.commit(ctx, c.Identity, e)
	}
	if e.Again && t.err != nil && grid.AsFault(t.err).GetCode() != grid.CodeInDoubt {
		return t.reports, grid.Faultf(CodeInterrupted, "the change was rolled back")
	}
	return t.reports, rpc.ConcludeCommit(cs.service.node.Map(), t.ID(), t.reports, t.err, sink)
}

func (t *Transaction) commit(ctx context.Context, committer caller.Identity, e Ending) ([]grid.Report, error) {
	if err := t.catchUp(ctx); err != nil {
		t.Abort(err)
	} else if e.Again {
		t.Rollback()
	} else if slices.ContainsFunc(t.makers[:len(t.steps)], func(maker caller.Identity) bool { return !committer.Controls(maker) }) {
		t.Abort(committer.RequireAdmin("the commit of another role's change"))
	}
	if e.Conditional {
		return t.Offer(ctx)
	}
	return t.Commit(ctx)
}

// How often the watcher asks the database: often at first, since most transactions are short, and then rarely.
const (
	watchSoon  = 10 * time.Millisecond
	watchLater = 100 * time.Millisecond
)

// watch runs while any backend has a transaction with a change.
func (cs *Callers) watch() {
	for rest := watchSoon; ; {
		held := cs.service.db.Server().Held()
		if !backoff.Sleep(held, rest) {
			for _, t := range cs.all() {
				t.forget()
			}
		}
		cs.mu.Lock()
		cs.watching = len(cs.open) > 0
		watching := cs.watching
		cs.mu.Unlock()
		if !watching {
			return
		}
		rest = cs.look(held)
	}
}

// look follows the backends that are not in a request, and returns when to look again.
func (cs *Callers) look(ctx context.Context) (rest time.Duration) {
	var idle []*Transaction
	var xids []uint64
	rest = watchLater
	for _, t := range cs.all() {
		if !t.turn.TryLock() {
			rest = watchSoon
			continue
		}
		if time.Since(t.idleSince) < watchLater {
			rest = watchSoon
		}
		if time.Since(t.idleSince) >= watchSoon/2 {
			idle, xids = append(idle, t), append(append(xids, t.xid), t.steps...)
		}
		t.turn.Unlock()
	}
	if len(idle) == 0 {
		return rest
	}
	ctx, cancel := context.WithTimeout(ctx, cs.service.node.DeadAfter())
	defer cancel()
	states, _ := cs.states(ctx, xids) // after an error, only the idle limit applies
	var waits []commit.Wait
	if slices.ContainsFunc(idle, func(t *Transaction) bool { return states[t.xid] == "in progress" }) {
		waits, _ = (*storage)(cs.service).Waits(ctx) // the next look makes up for an error
	}
	for _, t := range idle {
		if t.turn.TryLock() {
			go func() {
				defer t.turn.Unlock()
				t.follow(states, slices.ContainsFunc(waits, func(w commit.Wait) bool { return w.Waiter == commit.Session(t.pid) }))
			}()
		}
	}
	return rest
}

// follow acts on what the database has said of the backend. It is called in turn.
func (t *Transaction) follow(states map[uint64]string, waits bool) {
	s, state := t.callers.service, cmp.Or(states[t.xid], "in progress")
	if (!waits || t.ended) && t.stopWatch != nil {
		t.stopWatch()
		t.stopWatch = nil
	}
	switch self := s.node.Map().Self; {
	case state != "in progress":
		if state == "committed" && !t.ended && t.Err() == nil && !slices.ContainsFunc(t.steps, func(xid uint64) bool { return states[xid] != "committed" }) {
			s.logger.Error("a change was rolled back, since its caller committed with the trigger on narugn.change_hook disabled", "change", t.ID())
		}
		t.forget()
	case t.ended:
	case t.idleLimit > 0 && time.Since(t.idleSince) > t.idleLimit:
		t.Abort(ErrIdle(t.idleLimit))
	default:
		if t.undoAborted(states); waits && t.stopWatch == nil && self != nil {
			var ctx context.Context
			ctx, t.stopWatch = context.WithCancel(context.Background())
			go func() {
				// No other session can give the backend an error, so it gets its lock, and the error at its next call or its commit.
				if err := t.WatchCaller(ctx, []grid.Coord{self.At}); err != nil {
					fault := grid.AsFault(err)
					fault.Message = "the transaction was rolled back on the grid: " + fault.GetMessage()
					t.Abort(fault)
				}
			}()
		}
	}
}

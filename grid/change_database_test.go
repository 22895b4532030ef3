package grid_test

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
)

// database is a cell's database in memory. It outlives the cell's processes, and is guarded by the simulation's lock.
type database struct {
	at       grid.Coord
	prepares bool

	// What outlives a crash.
	rows      map[int][]write // by key, in the order of their commits
	endings   map[commit.ID]commit.Ending
	prepared  map[commit.ID]*transaction
	notes     map[commit.ID]commit.Note
	decisions map[commit.ID][]byte
	verdicts  map[commit.ID]commit.Ending
	epoch     int

	down    bool
	crashes int
	open    map[*transaction]bool
	freed   chan struct{} // closed when a lock is given up
}

// write is one step of a change: it adds itself to a row, which it locks.
type write struct {
	Change commit.ID
	Step   int
	Key    int
	Pause  time.Duration
	// Risky says that another run would differ.
	Risky bool
	// FailsAt and RefusesAt are where it fails at once, and at the vote.
	FailsAt, RefusesAt *grid.Coord
}

func newDatabase(at grid.Coord, prepares bool) *database {
	return &database{
		at: at, prepares: prepares, rows: map[int][]write{}, endings: map[commit.ID]commit.Ending{}, prepared: map[commit.ID]*transaction{},
		notes: map[commit.ID]commit.Note{}, decisions: map[commit.ID][]byte{}, verdicts: map[commit.ID]commit.Ending{},
		open: map[*transaction]bool{}, freed: make(chan struct{}),
	}
}

func (d *database) free() {
	close(d.freed)
	d.freed = make(chan struct{})
}

func (d *database) crash() {
	d.down, d.crashes = true, d.crashes+1
	clear(d.open)
	for id, verdict := range d.verdicts {
		d.verdicts[id] = cmp.Or(verdict, commit.RolledBack)
	}
	d.free()
}

// holder returns the transaction for which something holds, open or prepared.
func (d *database) holder(holds func(*transaction) bool) *transaction {
	for _, t := range slices.Concat(slices.Collect(maps.Keys(d.open)), slices.Collect(maps.Values(d.prepared))) {
		if holds(t) {
			return t
		}
	}
	return nil
}

func (d *database) end(t *transaction, commits bool) {
	if commits {
		d.endings[t.record.ID] = commit.Committed
		for _, w := range t.writes {
			d.rows[w.Key] = append(d.rows[w.Key], w)
		}
	}
	if delete(d.open, t); d.prepared[t.record.ID] == t {
		delete(d.prepared, t.record.ID)
	}
	d.free()
}

// client is one process's access to its database.
type client struct {
	*changeSimulation
	*database
	process *grid.Process
}

var (
	errDown   = grid.Ended(grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "the database is down"))
	errBroken = grid.Ended(grid.Unknown, grid.Faultf(grid.CodeUnknown, "the connection broke"))
)

// do is one round trip. A fault can come before the statement, after it, or while it is on its way and arrives late.
func (c client) do(counter string, statement func() error) (err error) {
	var crashes int
	c.Locked(func() {
		if c.tally[counter]++; c.down || c.process.Dead() {
			err = errDown
		}
		crashes = c.crashes
	})
	if err != nil {
		return err
	}
	run := func() (err error) {
		c.Locked(func() {
			if err = errBroken; c.crashes == crashes {
				err = statement()
			}
		})
		return err
	}
	time.Sleep(time.Duration(c.IntN(3000)) * time.Microsecond)
	if c.maybeFault(c.at, c.at, counter) || c.process.Dead() {
		c.later(func() { _ = run() })
		return errBroken
	}
	err = run()
	time.Sleep(time.Duration(c.IntN(3000)) * time.Microsecond)
	if c.maybeFault(c.at, c.at, counter) {
		return errBroken
	}
	return err
}

// await waits until nobody else holds what t wants, and then calls take with the lock held.
func (c client) await(ctx context.Context, t *transaction, wanted func(*transaction) bool, take func()) error {
	defer c.Locked(func() { t.waitsFor = nil })
	for {
		c.Lock()
		t.waitsFor = c.holder(func(other *transaction) bool { return other != t && wanted(other) })
		alive, freed, blocked := c.open[t], c.freed, t.waitsFor != nil
		if alive && !blocked {
			take()
		}
		c.Unlock()
		if !alive {
			return errDown
		} else if !blocked {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return grid.Ended(grid.RolledBack, ctx.Err())
		}
	}
}

func (c client) Begin() commit.Tx { return &transaction{client: c} }

// claim records a change in a new transaction, once no other has it.
func (c client) claim(ctx context.Context, info commit.Info) (t *transaction, ending commit.Ending, err error) {
	t = &transaction{client: c}
	if err = t.connect(); err == nil {
		err = c.await(ctx, t, func(other *transaction) bool { return other.record.ID == info.ID }, func() {
			t.record, ending = info, c.endings[info.ID]
		})
	}
	if err != nil || ending != commit.NotEnded {
		t.Close()
		return nil, ending, err
	}
	return t, ending, nil
}

func (c client) Repeat(ctx context.Context, repeat commit.Repeat) (again commit.Repeated, err error) {
	t, ending, err := c.claim(ctx, repeat.Info)
	if t == nil {
		return commit.Repeated{Ending: ending}, err
	}
	c.Locked(func() { c.tally["repeats"]++ })
	for _, step := range repeat.Steps {
		if err := t.Run(ctx, nil, step, true); err != nil {
			t.Close()
			return again, err
		}
	}
	if t.repeats, again.Tx = !repeat.First, t; slices.ContainsFunc(t.writes, func(w write) bool { return w.Risky }) {
		again.Risk = "it differs"
	}
	return again, nil
}

func (c client) Ending(_ context.Context, id commit.ID) (commit.Ending, error) {
	return read(c, func() commit.Ending { return c.endings[id] })
}

func read[V any](c client, get func() V) (none V, err error) {
	var value V
	if err := c.do("reads", func() error { value = get(); return nil }); err != nil {
		return none, err
	}
	return value, nil
}

func (c client) Seal(ctx context.Context, info commit.Info, ending commit.Ending) (commit.Ending, error) {
	t, stands, err := c.claim(ctx, info)
	if t == nil {
		return stands, err
	}
	defer t.Close()
	return ending, t.do("commits", func() { c.endings[info.ID] = ending })
}

func (c client) Prepared(context.Context) ([]commit.Prepared, error) {
	return read(c, func() (list []commit.Prepared) {
		for id, t := range c.prepared {
			list = append(list, commit.Prepared{ID: id, Coordinator: t.record.Coordinator})
		}
		return list
	})
}

func (c client) FinishPrepared(_ context.Context, prepared commit.Prepared, commits bool) error {
	return c.do("commits", func() error {
		if t := c.prepared[prepared.ID]; t != nil {
			c.end(t, commits)
		}
		return nil
	})
}

func (c client) Notes(context.Context) ([]commit.Note, error) {
	return read(c, func() []commit.Note { return slices.Collect(maps.Values(c.notes)) })
}

func (c client) AddNote(_ context.Context, note commit.Note) error {
	return c.do("notes", func() error {
		if c.planted != forgetNotes {
			c.notes[note.ID] = note
		}
		return nil
	})
}

func (c client) DropNote(_ context.Context, id commit.ID) error {
	return c.do("notes", func() error { delete(c.notes, id); return nil })
}

func (c client) Decisions(context.Context) ([]*commit.Decision, error) {
	return read(c, func() (list []*commit.Decision) {
		c.epoch++
		for _, stored := range c.decisions {
			d, err := commit.DecodeDecision(stored)
			c.Expect(err == nil, "a decision cannot be read: %v", err)
			list = append(list, d)
		}
		return list
	})
}

func (c client) Store(_ context.Context, add []*commit.Decision, drop []commit.ID) error {
	var epoch int
	c.Locked(func() { epoch = c.epoch })
	counter := "decisions"
	if len(add) == 0 {
		counter = "drops"
	}
	return c.do(counter, func() error {
		if epoch != c.epoch {
			return errDown
		}
		for _, d := range add {
			if c.planted != forgetDecisions {
				c.decisions[d.ID] = d.Encode()
			}
		}
		for _, id := range drop {
			delete(c.decisions, id)
		}
		return nil
	})
}

func (c client) Verdict(_ context.Context, id commit.ID) (commit.Ending, error) {
	return read(c, func() commit.Ending { return c.verdicts[id] })
}

func (c client) Waits(context.Context) (waits []commit.Wait, _ error) {
	c.Locked(func() {
		for t := range c.open {
			if blocker := t.waitsFor; blocker != nil && c.open[blocker] {
				waits = append(waits, commit.Wait{Waiter: t.session, Blocker: blocker.session, Who: "a session"})
			} else if blocker != nil {
				waits = append(waits, commit.Wait{Waiter: t.session, Who: "a prepared transaction"})
			}
		}
	})
	return waits, nil
}

// transaction is guarded by the simulation's lock.
type transaction struct {
	client
	session  commit.Session
	writes   []write
	record   commit.Info
	waitsFor *transaction
	broken   bool
	repeats  bool
}

func (t *transaction) connect() (err error) {
	t.Locked(func() {
		switch {
		case t.down || t.process.Dead():
			err = errDown
		case t.session == 0:
			// All the cells are of one server, so their sessions differ.
			t.lastSession++
			t.session, t.open[t] = t.lastSession, true
		}
	})
	return err
}

// do runs a statement in the transaction. If the connection breaks, the server notices only later.
func (t *transaction) do(counter string, statement func()) error {
	err := t.client.do(counter, func() error {
		if !t.open[t] && t.prepared[t.record.ID] != t {
			return errDown
		}
		statement()
		return nil
	})
	if err != nil {
		t.Locked(func() { t.broken = true })
	}
	return err
}

func (t *transaction) Run(ctx context.Context, _ *grid.Task, step commit.Step, keep bool) error {
	var w write
	if err := cmp.Or(json.Unmarshal(step.Body, &w), t.connect()); err != nil {
		return err
	}
	kept := len(t.writes)
	err := t.do("steps", func() {})
	if err == nil {
		err = t.await(ctx, t, func(other *transaction) bool {
			return slices.ContainsFunc(other.writes, func(held write) bool { return held.Key == w.Key })
		}, func() { t.writes = append(t.writes, w) })
	}
	if err == nil {
		select {
		case <-time.After(w.Pause):
		case <-ctx.Done():
			err = grid.Ended(grid.RolledBack, ctx.Err())
		}
	}
	if err == nil && w.FailsAt != nil && *w.FailsAt == t.at {
		err = grid.Faultf("P0001", "planned")
	}
	if err != nil || !keep {
		t.Locked(func() { t.writes = t.writes[:kept]; t.free() })
	}
	return err
}

func (t *transaction) Undo(_ context.Context, kept int) error {
	return t.do("undos", func() { t.writes = t.writes[:kept]; t.free() })
}

func (t *transaction) check() error {
	if slices.ContainsFunc(t.writes, func(w write) bool { return w.RefusesAt != nil && *w.RefusesAt == t.at }) {
		return grid.Faultf("23505", "planned")
	}
	return nil
}

func (t *transaction) Vote(_ context.Context, info commit.Info) (commit.Vote, error) {
	if err := t.check(); err != nil {
		return commit.Vote{}, err
	}
	counter := "votes"
	if t.prepares {
		counter = "prepares"
	}
	return commit.Vote{Prepared: t.prepares}, t.do(counter, func() {
		if t.record = info; t.prepares {
			delete(t.open, t)
			t.prepared[info.ID] = t
		}
	})
}

func (t *transaction) Commit(context.Context) error {
	defer t.Close()
	if !t.prepares && t.faulty() && t.IntN(50) == 0 {
		return grid.Faultf("40001", "could not serialize access")
	}
	began := time.Now()
	return t.do("commits", func() {
		if t.repeats {
			t.checkRepeat(t.writes, began)
		}
		t.end(t, true)
	})
}

func (t *transaction) CommitAlone(_ context.Context, info commit.Info) error {
	defer t.Close()
	if err := t.check(); err != nil {
		return err
	}
	sealed := false
	err := t.do("commits", func() {
		sealed = t.endings[info.ID] != commit.NotEnded || t.holder(func(other *transaction) bool { return other.record.ID == info.ID }) != nil
		if !sealed {
			t.record = info
			t.end(t, true)
		}
	})
	if err == nil && sealed {
		return grid.Faultf("23505", "the change has a record")
	}
	return err
}

func (t *transaction) Rollback(context.Context) error {
	defer t.Close()
	if t.session == 0 {
		return nil
	}
	return t.do("rollbacks", func() { t.end(t, false) })
}

func (t *transaction) Close() {
	hangUp := func() { t.Locked(func() { delete(t.open, t); t.free() }) }
	var slowly bool
	if t.Locked(func() { slowly = t.broken || t.process.Dead() }); slowly {
		t.later(hangUp)
	} else {
		hangUp()
	}
}

func (t *transaction) Alive() (alive bool) {
	t.Locked(func() { alive = !t.broken && (t.open[t] || t.prepared[t.record.ID] == t) })
	return alive
}

func (t *transaction) Session() (session commit.Session, queued bool) {
	t.Locked(func() { session = t.session })
	return session, false
}

package jobs

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
)

// noRows is the output of the batch that ends a cell's part of a KindEach job.
const noRows = "{}"

// maxBreaks is how often one batch may lose its connection. It is apart from the attempts, since a restart of
// the database is no fault of the task's.
const maxBreaks = 5

// eachSchedule schedules a job that every cell does on its own data, batch after batch.
// The cell's own database decides which batch is next; the home only collects the results.
type eachSchedule struct {
	*run
	cursors []*cursor
}

// cursor is one cell's part of the job.
type cursor struct {
	at grid.Coord
	// next is the first batch whose result the home lacks, or the one that returned no rows.
	next int64
	history
	// breaks counts the times that the next batch has lost its connection.
	breaks  int
	lease   *lease
	started bool
	done    bool
	// doneIn is the cell's boot that said so. A later one is asked again, since it may serve a restored database.
	doneIn uint64
}

func newEachSchedule(r *run) *eachSchedule {
	e := &eachSchedule{run: r}
	for _, open := range r.Open {
		e.cursors = append(e.cursors, &cursor{at: open.cell(), next: open.First, history: resumedHistory(open), done: open.State == Done})
	}
	return e
}

func (e *eachSchedule) cursor(at grid.Coord) *cursor {
	if i := slices.IndexFunc(e.cursors, func(cur *cursor) bool { return cur.at == at }); i >= 0 {
		return e.cursors[i]
	}
	return nil
}

// follow gives a cursor to each cell that has come into the target, and drops those of cells that left the grid.
func (e *eachSchedule) follow(targeted []grid.Coord, isMember func(grid.Coord) bool) {
	e.cursors = slices.DeleteFunc(e.cursors, func(cur *cursor) bool { return !cur.done && !isMember(cur.at) })
	for _, at := range targeted {
		if e.cursor(at) == nil {
			e.cursors = append(e.cursors, &cursor{at: at, next: 1})
		}
	}
}

func (e *eachSchedule) cells() []grid.Coord {
	cells := make([]grid.Coord, len(e.cursors))
	for i, cur := range e.cursors {
		cells[i] = cur.at
	}
	return cells
}

// ableCell returns the cursor's cell if it can work now.
func (e *eachSchedule) ableCell(cur *cursor) *jobCell {
	if c := e.placement.cells[cur.at]; slices.Contains(e.placement.able, c) {
		return c
	}
	return nil
}

func (e *eachSchedule) offer(now *clock) *lease {
	atWork := 0
	for _, cur := range e.cursors {
		if cur.started {
			atWork++
		}
	}
	for _, cur := range e.cursors {
		if cur.done || cur.lease != nil || !cur.started && e.MaxCells > 0 && atWork >= e.MaxCells {
			continue
		}
		if cell := e.ableCell(cur); cell != nil && cell.free(now) && now.reached(cur.due) {
			cur.started = true
			cur.lease = &lease{run: e.run, cell: cell, first: cur.next, last: cur.next + maxLeaseSegments - 1}
			if e.Pause > 0 {
				cur.lease.last = cur.next
			}
			return cur.lease
		}
	}
	return nil
}

func (e *eachSchedule) report(l *lease, report *leaseReport, now time.Time) {
	cur := e.cursor(l.cell.at)
	if cur == nil || cur.lease != l {
		return
	}
	for _, outcome := range report.Outcomes {
		batch := outcome.Segment
		if fault := outcome.Fault; fault != nil {
			e.fail(cur, batch, failure{on: l.cell, fault: fault, at: now})
			return
		}
		if batch <= l.first { // the cell may have gone back to an earlier batch
			e.results = slices.DeleteFunc(e.results, func(r Result) bool { return r.Cell == cur.at && r.Segment >= batch })
		}
		e.keep(Result{Segment: batch, Cell: cur.at, Attempts: cur.attempts() + 1, LastError: cur.lastError, Output: outcome.Output, Long: outcome.Long})
		cur.next, cur.history, cur.breaks = batch+1, history{due: now.Add(e.Pause)}, 0
		if outcome.Output == noRows {
			cur.next, cur.done, cur.doneIn = batch, true, l.boot
		}
	}
}

func (e *eachSchedule) fail(cur *cursor, batch int64, f failure) {
	e.LastError = describeFailure("batch", batch, f)
	if f.fault.GetCode() != grid.CodeUnknown {
		if cur.add(f); cur.attempts() >= e.Attempts {
			e.finish(Failed, outOfAttempts("batch", batch, &cur.history))
		}
		return
	}
	cur.breaks++
	cur.lastError, cur.due = f.fault.GetMessage(), f.at.Add(retries.After(cur.breaks))
	if cur.breaks >= maxBreaks {
		e.LastError.Message += fmt.Sprintf(" (%d times in a row)", cur.breaks)
		e.finish(Failed, e.LastError.WithHint("See that database's log: the batch may crash its server or run out of memory. job_retry resumes the job."))
	}
}

// end charges nothing for a lost lease: the job waits for the cell, which knows what it committed.
func (e *eachSchedule) end(l *lease, _ *grid.Fault, _ time.Time) {
	if cur := e.cursor(l.cell.at); cur != nil && cur.lease == l {
		cur.lease = nil
	}
}

func (e *eachSchedule) review(*clock) {
	var away []grid.Coord
	e.Done, e.Total = 0, int64(len(e.cursors))
	for _, cur := range e.cursors {
		cell := e.ableCell(cur)
		if cur.done && cell != nil && cell.boot != cur.doneIn {
			cur.done, cur.due = false, time.Time{}
		}
		if cur.lease == nil && (cur.done || cell == nil) {
			cur.started = false
		}
		if cur.done {
			e.Done++
		} else if cell == nil {
			away = append(away, cur.at)
		}
	}
	if e.Done == e.Total {
		e.finish(Done, nil)
	} else if len(away) > 0 {
		e.waitFor("cells that are down or behind: " + e.seen.Names(away))
	} else {
		e.waitFor("")
	}
}

func (e *eachSchedule) describe(progress *Progress) {
	var through, longest int64 = math.MaxInt64, 0
	for _, cur := range e.cursors {
		open := cur.open(cur.next, cur.next, cur.lease).on(cur.at)
		switch {
		case cur.done:
			open.State = Done
		case cur.attempts() >= e.Attempts || cur.breaks >= maxBreaks:
			open.State = Failed
		}
		if !cur.done {
			through = min(through, cur.next-1)
		}
		longest = max(longest, cur.next)
		progress.Open = append(progress.Open, open)
	}
	progress.DoneThrough = min(through, longest)
}

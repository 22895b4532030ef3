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

// each schedules a job that every cell does on its own data, batch after batch.
// The cell's own database decides which batch is next; the home only collects the results.
type each struct {
	*run
	lanes []*lane
}

// lane is one cell's part of the job.
type lane struct {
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

func newEach(r *run) *each {
	e := &each{run: r}
	for _, open := range r.Open {
		e.lanes = append(e.lanes, &lane{at: open.cell(), next: open.First, history: resumedHistory(open), done: open.State == Done})
	}
	return e
}

func (e *each) lane(at grid.Coord) *lane {
	if i := slices.IndexFunc(e.lanes, func(ln *lane) bool { return ln.at == at }); i >= 0 {
		return e.lanes[i]
	}
	return nil
}

// follow gives a lane to each cell that has come into the target, and drops those of cells that left the grid.
func (e *each) follow(targeted []grid.Coord, isMember func(grid.Coord) bool) {
	e.lanes = slices.DeleteFunc(e.lanes, func(ln *lane) bool { return !ln.done && !isMember(ln.at) })
	for _, at := range targeted {
		if e.lane(at) == nil {
			e.lanes = append(e.lanes, &lane{at: at, next: 1})
		}
	}
}

func (e *each) cells() []grid.Coord {
	cells := make([]grid.Coord, len(e.lanes))
	for i, ln := range e.lanes {
		cells[i] = ln.at
	}
	return cells
}

// ableCell returns the lane's cell if it can work now.
func (e *each) ableCell(ln *lane) *hand {
	if h := e.crew.hands[ln.at]; slices.Contains(e.crew.able, h) {
		return h
	}
	return nil
}

func (e *each) offer(now *moment) *lease {
	atWork := 0
	for _, ln := range e.lanes {
		if ln.started {
			atWork++
		}
	}
	for _, ln := range e.lanes {
		if ln.done || ln.lease != nil || !ln.started && e.MaxCells > 0 && atWork >= e.MaxCells {
			continue
		}
		if cell := e.ableCell(ln); cell != nil && cell.free(now) && now.reached(ln.due) {
			ln.started = true
			ln.lease = &lease{hand: cell, first: ln.next, last: ln.next + maxLeaseSegments - 1}
			if e.Pause > 0 {
				ln.lease.last = ln.next
			}
			return ln.lease
		}
	}
	return nil
}

func (e *each) report(l *lease, report *leaseReport, now time.Time) {
	ln := e.lane(l.hand.at)
	if ln == nil || ln.lease != l {
		return
	}
	for _, outcome := range report.Outcomes {
		batch := outcome.Segment
		if fault := outcome.Fault; fault != nil {
			e.fail(ln, batch, failure{on: l.hand, fault: fault, at: now})
			return
		}
		if batch <= l.first { // the cell may have gone back to an earlier batch
			e.results = slices.DeleteFunc(e.results, func(r Result) bool { return r.Cell == ln.at && r.Segment >= batch })
		}
		e.keep(Result{Segment: batch, Cell: ln.at, Attempts: ln.attempts() + 1, LastError: ln.lastError, Output: outcome.Output})
		ln.next, ln.history, ln.breaks = batch+1, history{due: now.Add(e.Pause)}, 0
		if outcome.Output == noRows {
			ln.next, ln.done, ln.doneIn = batch, true, l.boot
		}
	}
}

func (e *each) fail(ln *lane, batch int64, f failure) {
	e.LastError = describeFailure("batch", batch, f)
	if f.fault.GetCode() != grid.CodeUnknown {
		if ln.add(f); ln.attempts() >= e.Attempts {
			e.finish(Failed, outOfAttempts("batch", batch, &ln.history))
		}
		return
	}
	ln.breaks++
	ln.lastError, ln.due = f.fault.GetMessage(), f.at.Add(retries.After(ln.breaks))
	if ln.breaks >= maxBreaks {
		e.LastError.Message += fmt.Sprintf(" (%d times in a row)", ln.breaks)
		e.finish(Failed, e.LastError.WithHint("See that database's log: the batch may crash its server or run out of memory. job_retry resumes the job."))
	}
}

// end charges nothing for a lost lease: the job waits for the cell, which knows what it committed.
func (e *each) end(l *lease, _ *grid.Fault, _ time.Time) {
	if ln := e.lane(l.hand.at); ln != nil && ln.lease == l {
		ln.lease = nil
	}
}

func (e *each) review(*moment) {
	var away []grid.Coord
	e.Done, e.Total = 0, int64(len(e.lanes))
	for _, ln := range e.lanes {
		cell := e.ableCell(ln)
		if ln.done && cell != nil && cell.boot != ln.doneIn {
			ln.done, ln.due = false, time.Time{}
		}
		if ln.lease == nil && (ln.done || cell == nil) {
			ln.started = false
		}
		if ln.done {
			e.Done++
		} else if cell == nil {
			away = append(away, ln.at)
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

func (e *each) describe(progress *Progress) {
	var through, longest int64 = math.MaxInt64, 0
	for _, ln := range e.lanes {
		open := ln.open(ln.next, ln.next, ln.lease).on(ln.at)
		switch {
		case ln.done:
			open.State = Done
		case ln.attempts() >= e.Attempts || ln.breaks >= maxBreaks:
			open.State = Failed
		}
		if !ln.done {
			through = min(through, ln.next-1)
		}
		longest = max(longest, ln.next)
		progress.Open = append(progress.Open, open)
	}
	progress.DoneThrough = min(through, longest)
}

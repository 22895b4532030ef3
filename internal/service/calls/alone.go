package calls

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// execAlone commits on each cell by itself, also for a caller that has a change open.
func (s *Service) execAlone(ctx context.Context, c caller.Caller, target grid.Target, work execWork, cells []grid.Coord, parallel int, sink rpc.Sink) (reports []grid.Report, err error) {
	var leave func()
	if work.Session, leave, err = s.enter(ctx, c, target, cells, work.source...); err != nil {
		return grid.Unasked(cells, grid.Skipped), err
	}
	defer leave()
	work.Record = new(transactions.NewRecord(c.Role, transactions.KindExec, target))
	// No other cell can tell whether all have committed. If this one dies meanwhile, its record stays true.
	if len(cells) > 1 {
		if err := s.Changes.Note(*work.Record, transactions.Partial); err != nil {
			return grid.Unasked(cells, grid.Skipped), err
		}
	}
	defer func() {
		state := work.stateAfter(reports)
		if s.Changes.Log(*work.Record, state); len(cells) > 1 {
			s.Changes.Conclude(*work.Record, state)
		}
	}()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if c.Change != nil {
		work.Session.Beside = c.Change.ID()
		go func() {
			if err := c.Change.WatchCaller(ctx, cells); err != nil {
				cancel(err)
			}
		}()
	}
	m := s.Node.Map()
	notices, rows := rpc.NewNotices(m, len(cells), sink), rpc.NewWholeRows(sink)
	defer rows.Close()
	reports, err = s.runOneByOne(ctx, c, work, cells, parallel, sink, func(e grid.Event) error { return cmp.Or(notices.Take(e), rows.Take(e)) })
	if err = cmp.Or(context.Cause(ctx), err, notices.Flush()); err != nil {
		return reports, err
	}
	return reports, rpc.Conclude(m, reports, c.Partial, sink)
}

// commitsInParts reports whether the work, when it is no step of a change, can commit a part and then fail.
func (w execWork) commitsInParts() bool {
	return len(w.Statements) == 1 && (w.isConcurrent() || slices.Contains([]string{"DO", "CALL"}, sqltext.Statement{Text: w.Statements[0].SQL}.Keyword()))
}

// stateAfter says how work that each cell commits by itself has ended.
func (w execWork) stateAfter(reports []grid.Report) transactions.State {
	all, some, inParts := true, false, w.commitsInParts()
	for _, r := range reports {
		all = all && r.Outcome.Fine()
		some = some || r.Outcome == grid.OK || r.Outcome == grid.Unknown || inParts && (r.Outcome == grid.Failed || r.Outcome == grid.RolledBack)
	}
	switch {
	case all:
		return transactions.Committed
	case some:
		return transactions.Partial
	}
	return transactions.RolledBack
}

func (s *Service) runOneByOne(ctx context.Context, c caller.Caller, work execWork, cells []grid.Coord, parallel int, sink rpc.NoticeSink, take func(grid.Event) error) ([]grid.Report, error) {
	reports := grid.Unasked(cells, grid.Skipped)
	run, err := execOp.OneByOne(s.Node, work, take)
	if err != nil {
		return reports, err
	}
	var mu sync.Mutex // guards reports, stopped and ended
	m, stopped, ended := s.Node.Map(), false, 0
	for i, at := range cells {
		// Better to change no cell than to stop halfway at one that is known to be down.
		if member := m.At(at); member != nil && !c.Partial {
			if state, why := m.State(member); state == grid.StateDown {
				reports[i].Outcome, reports[i].Fault = grid.Unreachable, grid.Faultf(grid.CodeUnreachable, "%s", why)
			}
			stopped = stopped || reports[i].Outcome == grid.Unreachable
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	if parallel > 0 {
		group.SetLimit(parallel)
	}
	for i, at := range cells {
		group.Go(func() error {
			mu.Lock()
			skip := stopped || reports[i].Outcome != grid.Skipped
			mu.Unlock()
			if skip || ctx.Err() != nil {
				return ctx.Err()
			}
			report, err := run(ctx, at)
			mu.Lock()
			defer mu.Unlock()
			reports[i], stopped, ended = report, stopped || !report.Outcome.Fine() && !c.Partial, ended+1
			if err != nil || !c.Progress {
				return err
			}
			return sink.Notice(&grid.Fault{
				Severity: "NOTICE", Code: CodeProgress, Message: fmt.Sprintf("narugn progress: %d/%d", ended, len(cells)),
				Detail: fmt.Sprintf(`{"cell": "%v", "outcome": "%v", "done": %d, "total": %d}`, at, report.Outcome, ended, len(cells)),
			})
		})
	}
	return reports, group.Wait()
}

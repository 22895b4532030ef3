package web

import (
	"context"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/migrate"
	"github.com/narugn/narugn/internal/service/stats"
)

// Cell is one of the process's cells.
type Cell struct {
	Node  *grid.Node
	Stats *stats.Service
	Jobs  Jobs
	// Unfinished lists the changes that the cell has not finished, and the cells that its own wait for.
	Unfinished func() []commit.Unfinished
	// Rollouts, if it is set, lists the migrations' rollouts, if the cell leads them.
	Rollouts func() []migrate.Progress
	// Ping reads an answer from the cell's database.
	Ping func(context.Context) error
	// LogIn has the cell's database check that a role has this password and may use Narugn.
	LogIn func(ctx context.Context, role, password string) error
	// Rights returns what a role may do.
	Rights func(ctx context.Context, role string) (caller.Rights, error)
}

// Jobs is a cell's side of jobs.
type Jobs interface {
	Overview(context.Context) (jobs.Overview, error)
	SlotUse() (busy, slots int)
}

// Answer has the cell answer the pages of every process. Use it before the cell starts.
func (c *Cell) Answer() {
	pollOp.Serve(c.Node, c.answerPoll)
	traceOp.ServeMany(c.Node, c.answerTrace)
}

package web

import (
	"context"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/migrate"
	"github.com/narugn/narugn/internal/service/stats"
)

const (
	pollOp rpc.Method[rpc.None, figures] = "web.poll"

	// jobsPatience is how long a cell waits for its database before it answers without its jobs.
	jobsPatience = time.Second
	// pollWait is how long a viewer waits for fresh figures. The map is most wanted when some cell is frozen.
	pollWait = 500 * time.Millisecond
)

// figures are what only the cell itself knows. The rest is on every cell's map.
type figures struct {
	stats.Sample
	jobs.Overview
	JobsUnread bool               `json:"jobs_unread,omitempty"`
	Rollouts   []migrate.Progress `json:"-" cbor:"rollouts,omitempty"`
}

// pollResult is the last figures of each cell that answered. Its map is replaced, never changed.
type pollResult struct {
	mu    sync.Mutex
	began time.Time
	cells map[grid.Coord]figures
}

func (c *Cell) answerPoll(ctx context.Context, _ *grid.Task, _ rpc.None) (figures, error) {
	limited, cancel := context.WithTimeout(ctx, jobsPatience)
	defer cancel()
	sample := c.Stats.Sample() // first, or reading the jobs would show as a busy connection
	overview, err := c.Jobs.Overview(limited)
	f := figures{Sample: sample, Overview: overview, JobsUnread: err != nil}
	if c.Rollouts != nil {
		f.Rollouts = c.Rollouts()
	}
	return f, nil
}

// refreshInterval is how often a grid of some size is asked, which keeps it to 500 answers a second.
func refreshInterval(cells int) time.Duration {
	return max(time.Second, time.Duration(cells)*2*time.Millisecond)
}

func (s *pollResult) read() (map[grid.Coord]figures, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cells, s.began
}

// figures returns recent figures, by one crawl however many ask.
func (s *server) figures(from *Cell, m *grid.Map) map[grid.Coord]figures {
	interval := refreshInterval(len(m.Members))
	select {
	case <-s.crawls.DoChan(string(pollOp), func() (any, error) {
		if _, began := s.latest.read(); time.Since(began) >= interval {
			s.poll(from, m)
		}
		return nil, nil
	}):
	case <-time.After(pollWait):
	}
	cells, began := s.latest.read()
	if time.Since(began) > interval+2*from.Node.DeadAfter() {
		return nil // they were gathered for a viewer of long ago
	}
	return cells
}

func (s *server) poll(from *Cell, m *grid.Map) {
	ctx, cancel := context.WithTimeout(s.ctx, from.Node.DeadAfter())
	defer cancel()
	began, cells := time.Now(), make(map[grid.Coord]figures, len(m.Members))
	for _, answer := range pollOp.Ask(ctx, from.Node, m.Places(), rpc.None{}) {
		if answer.Outcome == grid.OK {
			cells[answer.At] = answer.Value
		}
	}
	s.latest.mu.Lock()
	defer s.latest.mu.Unlock()
	s.latest.began, s.latest.cells = began, cells
}

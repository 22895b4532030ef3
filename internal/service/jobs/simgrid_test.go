package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
)

// simGrid is the real grid and jobs code in a synctest bubble, with links and databases in memory.
type simGrid struct {
	t     *testing.T
	cells []*simCell
	slots int
	// task stands for every Logic function, and pure says whether it may be raced.
	task func(ctx context.Context, at grid.Coord, lo, hi int64, payload string) (string, error)
	pure bool

	mu sync.Mutex // guards the cells' processes
}

type simCell struct {
	at      grid.Coord
	db      *simDatabase
	process *simProcess // nil while it is down
	stored  []*wire.Record
	cutOff  atomic.Bool
}

type simProcess struct {
	node   *grid.Node
	home   *home
	worker *worker
	login  *simLogin
}

func newSimGrid(t *testing.T, width, height int32, slots int) *simGrid {
	g := &simGrid{t: t, slots: slots, task: echo(time.Millisecond)}
	for x := range width {
		for y := range height {
			g.cells = append(g.cells, &simCell{at: grid.Coord{X: x + 1, Y: y + 1}, db: newSimDatabase()})
		}
	}
	g.heal()
	var relinking sync.WaitGroup
	relinking.Go(func() {
		for backoff.Sleep(t.Context(), 300*time.Millisecond) {
			g.link()
		}
	})
	t.Cleanup(func() {
		relinking.Wait()
		for _, c := range g.cells {
			g.kill(c)
		}
	})
	time.Sleep(time.Second)
	return g
}

// echo is a task that takes a while and returns its bounds.
func echo(takes time.Duration) func(context.Context, grid.Coord, int64, int64, string) (string, error) {
	return func(ctx context.Context, _ grid.Coord, lo, hi int64, _ string) (string, error) {
		if !backoff.Sleep(ctx, takes) {
			return "", ctx.Err()
		}
		return fmt.Sprintf("{%d,%d}", lo, hi), nil
	}
}

func (g *simGrid) start(c *simCell) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c.process != nil {
		return
	}
	p := &simProcess{node: grid.NewNode(grid.Options{}), login: &simLogin{simDatabase: c.db, grid: g, at: c.at}}
	_ = p.node.Join(&wire.Record{Id: c.at.String(), X: c.at.X, Y: c.at.Y, Server: &wire.Server{Id: "one"}}, c.stored) // a host of its own knows nothing against it
	p.node.Publish(func(r *wire.Record) { r.LogicVersion = 1 })
	p.worker = newWorker(p.node, p.login.open, Config{Slots: g.slots, Connections: g.slots, Observe: func(time.Duration, error) {}})
	p.home = newHome(p.node, p.login, slog.New(slog.DiscardHandler), func() {})
	p.home.start()
	c.process = p
}

func (g *simGrid) link() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.cells {
		for _, b := range g.cells {
			d, adjacent := a.at.Towards(b.at)
			if adjacent && a.process != nil && b.process != nil && !a.cutOff.Load() && !b.cutOff.Load() &&
				a.process.node.Map().Self.GetLinks()&(1<<d) == 0 {
				aEnd, bEnd := grid.Pipe()
				// A refusal lasts until the old links are found dead, and the next pass tries again.
				_ = grid.ConnectBy(a.process.node, b.process.node, &simLink{Conn: aEnd, a: a, b: b}, &simLink{Conn: bEnd, a: a, b: b})
			}
		}
	}
}

// simLink holds its traffic back while either end is cut off, as a frozen process or a dead cable would.
type simLink struct {
	grid.Conn
	a, b   *simCell
	closed atomic.Bool
}

func (l *simLink) Send(batch *wire.Batch) error {
	time.Sleep(100 * time.Microsecond)
	for (l.a.cutOff.Load() || l.b.cutOff.Load()) && !l.closed.Load() {
		time.Sleep(100 * time.Millisecond)
	}
	return l.Conn.Send(batch)
}

func (l *simLink) Close() {
	l.closed.Store(true)
	l.Conn.Close()
}

// end takes a cell's process down, in the way that the given function does.
func (g *simGrid) end(c *simCell, how func(*simProcess)) {
	g.mu.Lock()
	p := c.process
	c.process = nil
	g.mu.Unlock()
	if p == nil {
		return
	}
	c.stored = nil
	for _, r := range p.node.Records() {
		c.stored = append(c.stored, grid.Stored(r))
	}
	how(p)
}

func (g *simGrid) kill(c *simCell) {
	g.end(c, func(p *simProcess) {
		p.login.dead.Store(true)
		p.node.Close()
		p.home.close()
	})
}

func (g *simGrid) stop(c *simCell) {
	g.end(c, func(p *simProcess) {
		stopCleanly(p.home, p.worker)
		p.node.Close()
	})
}

func (g *simGrid) heal() {
	for _, c := range g.cells {
		c.cutOff.Store(false)
		c.db.failing.Store(false)
		g.start(c)
	}
}

// simJob is a job and the cell that took it.
type simJob struct {
	id   uuid.UUID
	home *simCell
}

// submit fills in what SQL would. By default the job has one segment for each number from 1 to Hi.
func (g *simGrid) submit(home *simCell, job Job) simJob {
	job.ID, job.State, job.IsLogic, job.Payload, job.Lo = uuid.New(), Waiting, true, "{"+job.Task+"}", max(job.Lo, 1)
	job.Size, job.MinCells = max(job.Size, 1), max(job.MinCells, 1)
	if job.Attempts == 0 {
		job.Attempts = 3
	}
	if job.Kind == KindEach {
		job.Hi = 1 << 62
	} else {
		job.Total = (job.Hi - job.Lo + job.Size) / job.Size
	}
	homeMark := markAt(home.at)
	copy(job.ID[12:], homeMark[:])
	job.HomeID = home.at.String()
	home.db.update(func() { home.db.jobs[job.ID], home.db.submitted = job, append(home.db.submitted, job.ID) })
	home.process.home.look()
	return simJob{id: job.ID, home: home}
}

func (j simJob) status() (job Job) {
	j.home.db.update(func() { job = j.home.db.jobs[j.id] })
	return job
}

func (j simJob) results() []Result { return j.home.db.resultsOf(j.id) }

func (j simJob) cellsUsed() map[grid.Coord]int {
	used := map[grid.Coord]int{}
	for _, result := range j.results() {
		used[result.Cell]++
	}
	return used
}

// await requires that the job ends in a state, within so much simulated time.
func (g *simGrid) await(j simJob, want State, within time.Duration) Job {
	g.t.Helper()
	for deadline := time.Now().Add(within); !j.status().State.ended() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	job := j.status()
	require.Equal(g.t, want, job.State, "%+v", job.Progress)
	return job
}

// requireEchoed requires the results that one machine would have got from the echo task.
func (g *simGrid) requireEchoed(j simJob) {
	g.t.Helper()
	job := j.status()
	var want, got []string
	for lo := job.Lo; lo <= job.Hi; lo += job.Size {
		want = append(want, fmt.Sprintf("%d {%d,%d}", len(want)+1, lo, min(lo+job.Size-1, job.Hi)))
	}
	for _, result := range j.results() {
		got = append(got, fmt.Sprint(result.Segment, " ", result.Output))
	}
	require.Equal(g.t, want, got)
	require.Equal(g.t, []int64{job.Total, job.Total}, []int64{job.Done, job.DoneThrough})
}

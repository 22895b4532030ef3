package jobs

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
)

// The most jobs of each sort in an [Overview].
const (
	overviewActive = 50
	overviewEnded  = 5
)

// Overview is a cell's side of jobs at one moment. It holds no payload, result or error.
type Overview struct {
	// Slots is how many segments the cell can run at once, and Busy how many it runs now, for any home.
	Slots int `json:"slots"`
	Busy  int `json:"busy"`
	// Jobs are those that this cell took: the active ones, oldest first, and then the last few to have ended.
	Jobs []Brief `json:"jobs"`
}

// Brief is how far a job has come.
type Brief struct {
	ID    uuid.UUID `json:"id"`
	Task  string    `json:"task"`
	Kind  Kind      `json:"kind"`
	State State     `json:"state"`
	// Done and Total count segments, or cells for KindEach.
	Done       int64        `json:"done"`
	Total      int64        `json:"total"`
	AtWork     []grid.Coord `json:"at_work"`
	WaitingFor string       `json:"waiting_for"`
	// Seconds is how long the job has run, or ran.
	Seconds float64 `json:"seconds"`
	// Submitter decides who may see it.
	Submitter caller.Identity `json:"-" cbor:"submitter"`
}

// SlotUse returns how many segments the cell runs now, and how many it can.
func (s *Service) SlotUse() (busy, slots int) { return int(s.worker.busy.Load()), s.worker.capacity }

// Overview reads this cell's jobs. If its database cannot be read, the slots come with the error.
func (s *Service) Overview(ctx context.Context) (overview Overview, err error) {
	overview.Busy, overview.Slots = s.SlotUse()
	// Most cells of a big grid have never taken a job, and an open page should not keep their databases busy.
	looks := s.home.looks.Load()
	if s.emptyAt.Load() == looks && looks > 0 {
		return overview, nil
	}
	err = s.db.Use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `
			SELECT id, task, kind, state, done, total,
			       (SELECT coalesce(jsonb_agg(DISTINCT jsonb_build_array(o.x, o.y)), '[]')
			          FROM jsonb_to_recordset(open) AS o(state text, x int, y int) WHERE o.state = 'running' AND job.state = 'running'),
			       coalesce(waiting_for, ''), coalesce(extract(epoch FROM coalesce(ended_at, now()) - started_at), 0)::float8, submitted_by, admin
			  FROM ((SELECT * FROM narugn.job WHERE state IN ('waiting', 'running') ORDER BY queued_in, submitted_at LIMIT $1)
			        UNION ALL
			        (SELECT * FROM narugn.job WHERE ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT $2)) AS job
			 ORDER BY ended_at DESC NULLS FIRST, submitted_at`, overviewActive, overviewEnded) // the error comes with the rows
		overview.Jobs, err = pgx.CollectRows(rows, scanBrief)
		return err
	})
	if err == nil && len(overview.Jobs) == 0 {
		s.emptyAt.Store(looks)
	}
	return overview, err
}

func scanBrief(row pgx.CollectableRow) (b Brief, err error) {
	var atWork [][2]int32
	var admin bool
	err = row.Scan(&b.ID, &b.Task, &b.Kind, &b.State, &b.Done, &b.Total, &atWork, &b.WaitingFor, &b.Seconds, &b.Submitter.Role, &admin)
	b.Submitter = identityOf(b.Submitter.Role, admin)
	for _, at := range atWork {
		b.AtWork = append(b.AtWork, grid.Coord{X: at[0], Y: at[1]})
	}
	return b, err
}

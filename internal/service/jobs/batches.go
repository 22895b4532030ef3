package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
)

// batches removes this cell's rows of narugn.job_batch once their job is gone. Without those rows a batch could run twice,
// so it acts only on a home's word or on its removal, and never because a home is silent or unknown.
type batches struct {
	node *grid.Node
	db   *database.DB
	due  chan struct{}

	mu sync.Mutex
	// jobs may have rows here. Each has the contact in which its home last said that it exists.
	jobs   map[uuid.UUID]contact
	loaded bool // jobs has all that the table has
	// homes has the places of those jobs' homes, since to look for a mark on every map would cost each cell the whole grid.
	homes map[mark]grid.Coord
	// writers are the leases that can add rows.
	writers map[*batchWriter]struct{}

	lastPlace *grid.Coord // this cell's, which it may since have lost
}

// contact changes whenever this cell may have missed a message from a home.
type contact struct{ homeBoot, ownCounter uint64 }

func newBatches(node *grid.Node, db *database.DB) *batches {
	b := &batches{
		node: node, db: db, due: make(chan struct{}, 1),
		jobs: map[uuid.UUID]contact{}, homes: map[mark]grid.Coord{}, writers: map[*batchWriter]struct{}{},
	}
	forgetOp.Serve(node, func(ctx context.Context, _ *grid.Task, ids []uuid.UUID) (rpc.None, error) {
		err := b.forget(ctx, ids)
		if err != nil {
			b.reload()
		}
		return rpc.None{}, requestFault(err)
	})
	missingOp.Serve(node, func(ctx context.Context, _ *grid.Task, ids []uuid.UUID) ([]uuid.UUID, error) {
		missing, err := missingJobs(ctx, db, ids)
		return missing, requestFault(err)
	})
	return b
}

// reload has the table read again, and every home asked.
func (b *batches) reload() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loaded = false
	backoff.Wake(b.due)
}

func (b *batches) run(ctx context.Context) {
	for failures := 0; ; {
		changed := b.node.Changed()
		var retry <-chan time.Time
		if err := b.sweep(ctx); err != nil {
			failures++
			retry = time.After(retries.After(failures))
		} else {
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-b.due:
		case <-retry:
		}
	}
}

func (b *batches) sweep(ctx context.Context) error {
	m := b.node.Map()
	if m.Self != nil {
		b.lastPlace = &m.Self.At
	}
	err := b.load(ctx)
	if err != nil {
		return err
	}
	gone, toAsk := b.classify(m)
	for home, ids := range toAsk {
		answer := missingOp.Ask(ctx, b.node, []grid.Coord{home.At}, ids)[0]
		if answer.Outcome != grid.OK {
			err = fmt.Errorf("cell %v did not say which jobs it has", home.At)
			continue
		}
		gone = append(gone, answer.Value...)
		b.mu.Lock()
		for _, id := range ids {
			if _, known := b.jobs[id]; known {
				b.jobs[id] = contact{home.GetBoot(), m.Self.GetCounter()}
			}
		}
		for _, id := range answer.Value {
			b.jobs[id] = contact{} // until its rows are gone
		}
		b.mu.Unlock()
	}
	return errors.Join(err, b.forget(ctx, gone))
}

func (b *batches) load(ctx context.Context) error {
	b.mu.Lock()
	loaded := b.loaded
	b.loaded = true
	b.mu.Unlock()
	if loaded {
		return nil
	}
	ids, err := selectIDs(ctx, b.db, `
		WITH RECURSIVE found(job) AS ( -- one step of the index for each job, however many batches it has
		    (SELECT job FROM narugn.job_batch ORDER BY job LIMIT 1)
		    UNION ALL
		    SELECT (SELECT job FROM narugn.job_batch WHERE job > found.job ORDER BY job LIMIT 1) FROM found WHERE job IS NOT NULL)
		SELECT job FROM found WHERE job IS NOT NULL`)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loaded = b.loaded && err == nil
	for _, id := range ids {
		b.jobs[id] = contact{}
	}
	return err
}

// classify returns the jobs whose home has been removed, and those to ask each home about.
func (b *batches) classify(m *grid.Map) (gone []uuid.UUID, toAsk map[*grid.Member][]uuid.UUID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.jobs) == 0 {
		return nil, nil
	}
	toAsk = map[*grid.Member][]uuid.UUID{}
	removed := sync.OnceValue(func() map[mark]bool { return b.findHomes(m) })
	for id, last := range b.jobs {
		if at, known := b.homes[markOf(id)]; (!known || m.At(at) == nil) && removed()[markOf(id)] {
			gone = append(gone, id)
			continue
		}
		at, known := b.homes[markOf(id)]
		i, _ := slices.BinarySearchFunc(m.Places(), at, grid.Coord.Compare)
		disputed := i+1 < len(m.Places()) && m.Places()[i+1] == at
		switch home := m.At(at); {
		case !known || home == nil || disputed || !home.Reachable || home.GetProblem() != "":
			b.jobs[id] = contact{}
		case last != contact{home.GetBoot(), m.Self.GetCounter()}:
			toAsk[home] = append(toAsk[home], id)
		}
	}
	return gone, toAsk
}

// findHomes notes the places of the jobs' homes, and says of each mark whether its cell has been removed and none has its place.
func (b *batches) findHomes(m *grid.Map) (removed map[mark]bool) {
	removed = map[mark]bool{}
	if m.Self == nil && b.lastPlace != nil {
		removed[markAt(*b.lastPlace)] = true
	}
	wanted, taken := map[mark]bool{}, map[mark]bool{}
	for id := range b.jobs {
		wanted[markOf(id)] = true
	}
	clear(b.homes)
	for _, r := range b.node.Records() { // which may be newer than the map
		if key := markAt(grid.At(r)); wanted[key] {
			b.homes[key], taken[key] = grid.At(r), taken[key] || !r.GetRemoved()
			removed[key] = !taken[key]
		}
	}
	return removed
}

// forget deletes the jobs' rows, and notes that it has. A cell that has none leaves its database alone.
func (b *batches) forget(ctx context.Context, ids []uuid.UUID) error {
	for _, id := range ids {
		b.mu.Lock()
		_, known := b.jobs[id]
		delete(b.jobs, id)
		mayHaveRows := known || !b.loaded
		b.mu.Unlock()
		if !mayHaveRows {
			continue
		}
		var batch pgx.Batch
		batch.Queue(`SELECT pg_advisory_xact_lock(uuid_hash_extended($1, 0))`, id) // the batch of a lost lease may still run, and add its row
		batch.Queue(`WITH gone AS (DELETE FROM narugn.job_batch WHERE job = $1 RETURNING job)
			INSERT INTO narugn.job_forgotten SELECT job FROM gone LIMIT 1 ON CONFLICT DO NOTHING`, id)
		err := b.stopWriters(ctx, id)
		if err == nil {
			err = b.db.UseLong(ctx, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
		}
		if err != nil {
			b.mu.Lock()
			b.jobs[id] = contact{}
			b.mu.Unlock()
			return err
		}
	}
	return nil
}

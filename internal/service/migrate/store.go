package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	// copies is how many cells store the rollouts.
	copies = 3
	// keptRollouts is how many are remembered once they have ended, and keptWhole how many of those with their cells.
	keptRollouts = 100
	keptWhole    = 3
	// maxFolderBytes bounds the folders of all rollouts together, which travel in one message.
	maxFolderBytes = 48 << 20
)

// snapshot is one revision of the rollouts. It is never changed.
type snapshot struct {
	// Revision counts the writes. Its last 16 bits are random, to choose between two leaders that did not know of each other.
	Revision uint64
	Rollouts []byte            // a JSON array
	Folders  map[string][]byte // by hash
}

// prune forgets what is no longer needed of the rollouts that have ended.
func prune(rollouts []*rollout) (kept []*rollout) {
	for i, r := range rollouts {
		needed, age := r.State == StateRunning || r.active || r.Standard, len(rollouts)-1-i
		if !needed {
			r.Folder, r.Settings = "", nil
		}
		if age >= keptWhole && !needed && r.Recorded {
			r.Cells = nil
		}
		if needed || age < keptRollouts {
			kept = append(kept, r)
		}
	}
	return kept
}

// save stores the rollouts as a new revision, with a folder that is new, if there is one. It is called with the lock held.
func (l *leader) save(ctx context.Context, m *grid.Map, newFolder []byte) (err error) {
	l.rollouts = prune(l.rollouts)
	next := snapshot{Revision: (max(newestRevision(m), l.stored.Revision)>>16+1)<<16 | rand.Uint64N(1<<16), Folders: map[string][]byte{}}
	size := 0
	for _, r := range l.rollouts {
		if _, known := next.Folders[r.Folder]; r.Folder != "" && !known {
			if next.Folders[r.Folder] = l.stored.Folders[r.Folder]; next.Folders[r.Folder] == nil {
				next.Folders[r.Folder] = newFolder
			}
			size += len(next.Folders[r.Folder])
		}
	}
	if size > maxFolderBytes {
		return grid.Faultf(grid.CodeLimit, "the folders of the rollouts that are under way are larger than %d MiB", maxFolderBytes>>20).
			WithHint("Bring back the cells that they wait for, or end them with \"narugn migrate stop\".")
	}
	if next.Rollouts, err = json.Marshal(l.rollouts); err != nil {
		return err
	}
	return l.write(ctx, next, true)
}

// write puts a snapshot in the database, and tells the grid. It is called with the lock held.
func (l *leader) write(ctx context.Context, next snapshot, own bool) error {
	ctx, cancel := context.WithTimeout(ctx, 2*l.Node.DeadAfter())
	defer cancel()
	var batch pgx.Batch
	batch.Queue(`DELETE FROM narugn.rollout`)
	batch.Queue(`INSERT INTO narugn.rollout (id, at, role, kind, target, state, revision, details)
		SELECT id, at, role, kind, target, state, $1, details FROM json_array_elements($2::text::json) AS details,
		       json_to_record(details) AS r(id uuid, at timestamptz, role text, kind text, target text, state text)`, next.Revision, string(next.Rollouts))
	batch.Queue(`DELETE FROM narugn.rollout_folder WHERE hash <> ALL ($1)`, slices.AppendSeq([]string{}, maps.Keys(next.Folders)))
	for hash, encoded := range next.Folders {
		if l.stored.Folders[hash] == nil {
			batch.Queue(`INSERT INTO narugn.rollout_folder VALUES ($1, $2) ON CONFLICT DO NOTHING`, hash, encoded)
		}
	}
	if err := l.DB.Use(ctx, func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() }); err != nil {
		return err
	}
	l.hold(next, own)
	return nil
}

func (l *leader) hold(next snapshot, own bool) {
	l.stored, l.savedAt, l.unsaved, l.urgent = next, time.Now(), false, false
	l.Node.Publish(func(r *wire.Record) { r.Rollouts, r.WroteRollouts = next.Revision, own })
	backoff.Wake(l.due)
}

// load reads the rollouts of a database that has a later revision than the process.
func (l *leader) load(ctx context.Context, conn *pgx.Conn, revision uint64) error {
	if revision == 0 {
		return nil
	}
	next := snapshot{Revision: revision, Folders: map[string][]byte{}}
	var hash string
	var encoded []byte
	rows, _ := conn.Query(ctx, `SELECT hash, folder FROM narugn.rollout_folder`) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{&hash, &encoded}, func() error {
		next.Folders[hash] = encoded
		return nil
	})
	if err == nil {
		err = conn.QueryRow(ctx, `SELECT json_agg(details ORDER BY (details ->> 'number')::numeric)::text FROM narugn.rollout`).Scan(&next.Rollouts)
	}
	var rollouts []*rollout
	if err = cmp.Or(err, json.Unmarshal(next.Rollouts, &rollouts)); err != nil {
		return err
	}
	// A save that holds the lock may be waiting for this connection.
	go func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if next.Revision > l.stored.Revision {
			l.rollouts = rollouts
			l.hold(next, false)
		}
	}()
	return nil
}

// takeCopy stores the leader's snapshot.
func (l *leader) takeCopy(ctx context.Context, next snapshot) (rpc.None, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var rollouts []*rollout
	if err := json.Unmarshal(next.Rollouts, &rollouts); err != nil || next.Revision <= l.stored.Revision {
		return rpc.None{}, err
	}
	err := l.write(ctx, next, false)
	if err == nil {
		l.rollouts = rollouts
	}
	return rpc.None{}, err
}

// spread has more cells store the rollouts if too few do, and reports whether that is under way. It is called with the lock held.
func (l *leader) spread(m *grid.Map) bool {
	if l.copying {
		return true
	}
	cells := lackingCopies(m, l.stored.Revision)
	if l.copying = len(cells) > 0; l.copying {
		go func(stored snapshot) {
			answers := copyOp.Ask(l.ctx, l.Node, cells, stored)
			// The map has to show the copies before they are counted again.
			pause := lookEvery
			if slices.ContainsFunc(answers, func(a rpc.Answer[rpc.None]) bool { return a.Outcome != grid.OK }) {
				pause = l.Node.DeadAfter()
			}
			backoff.Sleep(l.ctx, pause)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.copying = false
		}(l.stored)
	}
	return l.copying
}

// lackingCopies returns the cells that are to store a revision, and do not yet.
// They are in other processes if they can be, and otherwise those that have an earlier one.
func lackingCopies(m *grid.Map, revision uint64) (cells []grid.Coord) {
	processes, held := map[uint64]bool{}, 0
	for _, member := range m.Members {
		if member.Rollouts == revision {
			processes[member.Process], held = true, held+1
		}
	}
	rank := func(member *grid.Member) (rank int) {
		if !processes[member.Process] {
			rank += 2
		}
		if member.Rollouts != 0 {
			rank++
		}
		return rank
	}
	for held+len(cells) < copies {
		var best *grid.Member
		for _, member := range m.Members {
			fit := member.Rollouts != revision && isUp(m, member) && !member.Joining && !slices.Contains(cells, member.At)
			if fit && (best == nil || rank(member) > rank(best)) {
				best = member
			}
		}
		if best == nil {
			break
		}
		processes[best.Process], cells = true, append(cells, best.At)
	}
	return cells
}

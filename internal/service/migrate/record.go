package migrate

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// Each cell puts a migration on record as it commits. Only the leader knows how the whole rollout stands.

// recording returns the statement that adds a file to the cell's record of the rollout. It commits with each part of the file.
func (o order) recording(file string) postgres.Statement {
	return postgres.Text(`INSERT INTO narugn.change AS old
		VALUES ($1, '', pg_catalog.clock_timestamp(), $2, 'migration', pg_catalog.left($3, 500), $4, 'committed')
		ON CONFLICT (id) DO UPDATE SET sql = pg_catalog.left(pg_catalog.btrim(old.sql || '; ' || excluded.sql, '; '), 500),
			state = CASE old.state WHEN 'rolled_back' THEN 'partial' ELSE old.state END
		WHERE pg_catalog.right(old.sql, pg_catalog.length(excluded.sql)) <> excluded.sql`,
		string(o.Rollout), o.Role, o.Target, strings.TrimSpace(string(o.Kind)+" "+file))
}

// record notes the end of a rollout. It is called with the lock held.
func (l *leader) record(r *rollout) {
	r.Recorded, l.unsaved, l.urgent = true, true, true
	record, state := transactions.Record{ID: r.ID, Role: r.Role, Kind: transactions.KindMigration, Target: r.Target}, transactions.RolledBack
	fallsShort := func(s *share) bool {
		return s.Outcome != Removed && (s.Outcome != OK || s.Goal != r.Goal && s.Version != r.Goal.String())
	}
	if !r.has(fallsShort) {
		l.Changes.Log(record, transactions.Committed)
		return
	}
	if r.has(func(s *share) bool { return s.Wrote }) || l.mayHaveWritten(r) {
		state = transactions.Partial
	}
	l.Changes.Log(record, state)
	l.Changes.Conclude(record, state)
}

// mayHaveWritten asks this cell's own record, which is about to be overwritten. If another cell's answer was lost, its record speaks for it.
func (l *leader) mayHaveWritten(r *rollout) (written bool) {
	ctx, cancel := context.WithTimeout(l.ctx, l.Node.DeadAfter())
	defer cancel()
	err := l.DB.Use(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM narugn.change WHERE id = $1::text::uuid AND sql <> '')`, string(r.ID)).Scan(&written)
	})
	return written || err != nil
}

func (l *leader) unfinished(context.Context, rpc.None) (running []transactions.Summary, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.rollouts {
		summary := transactions.Summary{ID: r.ID, At: r.At, Role: r.Role, Kind: transactions.KindMigration, Target: r.Target, State: transactions.Finishing}
		for _, s := range r.Cells {
			if s.owed() {
				summary.WaitingFor = append(summary.WaitingFor, s.At.String())
			}
		}
		if r.State == StateRunning && summary.WaitingFor != nil {
			running = append(running, summary)
		}
	}
	return running, nil
}

// Unfinished returns the rollouts that have cells left, as changes. There are none while no cell that stores them is up.
func (s *Service) Unfinished(ctx context.Context) ([]transactions.Summary, error) {
	if leaderOf(s.Node.Map()) == nil {
		return nil, nil
	}
	return askLeader(ctx, s, false, unfinishedOp, rpc.None{})
}

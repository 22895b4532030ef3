package migrate

import (
	"context"

	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// Each cell puts a migration on record as it commits. Only the leader knows how the whole rollout stands.

// record notes the end of a rollout. It is called with the lock held.
func (l *leader) record(r *rollout) {
	record := transactions.Record{ID: r.ID, Role: r.Role, Kind: transactions.KindMigration, Target: r.Target}
	switch r.State {
	case StateRunning:
	case StateDone:
		l.Changes.Log(record, transactions.Committed)
	default:
		l.Changes.Log(record, transactions.Partial)
		l.Changes.Conclude(record, transactions.Partial)
	}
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

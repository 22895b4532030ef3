package load

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// position is where a sequence stood, for another that takes over from it.
// That one is always made in this transaction, since setval is not undone by a rollback.
type position struct {
	to     string
	value  int64
	called bool
	orphan *catalog.Object // an identity that is set aside without its column
}

func (a *attempt) readPositions(ctx context.Context, p *plan) ([]position, error) {
	var positions []position
	var batch pgx.Batch
	read := func(from *catalog.Object, pos position) {
		batch.Queue("SELECT last_value, is_called FROM " + from.Identity).QueryRow(func(row pgx.Row) error {
			err := row.Scan(&pos.value, &pos.called)
			positions = append(positions, pos)
			return err
		})
	}
	for _, o := range a.graph.Objects {
		if !a.isNew[o] || !isSequence(o) || p.keep[a.twin[o]] {
			continue
		}
		if s := a.stateOf(o); s != nil && s.prior != nil {
			read(s.prior.object, position{to: o.Identity})
		} else if p.redo[o] {
			read(o, position{to: o.Identity})
		}
	}
	for _, h := range a.ledger.stored {
		if o := h.object; h.successor == nil && o.Kind == catalog.Identity && !a.ledger.staysAside(o.Host) {
			read(o, position{to: o.Identity, orphan: o})
		}
	}
	if batch.Len() == 0 {
		return nil, nil
	}
	err := a.conn.SendBatch(ctx, &batch).Close()
	return positions, err
}

func (a *attempt) setPositions(ctx context.Context, positions []position) error {
	for _, pos := range positions {
		err := a.execFor(ctx, "keeping the position of "+pos.to, fmt.Sprintf("SELECT pg_catalog.setval(%s, %d, %t)", literal(pos.to), pos.value, pos.called))
		if err != nil {
			return err
		}
	}
	return nil
}

// advanceSequences moves each sequence that is new on an old table past the numbers that its column has.
func (a *attempt) advanceSequences(ctx context.Context) error {
	for _, s := range a.state {
		o := s.object
		if s.prior != nil || ownerOf(o) == "" {
			continue
		}
		if table := a.stateOf(o.Host); table == nil || table.prior == nil {
			continue
		}
		columns, err := a.columns(ctx, o.HostName)
		if err != nil {
			return err
		}
		if c := findColumn(columns, o.Column); c == nil || !c.integer() {
			continue
		}
		err = a.execFor(ctx, "advancing "+o.Identity, fmt.Sprintf(`SELECT pg_catalog.setval(%[1]s, highest)
			FROM (SELECT pg_catalog.max(%[2]s) FROM %[3]s) AS stored(highest), %[4]s, pg_catalog.pg_sequence
			WHERE seqrelid = %[1]s::pg_catalog.regclass AND seqincrement > 0 AND highest >= last_value`, literal(o.Identity), o.Column, o.HostName, o.Identity))
		if err != nil {
			return err
		}
	}
	return nil
}

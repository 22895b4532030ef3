package transactions

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/postgres"
)

func (s *storage) Repeat(ctx context.Context, repeat commit.Repeat) (commit.Repeated, error) {
	// One at a time, since each needs two connections.
	s.repeating.Lock()
	defer s.repeating.Unlock()
	if !repeat.First {
		if ending, err := s.claim(ctx, repeat.Info, commit.RolledBack, false); err != nil || ending != commit.NotEnded {
			return commit.Repeated{Ending: ending}, err
		}
	}
	t := &Tx{service: (*Service)(s), repeats: true}
	risk, err := t.repeat(ctx, repeat)
	if err == nil {
		return commit.Repeated{Tx: t, Risk: risk}, nil
	}
	if t.Close(); grid.OutcomeOf(err) != grid.Failed || passes(grid.AsFault(err).GetCode()) {
		return commit.Repeated{}, err
	}
	return commit.Repeated{Refusal: grid.AsFault(err)}, nil
}

// passes reports whether an error can go away by itself.
func passes(code string) bool {
	return code == pgerrcode.LockNotAvailable || code == pgerrcode.ReadOnlySQLTransaction || pgerrcode.IsTransactionRollback(code) ||
		pgerrcode.IsInsufficientResources(code) || pgerrcode.IsOperatorIntervention(code) || pgerrcode.IsConnectionException(code)
}

// repeat runs the steps, and says how committing them could destroy newer data.
func (t *Tx) repeat(ctx context.Context, repeat commit.Repeat) (risk string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range repeat.Steps {
		if err := t.run(ctx, t.service.localTask(), s, true); err != nil {
			return "", err
		}
	}
	seen := t.witness()
	vote, err := t.vote(ctx, repeat.Info, "")
	if err != nil || seen.guarded || repeat.First {
		return "", err
	}
	first, horizon := decodeWitness(repeat.Vote.Witness)
	switch again, _ := decodeWitness(vote.Witness); {
	case seen.drops:
		return dropsRisk, nil
	case again != first:
		return "its row counts or returned rows are not those of the first run", nil
	}
	return t.inspect(ctx, horizon)
}

const dropsRisk = "it truncates or drops"

// table is one that a transaction has locked for writing.
type table struct {
	OID     uint32
	Name    string
	File    uint32
	Dropped int // columns
	Deletes bool
}

// tablesSQL lists those of a backend, as the session that asks sees them. Only that backend knows where it has deleted.
const tablesSQL = `SELECT c.oid, c.oid::regclass::text, c.relfilenode, (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND attisdropped),
	       c.relkind = 'r' AND (pg_stat_get_xact_tuples_deleted(c.oid) > 0 OR current_setting('track_counts') = 'off')
	  FROM pg_class c
	 WHERE c.relkind IN ('r', 'p', 'm') AND c.relpersistence <> 't' AND c.relnamespace NOT IN ('pg_catalog'::regnamespace, 'narugn'::regnamespace)
	   AND c.oid IN (SELECT relation FROM pg_locks WHERE pid = $1 AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock'))`

func tablesOf(ctx context.Context, conn *pgx.Conn, pid uint32) (tables []table, err error) {
	rows, _ := conn.Query(ctx, tablesSQL, pid) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[table])
}

// inspect finds what counts cannot show: work inside functions, triggers and cascades, and a deleted row that only stands
// in for one that has gone since. It compares the transaction's view with that of another session, which still sees the old rows.
func (t *Tx) inspect(ctx context.Context, horizon string) (risk string, err error) {
	own := t.conn.Driver()
	if _, err := own.Exec(ctx, "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL idle_in_transaction_session_timeout = '10min'"); err != nil {
		return "", postgres.NotRun(err.Error())
	}
	after, err := tablesOf(ctx, own, t.conn.PID())
	if err != nil {
		return "", postgres.NotRun(err.Error())
	}
	err = t.service.db.UseLong(ctx, func(conn *pgx.Conn) error {
		before, err := tablesOf(ctx, conn, t.conn.PID())
		for _, old := range before {
			i := slices.IndexFunc(after, func(now table) bool { return now.OID == old.OID })
			switch {
			case risk != "" || err != nil:
			case i < 0 || after[i].File != old.File || after[i].Dropped > old.Dropped:
				risk = dropsRisk + " or rewrites table " + old.Name
			case after[i].Deletes:
				risk, err = deletesNewer(ctx, conn, old.Name, horizon)
			}
		}
		return err
	})
	if err != nil {
		return "", postgres.NotRun(err.Error())
	}
	return risk, nil
}

// deletesNewer looks for a row that is being deleted and was written after the first run.
func deletesNewer(ctx context.Context, conn *pgx.Conn, table, horizon string) (risk string, err error) {
	var found bool
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: "BEGIN; SET LOCAL row_security = off; SET LOCAL lock_timeout = 500"}, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM ONLY `+table+` WHERE xmax <> '0' AND age(xmin) <= age($1::text::xid8::xid))`, horizon).Scan(&found)
	})
	switch code := grid.AsFault(postgres.Fault(err)).GetCode(); {
	case code == pgerrcode.InsufficientPrivilege || code == pgerrcode.LockNotAvailable:
		return fmt.Sprintf("it deletes from table %s, which cannot be checked", table), nil
	case found:
		return fmt.Sprintf("it deletes rows of table %s that were written since", table), nil
	}
	return "", err
}

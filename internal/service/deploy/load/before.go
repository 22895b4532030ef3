package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// initial is what a load finds before it changes anything.
type initial struct {
	eventPath string // see withEventPath

	searchPath, timeZone, applicationName string // the session's own

	schema   uint32   // narugn_logic, which is about to be retired
	retired  string   // its next name
	grants   []string // what the new schema needs, to be open to narugn_user
	locks    []lock
	triggers []uint32     // all that the database has
	roots    []catalog.ID // set-aside State, and Logic's triggers on users' tables

	earlyEdits, lateEdits []catalog.Property // see [attempt.schemaEdits]
}

type lock struct {
	relation, statement string
	table               bool
}

const initialSQL = `SELECT n.oid,
       $1 || greatest($2, (SELECT max(substr(schema, length($1) + 1)::bigint) + 1 FROM narugn.logic_retired)),
       ARRAY(SELECT 'GRANT USAGE ON SCHEMA narugn_logic TO narugn_admin, narugn_user'
             UNION ALL
             -- Where new functions are closed to PUBLIC, Logic's must still be open to narugn_user.
             SELECT 'ALTER DEFAULT PRIVILEGES IN SCHEMA narugn_logic GRANT EXECUTE ON FUNCTIONS TO narugn_user'
               FROM pg_default_acl WHERE defaclnamespace = 0 AND defaclobjtype = 'f')
  FROM pg_namespace AS n WHERE nspname = 'narugn_logic'`

const relationsSQL = `SELECT c.oid, c.oid::regclass::text, c.relkind = 'S', c.relowner::regrole::text, c.relnamespace <> 'narugn_logic'::regnamespace
  FROM pg_class AS c
 WHERE c.relkind IN ('r', 'p', 'S') AND c.oid = ANY (ARRAY(
       SELECT objid FROM pg_depend
        WHERE refclassid = 'pg_namespace'::regclass AND refobjid = 'narugn_logic'::regnamespace AND classid = 'pg_class'::regclass
       UNION ALL
       SELECT to_regclass(schema || '.' || name) FROM narugn.logic_holding WHERE set_aside_by IS NOT NULL))
 ORDER BY c.relkind = 'S', c.oid`

const triggersSQL = `SELECT oid, tgrelid::regclass::text, 'trigger ' || quote_ident(tgname) || ' on ' || tgrelid::regclass::text
  FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0`

// readOld locks all that holds rows or positions, and reads the Logic that is there.
func (a *attempt) readOld(ctx context.Context) (*catalog.Graph, error) {
	if err := a.readInitial(ctx); err != nil {
		return nil, err
	}
	if err := a.lock(ctx); err != nil {
		return nil, err
	}
	before, err := catalog.Walk(ctx, a.conn, append(a.initial.roots, catalog.Namespace(a.initial.schema)))
	if err != nil {
		return nil, err
	}
	var ours []*catalog.Object
	for _, o := range before.Objects {
		aside := o.Kind == catalog.Table && slices.Contains(a.initial.roots, o.Root().ID)
		if aside || o.Home() == logicSchema || a.ledger.inventory[o.Key()] {
			ours = append(ours, o)
		}
	}
	return before, catalog.Describe(ctx, a.conn, ours)
}

func (a *attempt) readInitial(ctx context.Context) error {
	s := &a.initial
	results, err := a.conn.PgConn().Exec(ctx, "SAVEPOINT load; SHOW search_path; SHOW TimeZone; SHOW application_name; "+
		catalogSettings+"; SET LOCAL jit = off; "+lockTimeout(a.lockWait)).ReadAll()
	if err != nil {
		return err
	}
	s.searchPath, s.timeZone, s.applicationName = string(results[1].Rows[0][0]), string(results[2].Rows[0][0]), string(results[3].Rows[0][0])

	var batch pgx.Batch
	a.ledger.queueRead(&batch)
	batch.Queue(initialSQL, retiredPrefix, int64(a.version)).QueryRow(func(row pgx.Row) error { return row.Scan(&s.schema, &s.retired, &s.grants) })
	batch.Queue(eventPathSQL, s.searchPath).QueryRow(func(row pgx.Row) error { return row.Scan(&s.eventPath) })
	batch.Queue(relationsSQL).Query(s.readRelations)
	batch.Queue(triggersSQL).Query(func(rows pgx.Rows) error {
		var oid uint32
		var table, key string
		_, err := pgx.ForEachRow(rows, []any{&oid, &table, &key}, func() error {
			if s.triggers = append(s.triggers, oid); a.ledger.inventory[key] {
				s.roots = append(s.roots, catalog.TriggerID(oid))
				s.lockTable(table)
			}
			return nil
		})
		return err
	})
	return a.conn.SendBatch(ctx, &batch).Close()
}

func (s *initial) readRelations(rows pgx.Rows) error {
	var oid uint32
	var name, owner string
	var sequence, aside bool
	_, err := pgx.ForEachRow(rows, []any{&oid, &name, &sequence, &owner, &aside}, func() error {
		if sequence {
			// LOCK does not take sequences. This changes nothing, and holds nextval back.
			s.locks = append(s.locks, lock{relation: name, statement: "ALTER SEQUENCE " + name + " OWNER TO " + owner})
		} else {
			s.lockTable(name)
		}
		if aside {
			s.roots = append(s.roots, catalog.Relation(oid))
		}
		return nil
	})
	return err
}

func (s *initial) lockTable(name string) {
	if l := (lock{name, "LOCK " + name, true}); !slices.Contains(s.locks, l) {
		s.locks = append(s.locks, l)
	}
}

func (a *attempt) lock(ctx context.Context) error {
	locks := a.initial.locks
	if len(locks) == 0 {
		return nil
	}
	// Autovacuum yields only to a request that has waited for deadlock_timeout. This mode holds up no reader or writer.
	for _, l := range locks {
		if !l.table {
			continue
		}
		err := a.execFor(ctx, "locking "+l.relation,
			lockTimeout(time.Until(a.deadline)), l.statement+" IN SHARE UPDATE EXCLUSIVE MODE", lockTimeout(a.lockWait))
		if err != nil {
			return err
		}
	}
	if err := a.exec(ctx, excludeDumps); err != nil {
		return err
	}
	if a.shuffle { // busy writers that take them in another order would win every time
		rand.Shuffle(len(locks), func(i, j int) { locks[i], locks[j] = locks[j], locks[i] })
	}
	began := time.Now()
	for _, l := range locks {
		// One allowance for all, since whoever waits for the first is waiting all this time.
		if err := a.execFor(ctx, "locking "+l.relation, lockTimeout(a.lockWait-time.Since(began)), l.statement); err != nil {
			return err
		}
	}
	return nil
}

// retire moves the old Logic out of the script's way.
func (a *attempt) retire(ctx context.Context, before *catalog.Graph) error {
	var err error
	if a.initial.earlyEdits, a.initial.lateEdits, err = a.schemaEdits(ctx); err != nil {
		return err
	}
	statements := []string{lockTimeout(a.lockWait)}
	for _, o := range before.Objects {
		if o.Home() != logicSchema && a.ledger.inventory[o.Key()] {
			statements = append(statements, o.Drop(false))
		}
	}
	statements = append(statements, fmt.Sprintf("ALTER SCHEMA %s RENAME TO %s", logicSchema, a.initial.retired), "CREATE SCHEMA "+logicSchema)
	if err := a.execFor(ctx, "retiring the old Logic", append(statements, a.initial.grants...)...); err != nil {
		return err
	}
	if err := a.setAgain(ctx, a.initial.earlyEdits); err != nil {
		return err
	}
	if err := a.exec(ctx, a.scriptSettings(), setLocal("narugn.loading", "on")); err != nil {
		return err
	}
	return a.conn.QueryRow(ctx, "SELECT pg_catalog.to_regnamespace($1)::pg_catalog.oid", logicSchema).Scan(&a.made.first)
}

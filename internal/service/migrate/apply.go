package migrate

import (
	"context"
	"slices"
	"strconv"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

func (l *ledger) clearProgress() postgres.Statement {
	return postgres.Text("DELETE FROM narugn.migration_progress WHERE ledger = $1", l.table())
}

// isSettled reports whether the last visit left the database with all that an order asks for, and its ledger still says so.
// Most deploys bring no migration, and this takes them one statement.
func (v *visit) isSettled(ctx context.Context, last ledgerState, o order, f *folder.Folder) bool {
	if o.Kind != Up || last.Fits != o.Folder || last.Problem != nil {
		return false
	}
	v.history = newHistory(f.Format)
	v.schema, v.name = last.Schema, last.Table
	results, err := v.query(ctx, v.reading())
	return err == nil && v.take(results[0]) == nil && !v.dirty && v.version.String() == last.Version && v.version >= o.Goal &&
		!slices.ContainsFunc(f.Between(folder.None, v.version), func(m folder.Migration) bool { return v.missed(m.Version) })
}

// prepare returns the migrations that an order asks of the database, which has been read, and readies it for them. A baseline needs no more.
func (v *visit) prepare(ctx context.Context, o order, f *folder.Folder) (migrations []folder.Migration, err error) {
	// The tables that a new cell has had from one folder are no reason to refuse it the next.
	v.explained = o.Welcome && v.grown
	switch {
	case o.Kind == Baseline, v.explained && o.Goal == folder.None && !v.hasLedger():
		o.Kind = Baseline
		return nil, v.baseline(ctx, o, f)
	case o.Kind == Down:
		migrations, err = v.undoable(f, o.Goal)
	default:
		migrations, err = v.pending(ctx, f, o.Goal)
	}
	if err != nil || len(migrations) == 0 {
		return nil, err
	}
	if err := v.adopt(ctx, o.Settings, scriptsOf(migrations, o.Kind)); err != nil {
		return nil, err
	}
	v.conn = v.conn.RetiringAll() // the database's other sessions know the old definitions
	return migrations, v.exec(ctx, v.creation()...)
}

func scriptsOf(migrations []folder.Migration, kind Kind) []folder.Script {
	scripts := make([]folder.Script, len(migrations))
	for i, m := range migrations {
		if scripts[i] = m.Up; kind == Down {
			scripts[i] = *m.Down
		}
	}
	return scripts
}

// apply runs an order's migrations, and returns how many have committed.
func (v *visit) apply(ctx context.Context, o order, f *folder.Folder, migrations []folder.Migration) (applied int, err error) {
	scripts := scriptsOf(migrations, o.Kind)
	for i, m := range migrations {
		previous, now := v.version, m.Version
		if o.Kind == Down {
			previous = v.below(f, m.Version)
			now = previous
		}
		change := o.recording(scripts[i].File)
		entry := append(v.entry(m, o.Kind == Down, now), v.logging(o, m, scripts[i].File, previous), change, v.clearProgress())
		if i < len(migrations)-1 {
			// A later commit waits for the disk, and until then a crash takes the migration and its entry together.
			entry = append(entry, postgres.Text("SET LOCAL synchronous_commit = off"))
		}
		if err := v.runScript(ctx, scripts[i], progress{Version: m.Version, Down: o.Kind == Down, File: scripts[i].File}, change, entry); err != nil {
			return i, err
		}
		if v.version, v.progress = now, nil; i < len(migrations)-1 {
			if err := v.checkFresh(ctx, scripts[i]); err != nil {
				return i + 1, err
			}
		}
	}
	return len(migrations), nil
}

// logging returns the statement that adds a row to narugn.migration.
func (v *visit) logging(o order, m folder.Migration, file string, previous folder.Version) postgres.Statement {
	number := func(n folder.Version) string { return strconv.FormatInt(int64(n), 10) }
	v.logged++
	return postgres.Text(`INSERT INTO narugn.migration (number, rollout, at, role, target, ledger, kind, version, previous, file, hash)
		VALUES ($1, $2, pg_catalog.clock_timestamp(), $3, $4, $5, $6, $7, $8, $9, $10)`,
		strconv.Itoa(v.logged), string(o.Rollout), o.Role, o.Target, v.table(), string(o.Kind), number(m.Version), number(previous), file, m.Hash)
}

// baseline gives a database that has no ledger one at a version. One that has that version already keeps its ledger,
// and takes the files as they now are. Any other is left alone.
func (v *visit) baseline(ctx context.Context, o order, f *folder.Folder) error {
	if err := v.checkLedger(nil); err != nil || v.version != o.Goal && v.version != folder.None {
		return err
	}
	statements := slices.Concat(texts("BEGIN"), v.creation(), []postgres.Statement{v.clearProgress()})
	if o.Goal == folder.None {
		statements = append(statements, v.logging(o, folder.Migration{Version: folder.None}, "", folder.None), o.recording(""))
	}
	for _, m := range f.Between(folder.None, o.Goal) {
		if v.version == folder.None {
			statements = append(statements, v.entry(m, false, m.Version)...)
		}
		statements = append(statements, v.logging(o, m, m.Up.File, f.Before(m.Version)), o.recording(m.Up.File))
	}
	err := v.exec(ctx, append(statements, postgres.Text("COMMIT"))...)
	if err == nil {
		v.version, v.wrote = o.Goal, true
	}
	return err
}

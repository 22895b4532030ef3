package migrate

import (
	"context"
	"slices"
	"strconv"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

var clearProgress = postgres.Text("DELETE FROM narugn.migration_progress")

// isSettled reports whether the last visit left the database with all that an order asks for, and its ledger still says so.
// Most deploys bring no migration, and this takes them one statement.
func (v *visit) isSettled(ctx context.Context, last state, o order, f *folder.Folder) bool {
	if o.Kind != Up || last.Fits != o.Folder || last.Problem != nil {
		return false
	}
	v.history = newHistory(f.Format)
	v.schema, v.name = last.Schema, last.Table
	results, err := v.query(ctx, v.reading())
	return err == nil && v.take(results[0]) == nil && !v.dirty && v.version.String() == last.Version && v.version >= o.Goal &&
		!slices.ContainsFunc(f.Between(folder.None, v.version), func(m folder.Migration) bool { return v.missed(m.Version) })
}

// carryOut does what an order asks of the database, and returns how many migrations that took. The database has been read.
func (v *visit) carryOut(ctx context.Context, o order, f *folder.Folder) (applied int, err error) {
	var migrations []folder.Migration
	switch o.Kind {
	case Baseline:
		return 0, v.baseline(ctx, o, f)
	case Down:
		migrations, err = v.undoable(f, o.Goal)
	default:
		migrations, err = v.pending(ctx, f, o.Goal)
	}
	if err != nil || len(migrations) == 0 {
		return 0, err
	}
	scripts := make([]folder.Script, len(migrations))
	for i, m := range migrations {
		if scripts[i] = m.Up; o.Kind == Down {
			scripts[i] = *m.Down
		}
	}
	if err := v.adopt(ctx, o.Settings, scripts); err != nil {
		return 0, err
	}
	if err := v.exec(ctx, v.creation()...); err != nil {
		return 0, err
	}
	v.conn = v.conn.RetiringAll() // the database's other sessions know the old definitions
	for i, m := range migrations {
		previous, now := v.version, m.Version
		if o.Kind == Down {
			previous = v.below(f, m.Version)
			now = previous
		}
		entry := slices.Concat(v.entry(m, o.Kind == Down, now), []postgres.Statement{v.logging(o, m, scripts[i].File, previous), clearProgress})
		if i < len(migrations)-1 {
			// A later commit waits for the disk, and until then a crash takes the migration and its entry together.
			entry = append(entry, postgres.Text("SET LOCAL synchronous_commit = off"))
		}
		if err := v.runScript(ctx, scripts[i], progress{Version: m.Version, Down: o.Kind == Down, File: scripts[i].File}, entry); err != nil {
			return i, err
		}
		v.version, v.progress = now, nil
	}
	return len(migrations), nil
}

// logging returns the statement that adds a row to narugn.migration, and the file to the record of changes.
func (v *visit) logging(o order, m folder.Migration, file string, previous folder.Version) postgres.Statement {
	number := func(n folder.Version) string { return strconv.FormatInt(int64(n), 10) }
	v.last.Number++
	return postgres.Text(`WITH logged AS (INSERT INTO narugn.migration (number, rollout, at, role, target, kind, version, previous, file, hash)
			VALUES ($1, $2, pg_catalog.clock_timestamp(), $3, $4, $5, $6, $7, $8, $9) RETURNING *)
		INSERT INTO narugn.change AS old SELECT rollout, '', at, role, 'migration', pg_catalog.left(target, 500), pg_catalog.concat_ws(' ', kind, file), 'committed' FROM logged
		ON CONFLICT (id) DO UPDATE SET sql = pg_catalog.left(pg_catalog.btrim(pg_catalog.concat_ws('; ', old.sql, excluded.sql), '; '), 500)`,
		strconv.Itoa(v.last.Number), string(o.Rollout), o.Role, o.Target, string(o.Kind), number(m.Version), number(previous), file, m.Hash)
}

// baseline gives a database that has no ledger one at a version. One that has that version already keeps its ledger,
// and takes the files as they now are. Any other is left alone.
func (v *visit) baseline(ctx context.Context, o order, f *folder.Folder) error {
	if err := v.checkLedger(nil); err != nil || v.version != o.Goal && v.version != folder.None {
		return err
	}
	statements := slices.Concat(texts("BEGIN"), v.creation(), []postgres.Statement{clearProgress})
	if o.Goal == folder.None {
		statements = append(statements, v.logging(o, folder.Migration{Version: folder.None}, "", folder.None))
	}
	for _, m := range f.Between(folder.None, o.Goal) {
		if v.version == folder.None {
			statements = append(statements, v.entry(m, false, m.Version)...)
		}
		statements = append(statements, v.logging(o, m, m.Up.File, f.Before(m.Version)))
	}
	err := v.exec(ctx, append(statements, postgres.Text("COMMIT"))...)
	if err == nil {
		v.version = o.Goal
	}
	return err
}

package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// history is how far a database has come: its tool's ledger, and what Narugn knows beyond that.
type history struct {
	ledger
	// log has the last that Narugn did with each version, and last the last of all.
	log      map[folder.Version]logEntry
	last     logEntry
	progress *progress // nil unless a migration is half done

	// logged is the highest number in the log, over all ledgers, and grown says that its first row found the database empty.
	logged int
	grown  bool
	// explained says that the database's tables are known not to be from this folder.
	explained bool
}

func newHistory(format folder.Format) history {
	return history{ledger: ledger{format: format, version: folder.None, applied: map[folder.Version]bool{}}, log: map[folder.Version]logEntry{}}
}

// logEntry is a row of narugn.migration.
type logEntry struct {
	Number   int
	Kind     Kind
	Version  folder.Version
	Previous folder.Version
	Hash     string
}

// visitLock keeps out the backend of a process that has died, which may still be at work. It spells "narugnMG".
const visitLock = "7953764265485028679"

func tryLock(key string) postgres.Statement {
	return postgres.Text("SELECT pg_catalog.pg_try_advisory_lock($1)", key)
}

// read finds the ledger as its tool would, on the search path. With lock, it keeps the tool out for the rest of the visit.
// With no format, it takes the first of some tables that exists, whoever has made it.
func (v *visit) read(ctx context.Context, format folder.Format, lock bool, tables ...string) error {
	v.history, v.known = newHistory(format), false
	var statements []postgres.Statement
	if lock {
		statements = append(statements, tryLock(visitLock))
	}
	locks := len(statements)
	statements = append(statements,
		postgres.Text("SELECT number, kind, version, previous, hash, ledger FROM narugn.migration"),
		postgres.Text("SELECT progress, ledger FROM narugn.migration_progress"),
		postgres.Text("SELECT pg_catalog.current_database()"),
		postgres.Text("SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))"))
	results, err := v.query(ctx, statements...)
	if err != nil {
		return err
	}
	if !allTrue(results[:locks]) {
		return &blocked{by: "an earlier migration that is still running"}
	}
	var places []ledger
	database := results[locks+2][0][0]
	for _, table := range tables {
		if schema, name, qualified := strings.Cut(table, "."); qualified {
			if !slices.ContainsFunc(places, func(l ledger) bool { return l.schema == schema && l.name == name }) {
				places = append(places, ledger{database: database, schema: schema, name: name})
			}
			continue
		}
		for _, row := range results[locks+3] {
			if row[0] != "narugn" && row[0] != "narugn_logic" {
				places = append(places, ledger{database: database, schema: row[0], name: table})
			}
		}
	}
	if len(places) == 0 {
		return refusal("", "Create the schema that the database's search_path names.", "it has no schema on its search path")
	}
	if err := v.readLedger(ctx, places, lock); err != nil {
		return err
	}
	return v.takeOwn(results[locks], results[locks+1])
}

func allTrue(results [][][]string) bool {
	return !slices.ContainsFunc(results, func(rows [][]string) bool { return rows[0][0] != "t" })
}

// takeOwn takes the rows of Narugn's tables that are about the ledger.
func (v *visit) takeOwn(log, halfway [][]string) error {
	table := v.table()
	for _, row := range log {
		number := func(column int) int64 {
			n, _ := strconv.ParseInt(row[column], 10, 64) // the column is an integer
			return n
		}
		entry := logEntry{Number: int(number(0)), Kind: Kind(row[1]), Version: folder.Version(number(2)), Previous: folder.Version(number(3)), Hash: row[4]}
		if v.logged = max(v.logged, entry.Number); entry.Number == 1 {
			v.grown = entry.Kind == Up && entry.Previous == folder.None
		}
		if row[5] != table {
			continue
		}
		if entry.Number > v.log[entry.Version].Number {
			v.log[entry.Version] = entry
		}
		if entry.Number > v.last.Number {
			v.last = entry
		}
	}
	for _, row := range halfway {
		var p progress
		if err := json.Unmarshal([]byte(row[0]), &p); err != nil {
			return err
		}
		if row[1] == table && !p.overtaken(v.version) {
			v.progress = &p
		}
	}
	return nil
}

// readLedger reads the first of some tables that exists. If none does, the ledger is to be the first.
func (v *visit) readLedger(ctx context.Context, places []ledger, lock bool) error {
	var statements []postgres.Statement
	for i := 0; i < len(places) && lock; i++ {
		places[i].format = v.format
		for _, key := range places[i].locks() {
			statements = append(statements, tryLock(key))
		}
	}
	locks := len(statements)
	for _, place := range places {
		statements = append(statements, postgres.Text("SELECT pg_catalog.to_regclass($1)", place.table()))
	}
	results, err := v.query(ctx, statements...)
	if err != nil {
		return err
	}
	if !allTrue(results[:locks]) {
		return &blocked{by: string(v.format) + ", which is migrating it"}
	}
	found := slices.IndexFunc(results[locks:], func(rows [][]string) bool { return rows[0][0] != "" })
	place := places[max(found, 0)]
	if v.database, v.schema, v.name, v.exists = place.database, place.schema, place.name, found >= 0; v.exists {
		if results, err = v.query(ctx, v.reading()); err == nil {
			err = v.take(results[0])
		}
	}
	v.known = err == nil
	return err
}

const (
	finishByHand   = "Finish or undo that migration by hand, and tell golang-migrate where it stands with \"migrate force VERSION\"."
	acceptAsItIs   = "\"narugn migrate baseline\" at the cell's own version accepts the database and the files as they are."
	giveNewVersion = "Give the file a version above the cell's."
)

// checkLedger refuses a database whose ledger does not fit a folder.
func (h *history) checkLedger(f *folder.Folder) error {
	switch {
	case h.dirty:
		var file string
		if f != nil && f.Find(h.version) != nil {
			file = f.Find(h.version).Up.File
		}
		return refusal(file, finishByHand, "golang-migrate left its ledger dirty at version %v", h.version)
	case f == nil || h.version == folder.None:
		return nil
	case h.version > f.Last():
		return refusal("", "Use the newest folder. To go back, run \"narugn migrate down\" with it.", "it has version %v, and is ahead of the folder, which ends at %v", h.version, f.Last())
	case f.Find(h.version) == nil:
		return refusal("", "Put the file of that version back. If it is gone for good, an empty migration can stand for it.", "it has version %v, which the folder lacks", h.version)
	}
	return nil
}

// missed reports whether the database has passed a version without applying it.
// For golang-migrate that is known only where it was Narugn that went past.
func (h *history) missed(version folder.Version) bool {
	if h.format != folder.GolangMigrate {
		return !h.applied[version]
	}
	for _, later := range h.log {
		if later.Kind != Down && later.Previous < version && version < later.Version && later.Version <= h.version {
			return true
		}
	}
	return false
}

// pending returns the migrations that take the database up to a version.
func (v *visit) pending(ctx context.Context, f *folder.Folder, goal folder.Version) ([]folder.Migration, error) {
	if err := v.checkLedger(f); err != nil {
		return nil, err
	}
	for _, m := range f.Between(folder.None, v.version) {
		switch entry, logged := v.log[m.Version]; {
		case v.missed(m.Version):
			return nil, refusal(m.Up.File, giveNewVersion, "it never applied this file, and already has the later version %v", v.version)
		case logged && entry.Kind != Down && entry.Hash != m.Hash:
			return nil, refusal(m.Up.File, "Put the file back as it was, and make the change in a new one. If the edit changes nothing, "+acceptAsItIs,
				"the file has been edited since it was applied")
		}
	}
	pending := f.Between(v.version, goal)
	if err := v.progress.check(f, Up, pending); err != nil {
		return nil, err
	}
	if len(pending) == 0 || v.hasLedger() || v.explained {
		return pending, nil
	}
	return pending, v.requireEmpty(ctx)
}

// hasLedger reports whether somebody has said what the database holds. A copy of a schema has the ledger's table, and no row in it.
func (h *history) hasLedger() bool {
	emptied := h.last.Kind == Down && h.last.Previous == folder.None || h.last.Kind == Baseline && h.last.Version == folder.None
	return h.exists && (h.begun || emptied || h.progress != nil)
}

const anyTableSQL = `SELECT c.oid::pg_catalog.regclass FROM pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
	WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND relpersistence <> 't' AND c.oid IS DISTINCT FROM pg_catalog.to_regclass($1)
	  AND nspname NOT IN ('narugn', 'narugn_logic') AND NOT pg_catalog.starts_with(nspname, 'narugn_retired_')
	  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e') LIMIT 1`

func (v *visit) requireEmpty(ctx context.Context) error {
	results, err := v.query(ctx, postgres.Text(anyTableSQL, v.table()))
	if err != nil || len(results[0]) == 0 {
		return err
	}
	return refusal("", "Say which version it has with \"narugn migrate baseline DIR --at VERSION\", or name its ledger with --ledger.",
		"it has tables, such as %s, and no ledger that says which migrations made them", results[0][0][0])
}

// undoable returns the migrations that take the database down to a version, the last first.
func (h *history) undoable(f *folder.Folder, goal folder.Version) ([]folder.Migration, error) {
	if err := h.checkLedger(f); err != nil {
		return nil, err
	}
	if lacking := h.highest(func(version folder.Version) bool { return version > goal && f.Find(version) == nil }); lacking != folder.None {
		return nil, refusal("", "Put the file of that version back.", "it has applied version %v, which the folder lacks", lacking)
	}
	undoable := slices.DeleteFunc(f.Between(goal, h.version), func(m folder.Migration) bool { return h.missed(m.Version) })
	slices.SortFunc(undoable, func(a, b folder.Migration) int { return cmp.Compare(b.Version, a.Version) })
	if err := h.progress.check(f, Down, undoable); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(undoable, func(m folder.Migration) bool { return m.Down == nil }); i >= 0 {
		return nil, refusal(undoable[i].Up.File, "Write one, even if it is empty, or go down no further than this version.", "the migration has no down part")
	}
	return undoable, nil
}

// below returns the version that the database has once it has undone one.
func (h *history) below(f *folder.Folder, undone folder.Version) folder.Version {
	if h.format != folder.GolangMigrate {
		return h.highest(func(version folder.Version) bool { return version < undone })
	}
	version := f.Before(undone)
	for version != folder.None && h.missed(version) {
		version = f.Before(version)
	}
	return version
}

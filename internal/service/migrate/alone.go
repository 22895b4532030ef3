package migrate

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// A statement such as CREATE INDEX CONCURRENTLY cannot commit with a record of itself. So the record says beforehand that
// it has begun, and the next visit finds out from the catalogs what became of it.

// begun describes such a statement, and the database before it.
type begun struct {
	Digest string `json:"digest"`
	// Indexes are those of its table, and all that were invalid.
	Indexes []string `json:"indexes"`
}

type index struct {
	name    string
	valid   bool
	onTable bool // that the statement makes an index on
	named   bool // it is the one that the statement names
}

const indexesSQL = `SELECT indexrelid::pg_catalog.regclass, indisvalid, on_table, on_table AND relname = (pg_catalog.parse_ident(nullif($1, '')))[1]::name
	  FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid, LATERAL (SELECT indrelid = pg_catalog.to_regclass(nullif($2, ''))) AS t(on_table)
	 WHERE relkind = 'i' AND (on_table OR NOT indisvalid) AND relnamespace <> 'pg_toast'::pg_catalog.regnamespace`

func (r *scriptRun) indexes(ctx context.Context, s folder.Statement) (indexes []index, err error) {
	name, table := s.CreatedIndex()
	results, err := r.query(ctx, postgres.Text(indexesSQL, name, table))
	if err != nil {
		return nil, err
	}
	for _, row := range results[0] {
		indexes = append(indexes, index{name: row[0], valid: row[1] == "t", onTable: row[2] == "t", named: row[3] == "t"})
	}
	return indexes, nil
}

var reindexCopy = regexp.MustCompile(`_cc(new|old)[0-9]*"?$`)

// made reports whether a statement that has begun has made an index.
func (b *begun) made(s folder.Statement, i index) bool {
	if b == nil || slices.Contains(b.Indexes, i.name) {
		return false
	}
	name, _ := s.CreatedIndex()
	return i.named || i.onTable && name == "" || !i.valid && s.Keyword() == "REINDEX" && reindexCopy.MatchString(i.name)
}

// dropInvalid drops what a statement has left invalid, and an invalid index that has the name which it is to give.
// It returns the other indexes.
func (r *scriptRun) dropInvalid(ctx context.Context, s folder.Statement) (kept []index, err error) {
	indexes, err := r.indexes(ctx, s)
	for _, i := range indexes {
		if i.valid || !i.named && !r.at.Begun.made(s, i) {
			kept = append(kept, i)
		} else if err == nil {
			err = r.exec(ctx, postgres.Text("DROP INDEX CONCURRENTLY IF EXISTS "+i.name))
		}
	}
	return kept, err
}

// runAlone runs a statement outside any transaction, unless an earlier visit has seen it through.
func (r *scriptRun) runAlone(ctx context.Context, s folder.Statement) error {
	digest := digestOf([]folder.Statement{s})
	if r.at.Begun != nil && r.at.Begun.Digest != digest {
		r.at.Begun = nil
	}
	switch {
	case commitsByItself(s):
		r.watch.begin(stays)
	case s.Concurrent():
		r.watch.begin(staysIfRoom)
	default:
		r.watch.begin(stepsBack)
	}
	indexes, err := r.dropInvalid(ctx, s)
	if err != nil || slices.ContainsFunc(indexes, func(i index) bool { return r.at.Begun.made(s, i) }) {
		return err
	}
	earlier := r.at.Begun
	r.at.Begun = &begun{Digest: digest}
	for _, i := range indexes {
		r.at.Begun.Indexes = append(r.at.Begun.Indexes, i.name)
	}
	if commitsByItself(s) {
		return r.runBlock(ctx, s)
	}
	if err := r.note(ctx); err != nil {
		r.at.Begun = earlier
		return err
	}
	_, err = r.play(ctx, r.at.File, nil, []folder.Statement{s}, nil)
	if s.Has("DETACH") && codeOf(err) == pgerrcode.ObjectNotInPrerequisiteState && r.isDetaching(ctx) {
		s.Text = lastConcurrently.ReplaceAllString(s.Text, "FINALIZE")
		_, err = r.play(ctx, r.at.File, nil, []folder.Statement{s}, nil)
	}
	switch problem, failed := errors.AsType[*Problem](err); {
	case earlier != nil && findsItselfDone(s, codeOf(err)):
		return nil
	case failed && !r.cleanUp(ctx, s):
		problem.Message += "; it may have left an index invalid, which the next run drops"
	case errors.Is(err, errStopped):
		r.cleanUp(ctx, s)
	}
	return err
}

// commitsByItself reports a block or a procedure, which runs alone only once it has been seen to reach a COMMIT of its own.
func commitsByItself(s folder.Statement) bool { return s.Keyword() == "DO" || s.Keyword() == "CALL" }

// runBlock runs such a statement. No failure takes back what it has committed, so a step back fails the cell, and does not try again.
func (r *scriptRun) runBlock(ctx context.Context, s folder.Statement) error {
	if err := r.note(ctx, r.change); err != nil {
		return err
	}
	r.wrote = true
	_, err := r.play(ctx, r.at.File, nil, []folder.Statement{s}, nil)
	if b, ok := errors.AsType[*blocked](err); ok {
		return &Problem{
			File: r.at.File, Line: s.Line, Code: grid.CodeLockTimeout, Message: "this statement commits by itself, and was cancelled while it waited for " + b.by,
			Hint: "What it has committed stays, and the next run starts it from its beginning. Make sure that it can be repeated, or undo that work by hand.",
		}
	}
	return err
}

var lastConcurrently = regexp.MustCompile(`(?i)CONCURRENTLY$`)

// isDetaching reports whether an interrupted DETACH PARTITION has left a partition halfway.
func (r *scriptRun) isDetaching(ctx context.Context) bool {
	results, err := r.query(ctx, postgres.Text("SELECT 1 FROM pg_catalog.pg_inherits WHERE inhdetachpending"))
	return err == nil && len(results[0]) > 0
}

// findsItselfDone reports the error of a statement whose earlier run has made or dropped its object.
func findsItselfDone(s folder.Statement, code string) bool {
	switch s.Keyword() {
	case "CREATE":
		return code == pgerrcode.DuplicateDatabase || code == pgerrcode.DuplicateObject
	case "DROP":
		return code == pgerrcode.UndefinedObject || code == pgerrcode.InvalidCatalogName
	}
	return s.Has("DETACH") && code == pgerrcode.UndefinedTable
}

// note stores the progress as it stands.
func (r *scriptRun) note(ctx context.Context, with ...postgres.Statement) error {
	return r.exec(ctx, slices.Concat(texts("BEGIN"), asOwner, []postgres.Statement{r.saving(r.at)}, with, texts("COMMIT"))...)
}

// cleanUpLimit bounds the wait of a DROP INDEX CONCURRENTLY that follows a failure.
const cleanUpLimit = 2 * time.Second

// cleanUp takes back a statement that is known not to have completed, and reports whether it could.
// An invalid index slows every write, and a unique one refuses some.
func (r *scriptRun) cleanUp(ctx context.Context, s folder.Statement) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpLimit)
	defer cancel()
	if _, err := r.dropInvalid(ctx, s); err != nil {
		return false
	}
	r.at.Begun = nil
	return r.note(ctx) == nil
}

package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// progress is how far a script of several transactions has come. It commits with each of them but the last.
type progress struct {
	Version folder.Version `json:"version"`
	Down    bool           `json:"down,omitempty"`
	File    string         `json:"file"`
	// Done counts the statements that have committed, and Digest tells them from others. The rest of the file may still be edited.
	Done   int    `json:"done"`
	Digest string `json:"digest"`
	// Begun is set while the next statement, which runs outside a transaction, may have had an effect.
	Begun *begun `json:"begun,omitempty"`
	// SearchPath is the session's, if that is known. Temporary is read from the catalogs as the progress is stored.
	SearchPath string   `json:"search_path,omitempty"`
	Temporary  []string `json:"temporary,omitempty"`
}

// overtaken reports whether the tool has finished the migration since.
func (p *progress) overtaken(version folder.Version) bool {
	return p.Down && version != p.Version || !p.Down && version >= p.Version
}

const (
	halfway    = "it is halfway through this file"
	undoByHand = " Or undo what has committed by hand, after which " + acceptAsItIs
)

// check refuses a database that is halfway through a file, unless the first of some migrations goes on from there.
func (p *progress) check(f *folder.Folder, kind Kind, next []folder.Migration) error {
	if p == nil {
		return nil
	}
	var script *folder.Script
	if m := f.Find(p.Version); m != nil && p.Down {
		script = m.Down
	} else if m != nil {
		script = &m.Up
	}
	var statements []folder.Statement
	intact := false
	if script != nil {
		var err error
		if statements, err = script.Statements(); err != nil {
			return problemOf(grid.AsFault(err))
		}
		intact = p.Done <= len(statements) && p.Digest == digestOf(statements[:p.Done])
	}
	switch {
	case !intact && (script == nil || script.File != p.File):
		return refusal(p.File, "Restore the file under that name; the statements that have not committed may change."+undoByHand, halfway+", which the folder lacks")
	case !intact && p.Done == 1:
		return refusal(p.File, "Put it back as it was; the rest of the file may change."+undoByHand, "its first statement has been edited since it was committed")
	case !intact:
		return refusal(p.File, "Put those back as they were; the rest of the file may change."+undoByHand, "its first %d statements have been edited since they were committed", p.Done)
	case p.Down && (kind != Down || len(next) == 0):
		return refusal(p.File, "Finish it with \"narugn migrate down\"."+undoByHand, halfway)
	case !p.Down && (kind == Down || len(next) == 0):
		return refusal(p.File, "Finish it with \"narugn migrate up\"."+undoByHand, halfway)
	case next[0].Version != p.Version:
		return refusal(p.File, fmt.Sprintf("It has to be finished first, so give %s a higher version.", next[0].Up.File)+undoByHand, halfway)
	}
	return p.checkTemporary(statements[p.Done:])
}

func digestOf(statements []folder.Statement) string {
	digest := sha256.New()
	for _, s := range statements {
		fmt.Fprintf(digest, "%s\x00%s\x00", s.Text, s.Data)
	}
	return fmt.Sprintf("%.16x", digest.Sum(nil))
}

// saving returns the statement that stores some progress. There is none while the script has only set its session up.
func (r *scriptRun) saving(p progress) postgres.Statement {
	if p.Begun == nil && !r.changesBefore(p.Done) {
		return r.clearProgress()
	}
	p.Digest = digestOf(r.statements[:p.Done])
	encoded, _ := json.Marshal(p) // it has nothing that cannot be encoded
	return postgres.Text(`INSERT INTO narugn.migration_progress (ledger, progress)
		VALUES ($1, pg_catalog.jsonb_set($2, '{temporary}', pg_catalog.to_jsonb(`+temporarySQL+`)))
		ON CONFLICT (ledger) DO UPDATE SET progress = excluded.progress`, r.table(), string(encoded))
}

func (r *scriptRun) changesBefore(end int) bool {
	return slices.ContainsFunc(r.statements[:end], func(s folder.Statement) bool { return !s.SetsSession() })
}

// scriptRun takes a script from where it stands to its end.
type scriptRun struct {
	*visit
	at         progress
	statements []folder.Statement
	// change puts the file on record, and entry is what commits with the last statements.
	change postgres.Statement
	entry  []postgres.Statement

	// end is where the step that is under way ends, and ranAlone says that only its record is left.
	end      int
	ranAlone bool
	// retry says that a try of the step has failed, and rests counts those that stepped back.
	retry bool
	rests int
	// prepared and hasTemporary describe the session after the last commit.
	prepared     map[string]string
	hasTemporary bool
}

// runScript runs what is left of a script. Its last transaction also has the entry.
func (v *visit) runScript(ctx context.Context, script folder.Script, at progress, change postgres.Statement, entry []postgres.Statement) error {
	statements, err := script.Statements()
	if err != nil {
		return explain(ctx, err)
	}
	r := &scriptRun{visit: v, at: at, statements: statements, change: change, entry: entry}
	if err := v.watched(ctx, r.resume); err != nil {
		return err
	}
	for r.end = r.stepEnd(); ; {
		err := v.watched(ctx, r.tryStep)
		if b, ok := errors.AsType[*blocked](err); ok && r.keepsSession() {
			err = r.rest(ctx, b)
		}
		if err != nil || !r.retry && r.at.Done == len(r.statements) {
			return err
		}
	}
}

// tryStep commits the next step, or finds that it has to be divided.
func (r *scriptRun) tryStep(ctx context.Context) error {
	if r.retry {
		if err := r.rollBack(ctx); err != nil {
			return err
		}
		r.retry = false
	}
	step := r.statements[r.at.Done:r.end]
	if len(step) > 0 && step[0].Mode == folder.Alone {
		if !r.ranAlone {
			if err := r.runAlone(ctx, step[0]); err != nil {
				return err
			}
		}
		step, r.ranAlone = nil, true
	}
	failed, err := r.commit(ctx, step, r.end)
	divisible := len(step) > 0 && step[0].Mode == folder.Shared
	switch {
	case err == nil && r.end == len(r.statements):
	case err == nil:
		r.end, r.ranAlone, r.rests = r.stepEnd(), false, 0
		// It waits for no lock of the application's, and a step back that is already on its way must not cut it short.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.service.Node.DeadAfter())
		defer cancel()
		return r.noteSession(ctx)
	// psql would have committed each statement, and so run these.
	case divisible && failed > 0 && wantsCommit(err):
		r.end, r.retry = r.at.Done+failed, true
	case divisible && refusesTransaction(err):
		step[0].Mode, r.end, r.retry = folder.Alone, r.at.Done+1, true
	default:
		return err
	}
	return nil
}

func (r *scriptRun) stepEnd() int {
	end := r.at.Done
	for end < len(r.statements) && r.statements[end].Step == r.statements[r.at.Done].Step {
		end++
	}
	return end
}

// asOwner readies a transaction for Narugn's own statements, whatever role the file has taken. Its deferred triggers fire first.
var asOwner = texts("SET CONSTRAINTS ALL IMMEDIATE", "SET LOCAL SESSION AUTHORIZATION DEFAULT")

// commit runs some statements in one transaction, with the record that those before a position are done.
// This is the one place where a migration commits: at the script's end, that record is its entry.
func (r *scriptRun) commit(ctx context.Context, step []folder.Statement, end int) (failed int, err error) {
	next, record := r.at, r.entry
	if next.Done, next.Begun = end, nil; slices.ContainsFunc(step, folder.Statement.SetsSession) {
		next.SearchPath = ""
	}
	writes := end == len(r.statements) || r.changesBefore(end)
	if end < len(r.statements) {
		if record = []postgres.Statement{r.saving(next)}; writes {
			record = append(record, r.change)
		}
	}
	begin, between := "BEGIN", []postgres.Statement(nil)
	if len(step) > 0 {
		if begin = step[0].Begin; step[0].Mode == folder.Undone {
			between = texts("ROLLBACK", "BEGIN")
		}
	}
	r.watch.begin(stepsBack)
	if failed, err = r.play(ctx, r.at.File, texts(begin), step, slices.Concat(between, asOwner, record, texts("COMMIT"))); err == nil {
		r.at, r.wrote = next, r.wrote || writes
		r.watch.advance()
	}
	return failed, err
}

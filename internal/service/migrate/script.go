package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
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
}

// overtaken reports whether the tool has finished the migration since.
func (p *progress) overtaken(version folder.Version) bool {
	return p.Down && version != p.Version || !p.Down && version >= p.Version
}

const halfway = "it is halfway through this file"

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
	intact := false
	if script != nil {
		statements, err := script.Statements()
		if err != nil {
			return problemOf(grid.AsFault(err))
		}
		intact = p.Done <= len(statements) && p.Digest == digestOf(statements[:p.Done])
	}
	const byHand = " Or undo what has committed by hand, after which " + acceptAsItIs
	switch {
	case !intact && (script == nil || script.File != p.File):
		return refusal(p.File, "Restore the file under that name; the statements that have not committed may change."+byHand, halfway+", which the folder lacks")
	case !intact && p.Done == 1:
		return refusal(p.File, "Put it back as it was; the rest of the file may change."+byHand, "its first statement has been edited since it was committed")
	case !intact:
		return refusal(p.File, "Put those back as they were; the rest of the file may change."+byHand, "its first %d statements have been edited since they were committed", p.Done)
	case p.Down && (kind != Down || len(next) == 0):
		return refusal(p.File, "Finish it with \"narugn migrate down\"."+byHand, halfway)
	case !p.Down && (kind == Down || len(next) == 0):
		return refusal(p.File, "Finish it with \"narugn migrate up\"."+byHand, halfway)
	case next[0].Version != p.Version:
		return refusal(p.File, fmt.Sprintf("It has to be finished first, so give %s a higher version.", next[0].Up.File)+byHand, halfway)
	}
	return nil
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
	return postgres.Text(`INSERT INTO narugn.migration_progress (ledger, progress) VALUES ($1, $2)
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
}

// runScript runs what is left of a script. Its last transaction also has the entry.
func (v *visit) runScript(ctx context.Context, script folder.Script, at progress, change postgres.Statement, entry []postgres.Statement) error {
	statements, err := script.Statements()
	if err != nil {
		return explain(ctx, err)
	}
	r := &scriptRun{visit: v, at: at, statements: statements, change: change, entry: entry}
	if err := r.resume(ctx); err != nil {
		return err
	}
	for end := r.stepEnd(); ; {
		step := r.statements[r.at.Done:end]
		if len(step) > 0 && step[0].Mode == folder.Alone {
			if err := r.runAlone(ctx, step[0]); err != nil {
				return err
			}
			step = nil
		}
		failed, err := r.commit(ctx, step, end)
		divisible := len(step) > 0 && step[0].Mode == folder.Shared
		switch {
		case err == nil && end == len(r.statements):
			return nil
		case err == nil:
			end = r.stepEnd()
			continue
		// psql would have committed each statement, and so run these.
		case divisible && failed > 0 && wantsCommit(err):
			end = r.at.Done + failed
		case divisible && refusesTransaction(err):
			step[0].Mode, end = folder.Alone, r.at.Done+1
		default:
			return err
		}
		if err := r.exec(ctx, postgres.Text("ROLLBACK")); err != nil {
			return err
		}
	}
}

// resume gives the script a new session, with whatever its committed statements had set in the last.
func (r *scriptRun) resume(ctx context.Context) error {
	if p := r.progress; p != nil {
		r.at.Done, r.at.Begun = p.Done, p.Begun
	}
	setters := slices.DeleteFunc(slices.Clone(r.statements[:r.at.Done]), func(s folder.Statement) bool { return !s.SetsSession() })
	_, err := r.play(ctx, r.at.File, r.afresh(), setters, nil)
	return err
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
	next.Done, next.Begun = end, nil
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
	r.watch.begin(false)
	if failed, err = r.play(ctx, r.at.File, texts(begin), step, slices.Concat(between, asOwner, record, texts("COMMIT"))); err == nil {
		r.at, r.wrote = next, r.wrote || writes
		r.watch.advance()
	}
	return failed, err
}

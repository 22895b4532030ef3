package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// What a file has committed may have left things in its session that the rest relies on. Without a temporary table or a
// search path, the same statements would reach other tables. So a file that steps back keeps its session, and its progress
// says what another session would lack.

// temporarySQL is an array of the session's temporary relations and types, less those that are parts of others.
const temporarySQL = `ARRAY(SELECT (pg_catalog.pg_identify_object(classid, objid, 0)).name FROM pg_catalog.pg_depend AS d
	WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass AND refobjid = pg_catalog.pg_my_temp_schema()
	  AND classid IN ('pg_catalog.pg_class'::pg_catalog.regclass, 'pg_catalog.pg_type'::pg_catalog.regclass)
	  AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend WHERE classid = d.classid AND objid = d.objid AND refobjsubid > 0 AND deptype IN ('a', 'i'))
	ORDER BY 1)`

// checkTemporary refuses to go on in a new session, unless the rest of the file begins by making the last one's temporary objects again.
func (p *progress) checkTemporary(rest []folder.Statement) error {
	lost := slices.Clone(p.Temporary)
	for _, s := range rest {
		if name := s.CreatedTemporary(); name != "" {
			lost = slices.DeleteFunc(lost, func(other string) bool { return strings.Trim(other, `"`) == strings.Trim(name, `"`) })
		} else if len(lost) > 0 {
			return refusal(p.File, fmt.Sprintf("Make each again with CREATE TEMP before line %d, since its name would now mean another object, or none.", s.Line)+undoByHand,
				halfway+", and the session that had its temporary %s has ended", strings.Join(lost, ", "))
		}
	}
	return nil
}

func (p *progress) restorePath() []postgres.Statement {
	if p.SearchPath == "" {
		return nil
	}
	return []postgres.Statement{setting("search_path", p.SearchPath)}
}

// resume gives the script a new session, with whatever its committed statements had set in the last.
func (r *scriptRun) resume(ctx context.Context) error {
	var path []postgres.Statement
	if p := r.progress; p != nil {
		r.at.Done, r.at.Begun, r.at.SearchPath, path = p.Done, p.Begun, p.SearchPath, p.restorePath()
	}
	setters := slices.DeleteFunc(slices.Clone(r.statements[:r.at.Done]), func(s folder.Statement) bool { return !s.SetsSession() })
	_, err := r.play(ctx, r.at.File, r.afresh(), setters, path)
	if err == nil && len(setters) > 0 {
		r.prepared, err = r.readPrepared(ctx)
	}
	return err
}

// noteSession follows a commit, since only that ends a SET LOCAL and drops the tables that are ON COMMIT DROP.
func (r *scriptRun) noteSession(ctx context.Context) error {
	results, err := r.query(ctx, postgres.Text("SELECT pg_catalog.current_setting('search_path'), pg_catalog.pg_my_temp_schema()"))
	if err != nil {
		return err
	}
	path := results[0][0][0]
	if path == "" {
		path = `""`
	}
	if r.hasTemporary = results[0][0][1] != "0"; r.hasTemporary || path != r.at.SearchPath {
		r.at.SearchPath = path
		if err := r.note(ctx); err != nil {
			return err
		}
	}
	r.prepared, err = r.readPrepared(ctx)
	return err
}

// readPrepared returns the text of each PREPARE that is in force, by its name.
func (r *scriptRun) readPrepared(ctx context.Context) (map[string]string, error) {
	results, err := r.query(ctx, postgres.Text("SELECT pg_catalog.quote_ident(name), statement FROM pg_catalog.pg_prepared_statements WHERE from_sql"))
	if err != nil {
		return nil, err
	}
	prepared := map[string]string{}
	for _, row := range results[0] {
		prepared[row[0]] = row[1]
	}
	return prepared, nil
}

// rollBack leaves the session as the last commit did. PostgreSQL's own rollback undoes neither PREPARE nor DEALLOCATE.
func (r *scriptRun) rollBack(ctx context.Context) error {
	if err := r.exec(ctx, postgres.Text("ROLLBACK")); err != nil {
		return err
	}
	now, err := r.readPrepared(ctx)
	if err != nil {
		return err
	}
	var repairs []string
	for name, text := range now {
		if r.prepared[name] != text {
			repairs = append(repairs, "DEALLOCATE "+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.prepared)) {
		if now[name] != r.prepared[name] {
			repairs = append(repairs, r.prepared[name])
		}
	}
	return r.exec(ctx, slices.Concat(texts(repairs...), r.hurryAutovacuum())...)
}

// keepsSession reports whether the script is to wait in its session after a step back.
// It makes room in a full pool only if nothing suggests that the session has more than [scriptRun.resume] would give another.
func (r *scriptRun) keepsSession() bool {
	switch {
	case !r.conn.Alive():
		return false
	case r.ranAlone:
		return true
	case !r.changesBefore(r.at.Done):
		return false
	}
	return !r.service.isCrowded() || r.hasTemporary || slices.ContainsFunc(r.statements[:r.at.Done], func(s folder.Statement) bool {
		return slices.Contains([]string{"DO", "CALL", "SELECT", "DECLARE"}, s.Keyword())
	})
}

// rest steps back without ending the visit. Meanwhile the leader hears that the cell waits, and lets others go first.
func (r *scriptRun) rest(ctx context.Context, b *blocked) error {
	if err := r.watch.stepBack(b); codeOf(err) != "" {
		return err
	}
	r.retry = true
	if err := r.exec(ctx, postgres.Text("ROLLBACK")); err != nil {
		return err
	}
	r.watch.park(b)
	if r.rests++; !backoff.Sleep(ctx, orderRetries.After(r.rests)) {
		return context.Cause(ctx)
	}
	return nil
}

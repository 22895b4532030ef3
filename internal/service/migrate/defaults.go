package migrate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// Files share a visit only while a reset gives each the session that a new visit would.

// errOutdated ends a visit that has files left for a new session.
var errOutdated = errors.New("a new session would differ from this one")

// defaults are the settings that ALTER DATABASE and ALTER ROLE give a new session, by name.
type defaults map[string]string

// defaultsSQL puts those that outrank others last.
const defaultsSQL = `SELECT pg_catalog.unnest(setconfig) FROM pg_catalog.pg_db_role_setting
	WHERE setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()))
	  AND setrole IN (0, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = SESSION_USER))
	ORDER BY setrole <> 0, setdatabase <> 0`

func (v *visit) readDefaults(ctx context.Context) (defaults, error) {
	results, err := v.query(ctx, postgres.Text(defaultsSQL))
	if err != nil {
		return nil, err
	}
	found := defaults{}
	for _, row := range results[0] {
		name, value, _ := strings.Cut(row[0], "=")
		found[strings.ToLower(name)] = value
	}
	return found, nil
}

// checkFresh returns [errOutdated] if a script that has run has changed the defaults, or left what no reset undoes:
// a library, or the name of a setting such as app.user_id.
func (v *visit) checkFresh(ctx context.Context, script folder.Script) error {
	statements, _ := script.Statements() // it has run
	now, err := v.readDefaults(ctx)
	if err == nil && (!maps.Equal(now, v.defaults) || slices.ContainsFunc(statements, func(s folder.Statement) bool {
		return s.SetsSession() && (s.Keyword() == "LOAD" || s.Has(".")) || strings.Contains(strings.ToLower(s.Text), "set_config")
	})) {
		return errOutdated
	}
	return err
}

// imitateNewSession is for a plan, which has only one. It returns what follows [visit.afresh] to take on the defaults that earlier files have changed.
func (t *trial) imitateNewSession(ctx context.Context, v *visit) (statements []postgres.Statement, err error) {
	now, err := v.readDefaults(ctx)
	for name := range v.defaults {
		if _, kept := now[name]; !kept {
			t.doubt = doubtAll // only a new session can tell the value that is left
		}
	}
	for name, value := range now {
		if was, had := v.defaults[name]; (!had || was != value) && !t.Settings.Has(name) {
			// What Narugn connects with outranks a default.
			statements = append(statements, postgres.Text(`SELECT pg_catalog.set_config($1, $2, false)
				WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_settings WHERE pg_catalog.lower(name) = $1 AND source = 'client')`, name, value))
		}
	}
	return statements, err
}

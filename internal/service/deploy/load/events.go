package load

import "regexp"

// The load's own DDL runs with pg_catalog alone on the search_path, but the event triggers that it fires are written
// for the database's path. So where there are any, which only a superuser can arrange, that path follows pg_catalog.
const (
	catalogPath = "pg_catalog, pg_temp"
	// eventPathSQL takes the database's path as $1, and gives an empty text if there is no event trigger.
	eventPathSQL = `SELECT coalesce((SELECT 'pg_catalog, ' || $1::text || ', pg_temp' FROM pg_catalog.pg_event_trigger WHERE $1::text <> '' LIMIT 1), '')`
	// configuredPathSQL gives the database's path in a session that began with another.
	configuredPathSQL = `SELECT coalesce((SELECT substr(setting, length('search_path=') + 1) FROM pg_db_role_setting, unnest(setconfig) AS setting
		 WHERE starts_with(setting, 'search_path=') AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
		   AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
		 ORDER BY setrole DESC, setdatabase DESC LIMIT 1), '"$user", public')`
)

var firesEvents = regexp.MustCompile(`^\s*(CREATE|ALTER|DROP|GRANT|REVOKE|COMMENT|SECURITY|REFRESH|DO)\b`)

// withEventPath has each statement of DDL run with a path from eventPathSQL, unless it runs under the script's.
func withEventPath(path string, statements ...string) []string {
	if path == "" {
		return statements
	}
	change := func(from, to string) string {
		return setLocal("search_path", to) + " WHERE pg_catalog.current_setting('search_path') OPERATOR(pg_catalog.=) " + literal(from)
	}
	var wrapped []string
	for _, statement := range statements {
		if firesEvents.MatchString(statement) {
			wrapped = append(wrapped, change(catalogPath, path), statement, change(path, catalogPath))
		} else {
			wrapped = append(wrapped, statement)
		}
	}
	return wrapped
}

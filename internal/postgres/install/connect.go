package install

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

const connectTimeout = 10 * time.Second

// sessionSettings are those that Narugn's own statements depend on, and that a database or a role may have changed.
var sessionSettings = map[string]string{
	// How statements and values are read and written.
	"search_path":                 "pg_catalog, pg_temp",
	"standard_conforming_strings": "on",
	"array_nulls":                 "on",
	"transform_null_equals":       "off",
	"quote_all_identifiers":       "off", // the core's objects are recorded by name
	"DateStyle":                   "ISO, MDY",
	"IntervalStyle":               "postgres",
	// What a transaction may do, and for how long.
	"default_transaction_read_only":       "off",
	"default_transaction_isolation":       "read committed",
	"statement_timeout":                   "0",
	"lock_timeout":                        "0",
	"idle_in_transaction_session_timeout": "0",
	"idle_session_timeout":                "0",
	"exit_on_error":                       "off",
	// How functions are compiled.
	"check_function_bodies": "on",
	"plpgsql.extra_errors":  "none",
}

// Connect opens a session on a database that is fit to be a cell. The database's own settings do not affect it.
func Connect(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.RuntimeParams["client_encoding"] = "UTF8"
	dsn.Pin(config, sessionSettings)
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	conn, err := pgx.ConnectConfig(ctx, config)
	if hasCode(err, pgerrcode.ProtocolViolation) { // how PgBouncer turns the settings down
		return nil, grid.Faultf(pgerrcode.FeatureNotSupported, "%v", err).
			WithHint("If this is a connection pooler, connect straight to PostgreSQL instead.")
	}
	if err != nil {
		return nil, err
	}
	if err := checkServer(ctx, conn); err != nil {
		_ = conn.Close(ctx) // The refusal is the error that matters.
		return nil, err
	}
	return conn, nil
}

const oldestPostgres = 15

// server is what decides whether a database can be a cell at all.
type server struct {
	major    int
	database string
	encoding string
	standby  bool
}

func checkServer(ctx context.Context, conn *pgx.Conn) error {
	var s server
	// transaction_timeout is not among the session's settings, since a server before 17 would refuse the connection.
	err := conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, current_database(), getdatabaseencoding(), pg_is_in_recovery(),
		       CASE WHEN current_setting('transaction_timeout', true) <> '0' THEN set_config('transaction_timeout', '0', false) END`,
	).Scan(&s.major, &s.database, &s.encoding, &s.standby, nil)
	if err != nil {
		return err
	}
	return s.check()
}

func (s server) check() error {
	switch {
	case s.major < oldestPostgres:
		return grid.Faultf(pgerrcode.FeatureNotSupported,
			"database %q is on PostgreSQL %d, and Narugn needs %d or later", s.database, s.major, oldestPostgres).
			WithHint("Upgrade the server, for instance with pg_upgrade.")
	case s.encoding != "UTF8":
		return grid.Faultf(pgerrcode.FeatureNotSupported,
			"database %q has encoding %s, and Narugn needs UTF8", s.database, s.encoding).
			WithHint("Dump it, and restore it into a database created with ENCODING 'UTF8' TEMPLATE template0.")
	case s.standby:
		return grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "database %q is on a standby server", s.database).
			WithHint("Connect to the primary, or promote the standby.")
	default:
		return nil
	}
}

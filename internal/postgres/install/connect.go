package install

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

const connectTimeout = 10 * time.Second

// sessionSettings are those that an install or an adoption depends on, and that a database or a role may have changed.
func sessionSettings() map[string]string {
	settings := postgres.Bookkeeping()
	maps.Copy(settings, map[string]string{
		"client_encoding": "UTF8", "check_function_bodies": "on", "plpgsql.extra_errors": "none",
		"lock_timeout": "0", // One waits for any other that is under way.
	})
	delete(settings, "search_path") // It is set later, so that the database's own stays the default: see define.
	return settings
}

// Session opens a session that the settings of the database and the role do not affect.
func Session(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	dsn.Pin(config, sessionSettings())
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	conn, err := pgx.ConnectConfig(ctx, config)
	if postgres.HasCode(err, pgerrcode.ProtocolViolation) { // how PgBouncer turns the settings down
		return nil, grid.Faultf(pgerrcode.FeatureNotSupported, "%v", err).
			WithHint("If this is a connection pooler, connect straight to PostgreSQL instead.")
	}
	if err != nil {
		return nil, err
	}
	// The timeout cannot be among the settings, since a server before 17 would refuse the connection.
	_, err = conn.Exec(ctx, `SET search_path = pg_catalog, pg_temp;
		SELECT set_config('transaction_timeout', '0', false) WHERE current_setting('transaction_timeout', true) <> '0'`)
	if err != nil {
		conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

// Connect opens a [Session] on a database that is fit to be a cell.
func Connect(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := Session(ctx, config)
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
	err := conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int / 10000, current_database(), getdatabaseencoding(), pg_is_in_recovery()`).
		Scan(&s.major, &s.database, &s.encoding, &s.standby)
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

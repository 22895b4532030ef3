package owner

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

// Lock is the advisory lock that a cell's process holds in its database for as long as it runs.
const Lock int64 = 0x6e617275676e01 // "narugn", 1

// lockWait is how long a starting process waits for the backend of one that has just died.
const lockWait = 2 * time.Second

// claim is what one connection of the owner has found out.
type claim struct {
	held        context.Context // ends with the connection
	end         context.CancelFunc
	database    string
	server      string            // tells it from every other server that the connection string may lead to
	defaults    map[string]string // the owner's own values of the callers' settings
	hangUpCheck map[string]string
	settings    string // a digest of what decides a new session's settings; the probes update it
}

const (
	// The server's start time, in a form that no setting changes.
	serverSQL = `SELECT pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), pg_catalog.pg_is_in_recovery()`
	// The restricted login's settings are left out, since each of its connections begins by removing them.
	settingsSQL = `SELECT coalesce(string_agg(s::text, '' ORDER BY setdatabase, setrole), '') FROM pg_db_role_setting AS s
		WHERE setdatabase = ANY (ARRAY[0, (SELECT oid FROM pg_database WHERE datname = current_database())])
		  AND NOT starts_with(pg_get_userbyid(setrole), 'narugn_login_')`
)

// primary returns what tells a server from others. Its error sends the driver on to the next host.
func primary(ctx context.Context, conn *pgconn.PgConn) (string, error) {
	result := conn.ExecParams(ctx, serverSQL, nil, nil, nil, []int16{pgx.BinaryFormatCode}).Read()
	if result.Err != nil {
		return "", result.Err
	}
	if result.Rows[0][1][0] != 0 {
		return "", grid.Faultf(grid.CodeNotReady, "its database is a standby").WithHint("Promote it, or point --db at the primary.")
	}
	return string(result.Rows[0][0]), nil
}

// Database returns the database's name.
func (o *Owner) Database() string { return o.claim.Load().database }

// Held returns a context that ends when the present claim does.
func (o *Owner) Held() context.Context { return o.claim.Load().held }

// ConnConfig returns how the owner logs in now, to the server that it owns the database on and to no other.
func (o *Owner) ConnConfig() *pgx.ConnConfig {
	config := o.login()
	maps.Copy(config.RuntimeParams, o.HangUpCheck())
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		if server, err := primary(ctx, conn); err != nil || server == o.claim.Load().server {
			return err
		}
		return grid.Faultf(grid.CodeUnreachable, "its connection string has led to another server than the one that it owns the database on")
	}
	return config
}

// Defaults returns the values that the owner's sessions start with, of the settings that are a caller's.
func (o *Owner) Defaults() map[string]string { return o.claim.Load().defaults }

// HangUpCheck returns the setting that stops a session's work when the process dies or hangs up.
// It is empty for a server that cannot check, as on Windows.
func (o *Owner) HangUpCheck() map[string]string { return o.claim.Load().hangUpCheck }

func tryHangUpCheck(ctx context.Context, conn *pgx.Conn) (map[string]string, error) {
	_, err := conn.Exec(ctx, `SET client_connection_check_interval = 500`)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == pgerrcode.InvalidParameterValue {
		return nil, nil
	}
	return map[string]string{"client_connection_check_interval": "500"}, err
}

// login reads the password anew, since the password file may have changed.
func (o *Owner) login() *pgx.ConnConfig {
	config := o.config.Conn.Copy()
	if now, err := dsn.Parse(config.ConnString()); err == nil && now.Password != "" && now.User == config.User {
		config.Password = now.Password
	}
	return config
}

func (o *Owner) connect(ctx context.Context) error {
	config, found := o.login(), &claim{}
	config.RuntimeParams["application_name"] = "narugn"
	// The database's own timeouts could end the session before it has set anything.
	dsn.Pin(config, map[string]string{"client_encoding": "UTF8", "statement_timeout": "0", "idle_session_timeout": "0"})
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // a pooler must be met with a reason, not a clash of statement names
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) {
		for _, notify := range o.listeners[n.Channel] {
			notify(n.Payload)
		}
	}
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) (err error) {
		found.server, err = primary(ctx, conn)
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait+2*o.config.DeadAfter)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		fault := postgres.ConnectFault(err)
		if fault.GetCode() == pgerrcode.ProtocolViolation { // how PgBouncer turns down settings, and logins
			return pooled().WithDetail("%s", fault.GetMessage())
		}
		if fault.GetHint() == "" {
			return fault.WithHint("Check that PostgreSQL runs at %s:%d, and the role, password and database in the URL.", config.Host, config.Port)
		}
		return fault
	}
	if err := o.lock(ctx, conn, found); err != nil {
		conn.Close(ctx)
		return postgres.Fault(err)
	}
	found.held, found.end = context.WithCancel(context.Background())
	o.conn = conn
	o.claim.Store(found)
	return nil
}

func pooled() *grid.Fault {
	return grid.Faultf(grid.CodeUnsupported, "it is reached through a connection pooler, such as PgBouncer").
		WithHint("A cell's process pools for itself and needs sessions of its own: point --db straight at PostgreSQL. Callers can use the pooler.")
}

func (o *Owner) lock(ctx context.Context, conn *pgx.Conn, found *claim) error {
	// A pooler reports a pid of its own, but so does a proxy such as Neon's, which gives each client a backend.
	// Only such a backend was started with the client's application_name; a pooler sets that afterwards.
	var pid uint32
	var startedForUs bool
	err := conn.QueryRow(ctx, `SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_database(),
		(SELECT source = 'client' AND reset_val = 'narugn' FROM pg_catalog.pg_settings WHERE name = 'application_name'),
		(SELECT pg_catalog.json_object_agg(name, pg_catalog.current_setting(name)) FROM pg_catalog.unnest($1::pg_catalog.text[]) AS name)`,
		caller.Meaning).Scan(&pid, &found.database, &startedForUs, &found.defaults)
	if err != nil {
		return err
	}
	if pid != conn.PgConn().PID() && !startedForUs {
		return pooled()
	}
	// A session cannot start with a configuration that has been dropped since, or that its role may not see.
	if name := "default_text_search_config"; !strings.HasPrefix(found.defaults[name], "pg_catalog.") {
		delete(found.defaults, name)
	}
	settings := postgres.Bookkeeping()
	settings["lock_timeout"] = strconv.FormatInt(lockWait.Milliseconds(), 10)
	// A process that is frozen or cut off loses the lock in time, so that another can take its place.
	settings["idle_session_timeout"] = strconv.FormatInt((6 * o.config.DeadAfter).Milliseconds(), 10)
	encoded, _ := json.Marshal(settings) // strings always encode
	if _, err := conn.Exec(ctx, `SELECT pg_catalog.set_config(key, value, false) FROM pg_catalog.json_each_text($1)`, string(encoded)); err != nil {
		return err
	}
	if found.hangUpCheck, err = tryHangUpCheck(ctx, conn); err != nil {
		return err
	}
	_, err = conn.Exec(ctx, `SELECT pg_advisory_lock($1)`, Lock)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == grid.CodeLockTimeout {
		return grid.Faultf(grid.CodeInUse, "another Narugn process already serves database %q", found.database).
			WithHint("A database has one process. Stop the other one first.")
	} else if err != nil {
		return err
	}
	return conn.QueryRow(ctx, settingsSQL).Scan(&found.settings)
}

// NoteLogin takes the error with which another of the owner's connections was refused.
// A wrong password is the database's problem until a login works again.
func (o *Owner) NoteLogin(err error) {
	if fault := postgres.ConnectFault(err); fault.GetCode() == pgerrcode.InvalidPassword && o.Problem() == "" {
		o.setProblem(fault.GetMessage())
		o.refused.Store(true)
	}
}

func (o *Owner) probe() error {
	ctx, cancel := context.WithTimeout(o.ctx, o.config.DeadAfter*3/5)
	defer cancel()
	found := o.claim.Load()
	before := found.settings
	if err := o.conn.QueryRow(ctx, settingsSQL, pgx.QueryExecModeCacheStatement).Scan(&found.settings); err != nil {
		return err
	}
	if o.config.OnProbe != nil {
		o.config.OnProbe(found.settings != before)
	}
	if o.refused.Load() {
		if conn, err := pgx.ConnectConfig(ctx, o.ConnConfig()); err == nil {
			conn.Close(ctx)
			o.refused.Store(false)
			o.setProblem("")
		}
	}
	return nil
}

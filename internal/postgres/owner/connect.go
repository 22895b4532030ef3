package owner

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"strconv"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

// session is what one connection of the owner has found out.
type session struct {
	held context.Context // ends with the connection
	end  context.CancelFunc
	identity
	hangUpCheck map[string]string
	// privileged says that the owner's connections could take the slots that the server reserves.
	privileged bool
}

// identity tells a database from every other that a connection string may lead to.
type identity struct {
	server   string
	database uint32
}

// The server's start time is in a form that no setting changes. A catalog's path holds the database's number, and costs a new backend no look-up.
const identitySQL = `SELECT pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), pg_catalog.pg_is_in_recovery(), pg_catalog.pg_relation_filepath(1259)`

// identify fails on a standby, which sends the driver on to the next host.
func identify(ctx context.Context, conn *pgconn.PgConn) (identity, error) {
	result := conn.ExecParams(ctx, identitySQL, nil, nil, nil, []int16{pgx.BinaryFormatCode}).Read()
	if result.Err != nil {
		return identity{}, result.Err
	}
	if result.Rows[0][1][0] != 0 {
		return identity{}, grid.Faultf(grid.CodeNotReady, "its database is a standby").WithHint("Promote it, or point --db at the primary.")
	}
	oid, err := strconv.ParseUint(path.Base(path.Dir(string(result.Rows[0][2]))), 10, 32)
	return identity{string(result.Rows[0][0]), uint32(oid)}, err
}

// Held returns a context that ends when the present connection does, and with it every claim.
func (o *Owner) Held() context.Context { return o.session.Load().held }

// Home returns the number of the database that the connection is to.
func (o *Owner) Home() uint32 { return o.session.Load().database }

// Confine makes a login, with the password that it has now, lead to this server and no other.
// If database is not zero, it must also lead to the database of that number, and not to a later one of the same name.
func (o *Owner) Confine(login *pgx.ConnConfig, database uint32) *pgx.ConnConfig {
	config := withPassword(login)
	maps.Copy(config.RuntimeParams, o.HangUpCheck())
	config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		switch found, err := identify(ctx, conn); {
		case err != nil:
			return err
		case found.server != o.session.Load().server:
			return grid.Faultf(grid.CodeUnreachable, "its connection string has led to another server than the one that it owns the database on")
		case database != 0 && found.database != database:
			return grid.Faultf(pgerrcode.InvalidCatalogName, "its database has been dropped, and another has the name")
		}
		return nil
	}
	return config
}

// HangUpCheck returns the setting that stops a session's work when the process dies or hangs up.
// It is empty for a server that cannot check, as on Windows.
func (o *Owner) HangUpCheck() map[string]string { return o.session.Load().hangUpCheck }

// withPassword reads the password anew, since the password file may have changed.
func withPassword(login *pgx.ConnConfig) *pgx.ConnConfig {
	config := login.Copy()
	if now, err := dsn.Parse(config.ConnString()); err == nil && now.Password != "" && now.User == config.User {
		config.Password = now.Password
	}
	return config
}

// connect uses the first of the logins whose database takes it.
func (o *Owner) connect(ctx context.Context) (err error) {
	for _, login := range o.config.Logins {
		if err = o.connectAs(ctx, withPassword(login)); err == nil {
			return nil
		}
		switch grid.AsFault(err).GetCode() {
		case pgerrcode.InvalidCatalogName, pgerrcode.InsufficientPrivilege, pgerrcode.InvalidAuthorizationSpecification, pgerrcode.InvalidPassword, pgerrcode.ObjectNotInPrerequisiteState:
		default:
			return err
		}
	}
	return err
}

func (o *Owner) connectAs(ctx context.Context, config *pgx.ConnConfig) error {
	found := &session{}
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
		found.identity, err = identify(ctx, conn)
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
	if err := o.setUp(ctx, conn, found); err != nil {
		conn.Close(ctx)
		return postgres.Fault(err)
	}
	found.held, found.end = context.WithCancel(context.Background())
	o.conn = conn
	o.session.Store(found)
	return nil
}

func pooled() *grid.Fault {
	return grid.Faultf(grid.CodeUnsupported, "it is reached through a connection pooler, such as PgBouncer").
		WithHint("A cell's process pools for itself and needs sessions of its own: point --db straight at PostgreSQL. Callers can use the pooler.")
}

func (o *Owner) setUp(ctx context.Context, conn *pgx.Conn, found *session) error {
	// A pooler reports a pid of its own, but so does a proxy such as Neon's, which gives each client a backend.
	// Only such a backend was started with the client's application_name; a pooler sets that afterwards.
	var pid uint32
	var startedForUs bool
	err := conn.QueryRow(ctx, `SELECT pg_catalog.pg_backend_pid(),
		(SELECT source = 'client' AND reset_val = 'narugn' FROM pg_catalog.pg_settings WHERE name = 'application_name'),
		`+PrivilegedSQL,
	).Scan(&pid, &startedForUs, &found.privileged)
	if err != nil {
		return err
	}
	if pid != conn.PgConn().PID() && !startedForUs {
		return pooled()
	}
	settings := postgres.Bookkeeping()
	// A process that is frozen or cut off loses the lock in time, so that another can take its place.
	settings["idle_session_timeout"] = strconv.FormatInt((6 * o.config.DeadAfter).Milliseconds(), 10)
	settings["jit"] = "off"
	encoded, _ := json.Marshal(settings) // strings always encode
	if _, err := conn.Exec(ctx, `SELECT pg_catalog.set_config(key, value, false) FROM pg_catalog.json_each_text($1)`, string(encoded)); err != nil {
		return err
	}
	if found.privileged {
		if free, err := FreeSlots(ctx, conn); err != nil {
			return err
		} else if free < 0 {
			return ErrReserved()
		}
	}
	if _, err := conn.Exec(ctx, `SET client_connection_check_interval = 500`); err == nil {
		found.hangUpCheck = map[string]string{"client_connection_check_interval": "500"}
	} else if !postgres.HasCode(err, pgerrcode.InvalidParameterValue) {
		return err
	}
	// The lock is shared, since this process's last session may not have ended yet.
	_, err = conn.Exec(ctx, `SELECT pg_advisory_lock_shared($1::int, $2::int)`, lockClass, o.key)
	return err
}

// ErrReserved refuses a connection that would take one of the slots that are kept for emergencies.
func ErrReserved() *grid.Fault {
	return grid.Faultf(pgerrcode.TooManyConnections, "its server has only reserved connection slots left, and Narugn takes none of those")
}

// CommandShare is how many connections adopt and uninstall use, of the quarter of a server's that is Narugn's.
// The processes leave them free, so neither has to wait for the other.
func CommandShare(maxConnections int) int { return min(max(3, maxConnections/32), 9) }

// PrivilegedSQL holds for a role whose connections could take the slots that the server reserves.
const PrivilegedSQL = `pg_catalog.current_setting('is_superuser') = 'on' OR coalesce(pg_catalog.pg_has_role(pg_catalog.to_regrole('pg_use_reserved_connections'), 'USAGE'), false)`

// FreeSlots returns how many more connections the server that conn is to has room for, reserved slots apart.
func FreeSlots(ctx context.Context, conn *pgx.Conn) (free int, err error) {
	err = conn.QueryRow(ctx, `SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
		- coalesce(current_setting('reserved_connections', true)::int, 0)
		- (SELECT count(*) FROM pg_stat_get_activity(NULL) WHERE usesysid IS NOT NULL AND coalesce(backend_type, 'client backend') = 'client backend')`,
		pgx.QueryExecModeCacheStatement).Scan(&free)
	return free, err
}

// FreeSlots returns how many more connections the server has room for, reserved slots apart.
// It has no need to ask, and says so, where the server itself keeps the owner out of those.
func (o *Owner) FreeSlots(ctx context.Context) (free int, asked bool, err error) {
	if !o.session.Load().privileged {
		return 0, false, nil
	}
	free, err = Ask(ctx, o, FreeSlots)
	return free, true, err
}

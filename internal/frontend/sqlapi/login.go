package sqlapi

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/owner"
)

// User is the name under which backends log in.
const User = "narugn:backend"

// door is what the endpoint has agreed with its database.
type door struct {
	key   string // see [listener.Login]
	proof uint32 // the view that only the owner may lock
}

// Open tells the database where the endpoint is. With an unspecified host, the address is the one that the database sees this process at.
func (e *Endpoint) Open(ctx context.Context, conn *pgx.Conn, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("the address for SQL must be host:port: %w", err)
	}
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		if err := conn.QueryRow(ctx, `SELECT coalesce(host(inet_client_addr()), '127.0.0.1')`).Scan(&host); err != nil {
			return err
		}
	}
	encrypted := !net.ParseIP(host).IsLoopback() && host != "localhost"
	conninfo := fmt.Sprintf("host=%s port=%s dbname=%s ", host, port, e.Key)
	var d door
	err = conn.QueryRow(ctx, `INSERT INTO narugn.door (conninfo, process_key, database_id, server_start)
		SELECT $1::text || narugn._dblink_options($2), gen_random_uuid(), oid, pg_postmaster_start_time()
		  FROM pg_database WHERE datname = current_database() AND set_config('synchronous_commit', 'off', true) <> '' -- a crash voids the row anyway
		ON CONFLICT (only_row) DO UPDATE SET conninfo = excluded.conninfo, process_key = excluded.process_key,
			database_id = excluded.database_id, server_start = excluded.server_start
		RETURNING process_key, 'narugn._proof'::regclass::oid`, conninfo, encrypted).Scan(&d.key, &d.proof)
	if err == nil {
		e.door.Store(&d)
	}
	return err
}

// ticket is what a backend says of itself when it logs in. sql/identity.sql writes it.
type ticket struct {
	caller.Identity
	pid uint32
	// inside says that the backend runs a cell's work, and fresh that its session has not called before.
	inside, fresh bool
	// roles is the server's RolesVersion when the role was last known to have its rights.
	roles uint64
}

func parseTicket(text string) (t ticket, ok bool) {
	fields := strings.Split(text, ":")
	if len(fields) != 5 {
		return t, false
	}
	role, badRole := hex.DecodeString(fields[1])
	pid, badPID := strconv.ParseUint(fields[2], 10, 31)
	t = ticket{Identity: caller.Identity{Role: string(role)}, pid: uint32(pid), inside: fields[3] == "inside", fresh: fields[3] == "new"}
	if fields[0] == "admin" {
		t.Rights = caller.Admin
	}
	return t, badRole == nil && badPID == nil
}

// proofSQL holds if a backend ($1) in a database ($2) has locked the owner's view ($3), and has exactly the advisory locks of a hash ($4).
// A member of pg_maintain can lock anything, so it proves only a role ($5) and rights ($6) that it could take by itself.
const proofSQL = `SELECT coalesce(bool_or(relation = $3 AND mode = 'ShareLock' AND granted)
		AND array_agg(objid::int8 ORDER BY classid) FILTER (WHERE locktype = 'advisory' AND objsubid = 2 AND classid BETWEEN x'6e617270'::int AND x'6e617273'::int) = $4::int8[]
		AND NOT EXISTS (SELECT FROM pg_stat_get_activity($1) WHERE pg_has_role(usesysid, to_regrole('pg_maintain'), 'MEMBER')
		                   AND (pg_has_role(usesysid, 'narugn_admin', 'MEMBER') OR NOT $6 AND pg_has_role(usesysid, to_regrole(quote_ident($5)), 'MEMBER')) IS NOT TRUE), false)
	  FROM pg_lock_status() WHERE pid = $1 AND database = $2`

// verify has the database vouch for a ticket.
func (e *Endpoint) verify(ctx context.Context, d *door, text string) (ticket, error) {
	t, proved := parseTicket(text)
	t.roles = e.DB.Server().RolesVersion()
	if proved {
		hash, keys := sha256.Sum256([]byte(text)), make([]int64, 4)
		for i := range keys {
			keys[i] = int64(binary.BigEndian.Uint32(hash[4*i:]))
		}
		var err error
		proved, err = owner.Ask(ctx, e.DB.Server().Owner, func(ctx context.Context, conn *pgx.Conn) (proved bool, err error) {
			err = conn.QueryRow(ctx, proofSQL, pgx.QueryExecModeCacheStatement, t.pid, e.DB.ID(), d.proof, keys, t.Role, t.Rights == caller.Admin).Scan(&proved)
			return proved, err
		})
		if err != nil {
			return t, err
		}
	}
	if !proved {
		return t, grid.Faultf(pgerrcode.InvalidAuthorizationSpecification, "the cell's database does not vouch for this connection")
	}
	return t, nil
}

// Login returns how a backend logs in.
func (e *Endpoint) Login() (listener.Login, error) {
	d := e.door.Load()
	if d == nil {
		return listener.Login{}, listener.WrongPassword(User)
	}
	var t ticket
	return listener.Login{
		Key: d.key,
		Admit: func(ctx context.Context, params map[string]string) (err error) {
			t, err = e.verify(ctx, d, params["application_name"])
			return err
		},
		Serve: func(ctx context.Context, conn *listener.Conn) error { return e.serve(ctx, conn, t) },
	}, nil
}

// recheck refuses a connection whose role has lost its rights. The SQL functions do so at once, but its session could use it without them.
func (e *Endpoint) recheck(ctx context.Context, t *ticket) error {
	version := e.DB.Server().RolesVersion()
	if version == t.roles || t.inside { // work on a cell gets a new connection when roles change
		return nil
	}
	switch rights, err := e.DB.Server().Rights(ctx, t.Role); {
	case errors.Is(err, database.ErrNoRights) || err == nil && rights < t.Rights:
		return grid.Faultf(grid.CodeForbidden, "role %q has lost the rights that it connected with", t.Role)
	case err != nil:
		return err
	}
	t.roles = version
	return nil
}

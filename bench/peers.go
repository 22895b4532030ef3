package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/local/freeport"
	"github.com/narugn/narugn/internal/local/pgserver"
)

// A peer is a schema on the calling database whose functions do each piece of work in its own way.
// Every link of every peer has TLS and a password.
const (
	plproxy   = "plproxy_all"
	bounced   = "plproxy_bounced"
	hopByHop  = "plproxy_hops"
	dblinking = "dblink_loop"
)

// remote is a piece of work as each database offers it to the peers.
type remote struct {
	name, args, columns string // args is "" or "key int"
	body                string // CELL stands for the database's coordinates
}

func (r remote) call() string { return r.name + "(" + strings.TrimSuffix(r.args, " int") + ")" }

func (r remote) create(schema, language, body string) string {
	return fmt.Sprintf("CREATE FUNCTION %s.%s(%s) RETURNS TABLE (%s) LANGUAGE %s AS $f$ %s $f$", schema, r.name, r.args, r.columns, language, body)
}

func (f *fleet) conninfo(c fleetCell, port int) string {
	return fmt.Sprintf("host=127.0.0.1 port=%d dbname=%s sslmode=require user=%s password=%s", port, c.database(), pgserver.Superuser, f.server.Password())
}

// cluster declares a PL/Proxy cluster of some databases.
func (f *fleet) cluster(name string, port int, cells []fleetCell) []string {
	options := []string{"modular_mapping '1'"}
	for i, c := range cells {
		options = append(options, fmt.Sprintf("p%d '%s'", i, f.conninfo(c, port)))
	}
	return []string{
		"CREATE EXTENSION IF NOT EXISTS plproxy", "CREATE SCHEMA IF NOT EXISTS " + name,
		fmt.Sprintf("CREATE SERVER %s FOREIGN DATA WRAPPER plproxy OPTIONS (%s)", name, strings.Join(options, ", ")),
		fmt.Sprintf("CREATE USER MAPPING FOR PUBLIC SERVER %s OPTIONS (user '%s', password '%s')", name, pgserver.Superuser, f.server.Password()),
	}
}

// installPLProxy gives each database the work, in schema remote, and the first database a RUN ON ALL of it.
// PL/pgSQL keeps the plan of a small query; a plain SQL function is inlined, and so streams a large one.
func (f *fleet) installPLProxy(ctx context.Context, works ...remote) error {
	for _, c := range f.cells {
		statements := []string{"CREATE SCHEMA remote"}
		for _, r := range works {
			body := strings.ReplaceAll(r.body, "CELL", fmt.Sprintf("'(%d,%d)'::text", c.X, c.Y))
			if r.args != "" {
				statements = append(statements, r.create("remote", "plpgsql", "BEGIN RETURN QUERY "+body+"; END"))
			} else {
				statements = append(statements, r.create("remote", "sql STABLE", body))
			}
		}
		if err := run(ctx, c.url, statements...); err != nil {
			return err
		}
	}
	return f.runOnAll(ctx, plproxy, f.server.Port(), works)
}

func (f *fleet) runOnAll(ctx context.Context, peer string, port int, works []remote) error {
	statements := f.cluster(peer, port, f.cells)
	for _, r := range works {
		statements = append(statements, r.create(peer, "plproxy", fmt.Sprintf("CLUSTER '%s'; RUN ON ALL; TARGET remote.%s;", peer, r.name)))
	}
	return run(ctx, f.cells[0].url, statements...)
}

// installHops forwards the work from neighbour to neighbour, along the same tree as Narugn's crawl.
func (f *fleet) installHops(ctx context.Context, works []remote) error {
	for _, c := range f.cells {
		var next []fleetCell
		for _, other := range f.cells {
			if other.X == c.X && other.Y == c.Y+1 || other.X == c.X+1 && other.Y == 1 && c.Y == 1 {
				next = append(next, other)
			}
		}
		statements := []string{"CREATE SCHEMA onward", "CREATE SCHEMA " + hopByHop}
		if next != nil {
			statements = append(statements, f.cluster(hopByHop, f.server.Port(), next)...)
		}
		for _, r := range works {
			body := "RETURN QUERY SELECT * FROM remote." + r.call() + ";"
			if next != nil {
				statements = append(statements, r.create("onward", "plproxy", fmt.Sprintf("CLUSTER '%s'; RUN ON ALL; TARGET %s.%s;", hopByHop, hopByHop, r.name)))
				body += " RETURN QUERY SELECT * FROM onward." + r.call() + ";"
			}
			statements = append(statements, r.create(hopByHop, "plpgsql", "BEGIN "+body+" END"))
		}
		if err := run(ctx, c.url, statements...); err != nil {
			return err
		}
	}
	return nil
}

// installDblink sends the work to every database over connections that the session keeps, then collects the answers.
func (f *fleet) installDblink(ctx context.Context, works []remote) error {
	var conninfos []string
	for _, c := range f.cells {
		conninfos = append(conninfos, "'"+f.conninfo(c, f.server.Port())+"'")
	}
	statements := []string{"CREATE SCHEMA " + dblinking}
	for _, r := range works {
		query := "'SELECT * FROM remote." + strings.Replace(r.call(), "(key)", "(' || key || ')", 1) + "'"
		statements = append(statements, r.create(dblinking, "plpgsql", fmt.Sprintf(`BEGIN
			IF dblink_get_connections() IS NULL THEN
				PERFORM dblink_connect(i::text, conninfo) FROM unnest(ARRAY[%s]) WITH ORDINALITY AS d(conninfo, i);
			END IF;
			PERFORM dblink_send_query(i::text, %s) FROM generate_series(1, %d) AS i;
			FOR i IN 1..%[3]d LOOP
				RETURN QUERY SELECT r.* FROM dblink_get_result(i::text) AS r(%s);
				PERFORM FROM dblink_get_result(i::text) AS r(nothing text);
			END LOOP;
		END`, strings.Join(conninfos, ", "), query, len(f.cells), r.columns)))
	}
	return run(ctx, f.cells[0].url, statements...)
}

// installBouncer puts PgBouncer between PL/Proxy and the databases. Like a cell's process,
// it reaches PostgreSQL through the local socket.
func (f *fleet) installBouncer(ctx context.Context, works []remote) error {
	info, err := os.Stat(f.server.DataDir())
	if err != nil {
		return err
	}
	owner, dir := info.Sys().(*syscall.Stat_t), filepath.Join(f.dir, "bouncer")
	local, err := pgx.ParseConfig(f.server.SocketURL("postgres"))
	if err != nil {
		return err
	}
	port, err := freeport.Pick(ctx, 0)
	if err != nil {
		return err
	}
	config := fmt.Sprintf(`[databases]
* = host=%s port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = 4
max_client_conn = 1000
client_tls_sslmode = require
client_tls_cert_file = server.crt
client_tls_key_file = server.key
log_connections = 0
log_disconnections = 0
`, local.Host, f.server.Port(), port)
	if err := cmp.Or(os.Chmod(filepath.Dir(local.Host), 0o711), os.Mkdir(dir, 0o711), writeCertificate(dir, owner), writeOwned(filepath.Join(dir, "pgbouncer.ini"), []byte(config), owner),
		writeOwned(filepath.Join(dir, "users.txt"), fmt.Appendf(nil, "%q %q\n", pgserver.Superuser, f.server.Password()), owner)); err != nil {
		return err
	}
	cmd := exec.Command("/usr/sbin/pgbouncer", "pgbouncer.ini")
	if cmd.Dir = dir; os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	f.lab.atEnd(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	starting, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for {
		err := run(starting, f.conninfo(f.cells[0], port), "SELECT")
		if err == nil {
			return f.runOnAll(ctx, bounced, port, works)
		}
		if starting.Err() != nil {
			return fmt.Errorf("PgBouncer did not start: %w", err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

package database

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/xdg-go/scram"
	"golang.org/x/sync/singleflight"

	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/owner"
)

// A process makes one login for each user whose work it runs on a server. It never alters one: a login that has been
// tampered with is replaced. Its name has the process's key, so that any process can drop those of one that has died.
const (
	// loginKeptFor is how long a login stays after its last connection was opened, even with none left.
	loginKeptFor = 30 * time.Second
	// sweepEvery is how often the health check looks for logins to drop, and sweepAtOnce how many it drops.
	sweepEvery  = 5 * time.Second
	sweepAtOnce = 50
)

// unflushed begins a statement about a login, which a crash may as well undo.
const unflushed = `SET LOCAL synchronous_commit = off; `

type login struct {
	name, password string
	usedAt         time.Time
}

// logins are a process's on one server.
type logins struct {
	making singleflight.Group

	mu     sync.Mutex
	byUser map[string]login
	unborn map[string]bool // by name: those that are being made
	serial int
}

// of returns a user's login, if there is one, and keeps it for a while.
func (l *logins) of(user string) login {
	l.mu.Lock()
	defer l.mu.Unlock()
	held, found := l.byUser[user]
	if held.usedAt = time.Now(); found {
		l.byUser[user] = held
	}
	return held
}

func (l *logins) forget(user string, bad login) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byUser[user].name == bad.name {
		delete(l.byUser, user)
	}
}

// replace makes a user's login, as a member of the role that the work acts as, unless that has been done since old was read.
func (l *logins) replace(ctx context.Context, db *DB, user, acting string, old login) (login, error) {
	made := l.making.DoChan(user, func() (any, error) {
		if held := l.of(user); held.name != old.name && held.name != "" {
			return held, nil
		}
		l.mu.Lock()
		l.serial++
		made := login{fmt.Sprintf("narugn_login_%d_%d", db.server.Key(), l.serial), rand.Text(), time.Now()}
		l.unborn[made.name] = true
		l.mu.Unlock()
		// Others may be waiting for it, so it outlasts this caller.
		ctx := db.server.Held()
		err := db.Use(ctx, func(conn *pgx.Conn) error { return createLogin(ctx, conn, &made, user, acting) })
		l.mu.Lock()
		defer l.mu.Unlock()
		if delete(l.unborn, made.name); err == nil {
			l.byUser[user] = made
		}
		return made, err
	})
	select {
	case result := <-made:
		return result.Val.(login), result.Err
	case <-ctx.Done():
		return login{}, ctx.Err()
	}
}

func createLogin(ctx context.Context, conn *pgx.Conn, l *login, user, acting string) error {
	comment := func(role string) string {
		return fmt.Sprintf("COMMENT ON ROLE %s IS '%s'", role, strings.ReplaceAll(user, "'", "''"))
	}
	if acting != user {
		var exists bool
		err := conn.QueryRow(ctx, `SELECT to_regrole($1) IS NOT NULL`, acting).Scan(&exists)
		if err == nil && !exists {
			// Every admin is a member, so that any owner can grant it, and can dump what it creates.
			_, err = conn.Exec(ctx, unflushed+"CREATE ROLE "+acting+" IN ROLE narugn_user ADMIN narugn_admin; "+comment(acting))
		}
		if err != nil && !postgres.HasCode(err, pgerrcode.DuplicateObject, pgerrcode.UniqueViolation) { // by another process
			return err
		}
	}
	verifier, err := verifierOf(l.password)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, fmt.Sprintf(unflushed+"CREATE ROLE %s LOGIN PASSWORD '%s' IN ROLE %s; %s", l.name, verifier, quote(acting), comment(l.name)))
	if postgres.HasCode(err, pgerrcode.InternalError) { // which is how Neon turns a verifier down
		err = conn.QueryRow(ctx, `SELECT narugn._create_login($1, $2)`, l.name, acting).Scan(&l.password)
	}
	return err
}

// verifierOf returns what PostgreSQL stores for a password, so that no statement holds the password itself.
// Stretching protects a password that can be guessed, and for a random one would only slow each connection.
func verifierOf(password string) (string, error) {
	client, err := scram.SHA256.NewClientUnprepped("", password, "")
	if err != nil {
		return "", err
	}
	stored, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: rand.Text(), Iters: 1})
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", stored.Iters, encode([]byte(stored.Salt)), encode(stored.StoredKey), encode(stored.ServerKey)), err
}

// unusedSQL lists the logins of the process with a key ($1) and of those that have died, and the stand-ins that have no login,
// with the statement that ends each. One that owns something cannot be dropped. With $2, open sessions do not count.
const unusedSQL = `SELECT rolname::text, format(CASE WHEN owns THEN 'ALTER ROLE %I NOLOGIN' ELSE 'DROP ROLE %I' END, rolname)
	  FROM pg_roles AS r, LATERAL (SELECT EXISTS (SELECT FROM pg_shdepend WHERE refclassid = 'pg_authid'::regclass AND refobjid = r.oid)) AS found(owns)
	 WHERE (rolcanlogin OR NOT owns)
	   AND (current_setting('server_version_num')::int < 160000 OR pg_has_role(r.oid, 'MEMBER WITH ADMIN OPTION'))
	   AND CASE WHEN rolname ~ '^narugn_login_[0-9]{1,10}_[0-9]+$' THEN
	                split_part(rolname, '_', 3)::int8 NOT IN (` + owner.ProcessesSQL + ` EXCEPT SELECT $1::int8)
	                AND ($2 OR NOT EXISTS (SELECT FROM pg_stat_get_activity(NULL) WHERE usesysid = r.oid))
	            WHEN starts_with(rolname, 'narugn_guest_') THEN
	                NOT EXISTS (SELECT FROM pg_auth_members WHERE roleid = r.oid AND starts_with(pg_get_userbyid(member), 'narugn_login_'))
	                AND NOT EXISTS (SELECT FROM pg_prepared_xacts WHERE owner = rolname) END
	 ORDER BY rolname DESC LIMIT $3`

// sweep drops the logins that are no longer needed, or with all every one of the process's.
func (l *logins) sweep(ctx context.Context, conn *pgx.Conn, key int32, all bool) error {
	limit := new(sweepAtOnce)
	if all {
		limit = nil
	}
	rows, _ := conn.Query(ctx, unusedSQL, key, all, limit) // the error comes with the rows
	unused, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Name, End string }])
	for _, role := range unused {
		if all || l.release(role.Name) {
			// A user's open transaction, or another process, may have the role. It is then tried again next time.
			if _, err := conn.Exec(ctx, unflushed+"SET LOCAL lock_timeout = 10; "+role.End); err != nil && conn.IsClosed() {
				return err
			}
		}
	}
	return err
}

// release forgets a login that is about to be dropped, and reports whether it may be.
func (l *logins) release(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.byUser, func(_ string, held login) bool { return held.name == name && time.Since(held.usedAt) > loginKeptFor })
	return !slices.ContainsFunc(slices.Collect(maps.Values(l.byUser)), func(held login) bool { return held.name == name }) && !l.unborn[name]
}

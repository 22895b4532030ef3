package gridport_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func logIn(t *testing.T, role, secret string) error {
	conn, err := pgx.Connect(t.Context(), as(t, home(t).GridURL(), role, secret))
	if err != nil {
		return err
	}
	return conn.Close(t.Context())
}

func TestWhoMayLogIn(t *testing.T) {
	cell := home(t)
	require.NoError(t, logIn(t, "reader", password))
	hasCode(t, "28P01", logIn(t, "reader", "wrong "+password))
	hasCode(t, "28P01", logIn(t, "reader", ""))
	hasCode(t, "28P01", logIn(t, "nobody", password))
	hasCode(t, "28P01", logIn(t, cell.Config(t).User, ""))
	assert.Contains(t, hasCode(t, "42501", logIn(t, "stranger", password)).Hint, "narugn_user")

	createRole(t, cell, "fickle", "IN ROLE narugn_user")
	require.NoError(t, logIn(t, "fickle", password))
	cell.Exec(t, "ALTER ROLE fickle PASSWORD 'another'")
	hasCode(t, "28P01", logIn(t, "fickle", password))
	assert.NotContains(t, cell.Log(t), "sesame")
}

func TestLoginThatTheDatabaseTrustsIsRefused(t *testing.T) {
	cell := home(t)
	createRole(t, cell, "trusted", "IN ROLE narugn_user")
	file := filepath.Join(cell.Server.DataDir(), "pg_hba.conf")
	rules, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, append([]byte("host all trusted all trust\n"), rules...), 0o600))
	cell.Exec(t, "SELECT pg_reload_conf()")
	testgrid.Eventually(t, func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, as(t, cell.URL, "trusted", "anything"))
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	assert.Contains(t, hasCode(t, "28000", logIn(t, "trusted", "anything")).Hint, "pg_hba.conf")
	hasCode(t, "28000", logIn(t, "trusted", password))
}

func TestRightsAreThoseOfQueryAndFollowGrants(t *testing.T) {
	cell := home(t)
	createRole(t, cell, "climber", "IN ROLE narugn_user")
	cell.Exec(t, "GRANT SELECT ON private_t TO climber")
	conn := testgrid.Connect(t, as(t, cell.GridURL(), "climber", password))
	assert.Equal(t, []string{"climber"}, sorted(t, conn, "SELECT current_user"))
	fails(t, conn, "42501", "TABLE private_t")
	fails(t, conn, "42501", "DO $$ BEGIN RESET ROLE; PERFORM FROM private_t; END $$")
	fails(t, conn, "42501", "TABLE pg_authid")

	cell.Exec(t, "GRANT narugn_admin TO climber")
	assert.Empty(t, sorted(t, conn, "TABLE private_t"))
	cell.Exec(t, "REVOKE narugn_admin, narugn_user FROM climber")
	fails(t, conn, "42501", "TABLE one")
	fails(t, conn, "42501", "SELECT 1")
}

func TestLoginsShareThePool(t *testing.T) {
	cell := home(t)
	const logins = 5 * pool
	var sessions errgroup.Group
	for i := range logins {
		role := fmt.Sprintf("crowd%d", i%(2*pool))
		if i < 2*pool {
			createRole(t, cell, role, "IN ROLE narugn_user")
		}
		conn := testgrid.Connect(t, as(t, cell.GridURL(), role, password))
		exec(t, conn, fmt.Sprintf("BEGIN; SET LOCAL app.mine = %d", i))
		sessions.Go(func() error {
			rows, err := testgrid.TryRows(t.Context(), conn, "SELECT current_user, current_setting('app.mine'), pg_sleep(0.05)")
			assert.Equal(t, []string{fmt.Sprintf("%s|%d|", role, i)}, rows)
			return err
		})
	}
	require.NoError(t, sessions.Wait())
	// A backend that was told to go stays in the view for a moment.
	cell.WaitRows(t, "SELECT count(*) <= "+strconv.Itoa(pool)+" FROM pg_stat_activity WHERE usename LIKE 'crowd%'", "t")
}

func TestSessionLimits(t *testing.T) {
	conn := reader(t)
	assert.Contains(t, fails(t, conn, "54000", "SET app.big = '"+strings.Repeat("x", 1<<20)+"'").Message, "settings")
	assert.Contains(t, fails(t, conn, "54000", "BEGIN;"+strings.Repeat("SAVEPOINT s;", 10_001)).Message, "savepoints")
	exec(t, conn, "ROLLBACK")

	many := conn.PgConn().StartPipeline(t.Context())
	for i := range 10_001 {
		many.SendPrepare(strconv.Itoa(i), "COMMIT", nil)
	}
	require.NoError(t, many.Sync())
	assert.Contains(t, hasCode(t, "54000", many.Close()).Message, "prepared statements")
	exec(t, conn, "DEALLOCATE ALL")
	assert.Equal(t, onEach("1"), sorted(t, conn, "TABLE one"))
}

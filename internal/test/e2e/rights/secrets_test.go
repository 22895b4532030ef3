package rights_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// passwordPieces are in every spelling of the owner's password, whole or cut short.
var passwordPieces = []string{"quartz", "ckdaw"}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestAFailedConnectionShowsNoPassword(t *testing.T) {
	g := shared(t)
	server := fmt.Sprintf("127.0.0.1:%d", g.Postgres.Port())
	login := url.UserPassword("Owner", ownerPassword).String()
	for _, database := range []string{
		"postgres://Owner:" + ownerPassword + "@" + server + "/postgres",
		"postgres://" + login + "@" + server + "x/postgres",
		"postgres://" + login + "-wrong@" + server + "/postgres",
		"postgres://" + login + "@" + server + "/absent",
		"postgres://" + login + "@" + testgrid.FreeAddress(t) + "/postgres",
		fmt.Sprintf("host=127.0.0.1 port=%d user=Owner password='%s", g.Postgres.Port(), ownerPassword),
		fmt.Sprintf("host=127.0.0.1 port=%d user=Owner password=%s", g.Postgres.Port(), ownerPassword),
	} {
		process := testgrid.NewProcess(t, g.SecretFile, &testgrid.Database{URL: database})
		process.Start(t)
		assert.NotZero(t, process.Wait(t), database)
		client := testgrid.Narugn(t, "run", "--db", database, "ping")
		assert.NotZero(t, client.Status, database)
		for _, piece := range passwordPieces {
			assert.NotContains(t, process.Log(t)+client.Stdout+client.Stderr, piece, database)
		}
	}
}

func TestAGoodRunShowsNoSecret(t *testing.T) {
	g, superuser := shared(t), as(t, "postgres")
	for _, role := range []string{"boss", "clerk"} {
		session := as(t, role)
		for _, call := range forUsers {
			session.Rows(`SELECT * FROM ` + call)
		}
	}
	shown := strings.Join(superuser.Rows(`SELECT a::text FROM pg_stat_activity AS a UNION ALL SELECT c::text FROM cells AS c
		UNION ALL SELECT m::text FROM narugn.member AS m UNION ALL SELECT s::text FROM pg_db_role_setting AS s`), "\n")
	secrets := append(strings.Fields(read(t, g.SecretFile)), passwordPieces...)

	g.Cell(1, 1).Kill(t)
	shown += testgrid.Explain(new(as(t, "clerk").Fails("08001", whoRuns)))
	g.Heal(t)

	shown += read(t, g.Postgres.LogPath()) + g.Cell(1, 1).Log(t) + g.Cell(2, 1).Log(t)
	for _, secret := range secrets {
		for line := range strings.Lines(shown) {
			require.NotContains(t, line, secret)
		}
	}
}

func TestRotatingTheSecretFailsNoCall(t *testing.T) {
	// In a ring, the calls between two cells go on while either of the others restarts.
	g := testgrid.New(t, 2, 2, testgrid.Prepare(func(c *testgrid.Cell) {
		own := testgrid.SecretFile(t)
		require.NoError(t, os.WriteFile(own, []byte(read(t, c.SecretFile)), 0o600))
		c.SecretFile = own
	}))
	old, next := read(t, g.SecretFile), cell.NewSecret()+"\n"
	var (
		stop    atomic.Bool
		calling errgroup.Group
	)
	conn := g.Cell(1, 1).Connect(t)
	calling.Go(func() error {
		for !stop.Load() {
			if _, err := conn.Exec(t.Context(), `SELECT query_json('SELECT pg_sleep(0.02)', '1,1;2,2')`); err != nil {
				return err
			}
		}
		return nil
	})
	relays := []*testgrid.Cell{g.Cell(1, 2), g.Cell(2, 1)}
	for _, secrets := range []string{old + next, next + old, next} {
		for i, c := range g.Cells {
			require.NoError(t, renameio.WriteFile(c.SecretFile, []byte(secrets), 0o600))
			if i == 1 {
				// New links, between a cell that has taken this step and one that has not.
				for _, relay := range relays {
					relay.Restart(t)
					g.WaitUp(t)
				}
			}
			assert.Len(t, c.Rows(t, `SELECT execute_sync('ping')`), 4)
		}
	}
	stop.Store(true)
	require.NoError(t, calling.Wait())

	stale := g.Cell(2, 2)
	require.NoError(t, renameio.WriteFile(stale.SecretFile, []byte(old), 0o600))
	stale.Restart(t)
	stale.WaitRows(t, `SELECT count(*) FROM cells WHERE state = 'down'`, "3")
	testgrid.Eventually(t, func(context.Context) error {
		if !strings.Contains(stale.Log(t), "different secrets") {
			return errors.New("the log does not say why the cell is alone")
		}
		return nil
	})
	g.Cell(1, 1).Caller(t).Fails("08001", `SELECT execute_sync('ping')`)
}

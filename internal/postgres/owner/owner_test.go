package owner_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// watched is a running owner, and what it reports.
type watched struct {
	*owner.Owner
	db     *testgrid.Database
	events chan string
	pids   chan uint32 // of each of its connections
}

func configFor(t *testing.T, db *testgrid.Database) owner.Config {
	return owner.Config{Logins: []*pgx.ConnConfig{db.Config(t)}, DeadAfter: grid.DefaultDeadAfter, Logger: slog.New(slog.DiscardHandler)}
}

func start(t *testing.T) watched {
	t.Parallel()
	w := watched{db: testgrid.NewDatabase(t), events: make(chan string, 1000), pids: make(chan uint32, 1000)}
	config := configFor(t, w.db)
	config.OnProblem = func(problem string) { w.events <- "problem: " + problem }
	config.OnDropped = func() { w.events <- "dropped" }
	var err error
	w.Owner, err = owner.Connect(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(w.Close)
	w.Listen("news", func(payload string) { w.events <- "news: " + payload })
	w.OnConnect(func(_ context.Context, conn *pgx.Conn) error {
		w.pids <- conn.PgConn().PID()
		return nil
	})
	require.Error(t, w.Available())
	require.NoError(t, w.Start(t.Context()))
	w.await(t, "problem: ")
	return w
}

func (w watched) await(t *testing.T, event string) {
	t.Helper()
	for late := time.After(testgrid.Patience); ; {
		select {
		case got := <-w.events:
			if got == event {
				return
			}
		case <-late:
			require.FailNow(t, "the owner did not report", event)
		}
	}
}

func (w watched) admin(t *testing.T, sql string, args ...any) {
	t.Helper()
	w.db.Server.Database("postgres").Exec(t, sql, args...)
}

func TestADatabaseHasOneOwner(t *testing.T) {
	w := start(t)
	require.NoError(t, install.Core(t.Context(), w.db.Config(t)))
	conn := w.db.Connect(t)
	require.NoError(t, w.Claim(t.Context(), conn, false))
	next, err := owner.Connect(t.Context(), configFor(t, w.db))
	require.NoError(t, err)
	defer next.Close()
	assert.Equal(t, grid.CodeInUse, grid.AsFault(next.Claim(t.Context(), conn, false)).GetCode())

	require.NoError(t, w.Release(t.Context(), conn))
	require.NoError(t, next.Claim(t.Context(), conn, false))
	assert.Equal(t, grid.CodeInUse, grid.AsFault(w.Claim(t.Context(), conn, false)).GetCode())

	next.Close()
	require.Error(t, next.Held().Err())
	require.NoError(t, w.Claim(t.Context(), conn, true))
}

func TestALostClaimIsMadeAgain(t *testing.T) {
	w := start(t)
	held := w.Held()
	w.admin(t, `ALTER DATABASE `+w.db.Name+` ALLOW_CONNECTIONS false`)
	w.admin(t, `SELECT pg_terminate_backend($1)`, <-w.pids)
	w.await(t, "problem: its database stopped answering")
	require.Error(t, held.Err())
	assert.Equal(t, grid.Unreachable, grid.OutcomeOf(w.Available()))
	assert.Equal(t, grid.Unreachable, grid.OutcomeOf(w.AsOwner(t.Context(), func(context.Context, *pgx.Conn) error { return nil })))

	w.admin(t, `ALTER DATABASE `+w.db.Name+` ALLOW_CONNECTIONS true`)
	w.await(t, "problem: ")
	require.NoError(t, w.Held().Err())
	require.NoError(t, w.AsOwner(t.Context(), func(_ context.Context, conn *pgx.Conn) error {
		assert.Equal(t, <-w.pids, conn.PgConn().PID())
		return nil
	}))
	w.db.Exec(t, `NOTIFY news, 'again'`)
	w.await(t, "news: again")
}

func TestEveryRequestEndsWhenTheClaimDoes(t *testing.T) {
	w := start(t)
	const requests = 40 // more than can queue
	ended := make(chan error, requests)
	for range requests {
		go func() {
			ended <- w.AsOwner(t.Context(), func(ctx context.Context, conn *pgx.Conn) error {
				_, err := conn.Exec(ctx, `SELECT pg_sleep(600)`)
				return err
			})
		}()
	}
	w.db.WaitRows(t, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`, "1")
	w.admin(t, `DROP DATABASE `+w.db.Name+` WITH (FORCE)`)
	for range requests {
		require.Error(t, <-ended)
	}
	w.await(t, "dropped")
}

func TestOtherConnectionsKeepToTheOwnedServer(t *testing.T) {
	w := start(t)
	config := w.Confine(w.db.Config(t), 0)
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))

	other := testgrid.NewServer(t, nil).CreateDatabase(t, w.db.Name, "").Config(t)
	other.ValidateConnect = config.ValidateConnect
	_, err = pgx.ConnectConfig(t.Context(), other)
	require.ErrorContains(t, err, "another server")
}

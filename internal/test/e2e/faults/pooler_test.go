package faults_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestCallersBehindPgBouncerGetTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	through := testgrid.Bounced(t, pair(t).Cell(1, 1).Database, "transaction")
	var callers errgroup.Group
	for i := range 8 {
		conn := through.Connect(t)
		callers.Go(func() error {
			for round := range 10 {
				if err := takeTurn(t.Context(), conn, strconv.Itoa(100*i+round), round%3 == 0); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, callers.Wait())
}

// takeTurn makes a call with its own mark, perhaps after one that leaves its backend in mid-answer.
func takeTurn(ctx context.Context, conn *pgx.Conn, mark string, abandonOne bool) error {
	if abandonOne {
		_, err := conn.Exec(ctx, `SET LOCAL statement_timeout = '30ms'; SET LOCAL narugn.partial = on;
			SELECT * FROM query('SELECT ''stale'' FROM pg_sleep(600)') AS t(c cds, mark text)`)
		if err == nil {
			return fmt.Errorf("the call before %s outlived its timeout", mark)
		}
	}
	var marks string
	err := conn.QueryRow(ctx, `SELECT string_agg(mark, ' ') FROM query('SELECT $1', params => ARRAY[$1]) AS t(c cds, mark text)`, mark).Scan(&marks)
	if err == nil && marks != mark+" "+mark {
		err = fmt.Errorf("call %s got %q", mark, marks)
	}
	return err
}

func TestAProcessBehindPgBouncerSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	db := pair(t).Postgres.CreateDatabase(t, "pooled", "")
	const lenient = "ignore_startup_parameters = options"
	for _, through := range []*testgrid.Database{testgrid.Bounced(t, db, "session"), testgrid.Bounced(t, db, "session", lenient), testgrid.Bounced(t, db, "transaction", lenient)} {
		process := testgrid.NewProcess(t, testgrid.SecretFile(t), through)
		process.Start(t)
		assert.Equal(t, 1, process.Wait(t))
		assert.Contains(t, process.Log(t), "connection pooler")
		assert.Contains(t, process.Log(t), "straight at PostgreSQL")
	}
	assert.Equal(t, []string{""}, db.Rows(t, `SELECT to_regnamespace('narugn')`))
}

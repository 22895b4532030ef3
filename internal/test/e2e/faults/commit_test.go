package faults_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

const (
	lateInsert = `SELECT count(*) FROM exec('INSERT INTO runs SELECT $1 FROM pg_advisory_xact_lock_shared(1)', params => ARRAY[$1])`
	undecided  = `state = 'idle in transaction'`
)

func TestAFaultBeforeTheDecisionChangesNoCell(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, scene){
		"database": func(t *testing.T, s scene) { stopDatabase(t, s.z, pgserver.Immediate) },
		"backend": func(t *testing.T, s scene) {
			s.z.Exec(t, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE `+undecided)
		},
		"restart": func(t *testing.T, s scene) { s.z.Restart(t) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			release := hold(t, s.a)
			call := s.a.Caller(t).Begin(lateInsert, name)
			s.WaitWork(t, 8, undecided)
			fault(t, s)
			release()
			assert.Equal(t, "(3,3)", named(failure(t, call)))
			s.Heal(t)
			s.WaitWork(t, 0, undecided)
			assert.Equal(t, "000000000", s.runs(t, name))
		})
	}
}

func TestCellsThatHearNoDecisionRollBack(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	a, b := g.Cell(1, 1), g.Cell(2, 1)
	a.Exec(t, `SELECT exec($1)`, schema)
	release := hold(t, a)
	call := a.Caller(t).Begin(lateInsert, "undecided")
	g.WaitWork(t, 1, undecided)
	g.WaitWork(t, 1, held)
	a.Freeze(t)
	g.WaitWork(t, 0, undecided)
	release()
	a.Thaw(t)
	_, err := call.Wait()
	assert.NotEqual(t, "40003", testgrid.PgError(t, err).Code, "it is known that no cell committed")
	g.WaitUp(t)
	assert.Equal(t, "0", b.Caller(t).Row(`SELECT count(*) FROM query_json('TABLE runs')`))
	assert.Equal(t, "2", b.Caller(t).Row(lateInsert, "next"))
}

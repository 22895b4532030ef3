package faults_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var everyKindOfCall = []string{
	`execute_sync('ping')`, `execute_sync_abs('version') WHERE z = 1`, `execute_sync('note', 'any')`, `query('SELECT') AS t(c cds)`,
	`query_json('SELECT')`, `exec('SELECT')`, `exec('SELECT', atomic => false)`,
}

// lacks checks that every kind of call names just the missing cells, and that a partial one has each other cell once.
func (s scene) lacks(t *testing.T, missing string, living int) {
	t.Helper()
	strict, partial := s.a.Caller(t), s.a.Caller(t, `SET narugn.partial = on`)
	for _, call := range everyKindOfCall {
		assert.Equal(t, missing, named(failure(t, strict.Begin(`SELECT * FROM `+call))), call)

		partial.Notices = nil
		assert.Equal(t, fmt.Sprintf("%d|%[1]d", living), partial.Row(`SELECT count(*), count(DISTINCT c) FROM `+call), call)
		require.Len(t, partial.Notices, 1, call)
		assert.Equal(t, "WARNING "+missing, partial.Notices[0].Severity+" "+named(partial.Notices[0].Message), call)
		assert.Equal(t, missing, partial.Row(`SELECT string_agg(c::text, '' ORDER BY c) FROM last_call() WHERE outcome = 'unreachable'`), call)
	}
	assert.NotEmpty(t, strict.Rows(`SELECT execute_sync('rescan')`), "rescan works with what it can reach")
	assert.Equal(t, "3", strict.Row(`SELECT count(*) FROM execute_on('1,1..3,1', 'ping')`), "a call that needs no missing cell")
}

func TestADeadCellIsNamedAndGoneAround(t *testing.T) {
	s := newScene(t)
	s.m.Kill(t)
	assert.Equal(t, "(2,2)", named(failure(t, s.a.Caller(t).Begin(`SELECT execute_sync('ping')`))), "before the map has the news")
	s.a.WaitState(t, s.m, "down")
	s.lacks(t, "(2,2)", 8)

	assert.Equal(t, 1, s.a.Narugn(t, "run", "ping").Status)
	assert.Equal(t, 3, s.a.Narugn(t, "run", "--partial", "ping").Status)

	const write = `SELECT narugn.exec('SELECT 1', '2,2')`
	assert.Contains(t, s.a.Caller(t).Fails("08001", write).Hint, "SET narugn.partial = on")
	assert.Contains(t, s.a.Caller(t, `SET narugn.partial = on`).Fails("08001", write).Hint, "a write needs at least one cell")

	err := s.m.Caller(t).Fails("08001", `SELECT execute_sync('ping')`)
	assert.Contains(t, err.Message, "process of cell (2,2) narugn_cell_2_2 is not running")
	assert.Contains(t, err.Hint, "narugn serve")
}

func TestCellsBehindDeadOnesAreNamedToo(t *testing.T) {
	s := newScene(t)
	s.Cell(2, 3).Kill(t)
	s.Cell(3, 2).Stop(t)
	s.a.WaitState(t, s.z, "down")
	s.lacks(t, "(2,3)(3,2)(3,3)", 6)
}

func TestAFrozenCellIsNamedAndNeverStartsTheExpiredCall(t *testing.T) {
	s := newScene(t)
	strict, partial, writer := s.a.Caller(t), s.Cell(2, 1).Caller(t, `SET narugn.partial = on`), s.z.Caller(t)
	s.m.Freeze(t)
	began := time.Now()
	failing := strict.Begin(`SELECT execute_sync('note', 'frozen')`)
	writing := writer.Begin(`SELECT exec($$INSERT INTO runs VALUES ('frozen write')$$)`)
	// From (2,1), the way to (2,3) is through the middle.
	assert.Equal(t, "8|8", partial.Row(`SELECT count(*), count(DISTINCT c) FROM execute_sync('note', 'frozen partial')`))
	assert.Equal(t, "(2,2)", named(failure(t, failing)))
	assert.Equal(t, "(2,2)", named(failure(t, writing)))
	assert.Less(t, time.Since(began), cell.DefaultDeadAfter+slack)
	s.a.WaitState(t, s.m, "down")
	s.lacks(t, "(2,2)", 8)

	s.Heal(t)
	s.WaitWork(t, 0, `state <> 'idle'`)
	assert.Regexp(t, `^[01]{4}0[01]{4}$`, s.runs(t, "frozen"))
	assert.Equal(t, "111101111", s.runs(t, "frozen partial"))
	assert.Equal(t, "000000000", s.runs(t, "frozen write"))
}

func TestACellWithoutItsDatabaseStillRelays(t *testing.T) {
	s := newScene(t)
	stopDatabase(t, s.m, pgserver.Fast)
	s.a.WaitState(t, s.m, "down")
	s.lacks(t, "(2,2)", 8)
	assert.Contains(t, s.a.Caller(t).Row(`SELECT problem FROM cells WHERE c = '(2,2)'::cds`), "its database")

	s.Cell(1, 3).Kill(t)
	s.Cell(3, 1).Kill(t)
	assert.Equal(t, "(3,3)", s.a.Caller(t).Row(`SELECT c FROM execute_on('3,3', 'note', 'relayed')`), "the middle is the only way left")
}

func TestACellLostWhileItWorksIsNamed(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, *testgrid.Cell){
		"database stops":   func(t *testing.T, z *testgrid.Cell) { stopDatabase(t, z, pgserver.Fast) },
		"database crashes": func(t *testing.T, z *testgrid.Cell) { stopDatabase(t, z, pgserver.Kill) },
		"backends end": func(t *testing.T, z *testgrid.Cell) {
			z.Exec(t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE `+held)
		},
		"process stops":  func(t *testing.T, z *testgrid.Cell) { z.Stop(t) },
		"process killed": func(t *testing.T, z *testgrid.Cell) { z.Kill(t) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			hold(t, s.z)
			call := `SELECT count(*) FROM execute_sync('late', '` + name + `', '1000')`
			partialCaller := s.a.Caller(t, `SET narugn.partial = on`)
			strict, partial := s.a.Caller(t).Begin(call), partialCaller.Begin(call)
			s.WaitWork(t, 2, held)
			lose(t, s.z)
			assert.Equal(t, "(3,3)", named(failure(t, strict)))
			assert.Equal(t, []string{"8000"}, partial.Rows())
			assert.Regexp(t, `^\(3,3\) (unknown|rolled_back)$`, partialCaller.Outcomes())
		})
	}
}

func TestARelayKilledWhileCellsWorkRepeatsNothing(t *testing.T) {
	s := newScene(t)
	relay, far := s.m, s.Cell(2, 3)
	a := s.Cell(2, 1).Caller(t)
	release := hold(t, far)
	call := a.Begin(`SELECT count(*) FROM execute_on('2,3', 'late', 'rerouted', '3')`)
	s.WaitWork(t, 1, held)
	relay.Kill(t)
	s.a.WaitState(t, relay, "down")
	release()
	assert.Equal(t, []string{"3"}, call.Rows(), "the answer comes by another way")
	assert.Equal(t, "000001000", s.runs(t, "rerouted"))
}

// halfWay has each cell but the middle one send half of its rows, and wait.
const halfWay = `SELECT count(*), count(DISTINCT c) FROM query($$SELECT n FROM generate_series(1, 20000) AS n
	WHERE CASE n WHEN 10000 THEN pg_advisory_xact_lock_shared(1) IS NOT NULL ELSE true END$$, '!=2,2') AS t(c cds, n int)`

func TestARelayThatStopsLetsTheRowsThroughFirst(t *testing.T) {
	s := newScene(t)
	release := hold(t, s.Cells...)
	call := s.Cell(2, 1).Caller(t).Begin(halfWay)
	s.WaitWork(t, 8, held)
	require.NoError(t, syscall.Kill(s.m.PID(), syscall.SIGTERM))
	testgrid.Eventually(t, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.m.SQLAddr)
		if err != nil {
			return nil
		}
		return errors.Join(errors.New("the relay has not begun to stop"), conn.Close())
	})
	release()
	assert.Equal(t, []string{"160000|8"}, call.Rows())
	assert.Zero(t, s.m.Wait(t))
}

func TestARelayKilledWhileRowsFlowLeavesNoShortAnswer(t *testing.T) {
	s := newScene(t)
	release := hold(t, s.Cells...)
	partialCaller := s.Cell(2, 1).Caller(t, `SET narugn.partial = on`)
	strict, partial := s.Cell(2, 1).Caller(t).Begin(halfWay), partialCaller.Begin(halfWay)
	s.WaitWork(t, 16, held)
	s.m.Kill(t)
	release()
	assert.Contains(t, failure(t, strict), "(2,3)")
	rows := partial.Rows()
	assert.Equal(t, partialCaller.Rows(`SELECT 20000 * count(*), count(*) FROM last_call() WHERE outcome = 'ok'`), rows)
	assert.Contains(t, partialCaller.Outcomes(), "(2,3) unknown")
}

func TestTheCallersOwnProcessEnds(t *testing.T) {
	s := newScene(t)
	a := s.a.Caller(t)
	hold(t, s.z)
	call := a.Begin(`SELECT count(*) FROM execute_sync('late', 'orphan', '1')`)
	s.WaitWork(t, 1, held)
	s.a.Kill(t)
	assert.Contains(t, call.Fails("08006").Message, "(1,1)")
	s.WaitWork(t, 0, held)

	s.Heal(t)
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM execute_sync('ping')`))
	for _, end := range []func(testing.TB){s.a.Kill, s.a.Stop} {
		end(t)
		s.Heal(t)
		assert.Equal(t, "9", a.Row(`SELECT count(*) FROM execute_sync('ping')`), "an idle session does not notice a restart")
	}
}

func TestACallCanBeCancelledWhileItsOwnProcessIsFrozen(t *testing.T) {
	s := newScene(t)
	a := s.a.Caller(t, `SELECT execute_sync('ping')`, `SET statement_timeout = '300ms'`)
	s.a.Freeze(t)
	a.Fails("57014", `SELECT exec($$INSERT INTO runs VALUES ('abandoned')$$)`)
	s.Heal(t)
	a.Exec(`RESET statement_timeout; SELECT exec('SELECT')`)
	assert.Equal(t, "000000000", s.runs(t, "abandoned"))
}

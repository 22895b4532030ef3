package logic_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// gates let a test stop a cell at a step of a load. The last write of a load arms a trigger that runs when the cell votes.
const gates = `
	CREATE TABLE closed (step text);
	CREATE FUNCTION gate(at text) RETURNS boolean LANGUAGE plpgsql AS $$
	BEGIN
		WHILE EXISTS (SELECT FROM public.closed WHERE step = at) LOOP PERFORM pg_catalog.pg_sleep(0.02); END LOOP;
		RETURN true;
	END $$;
	CREATE TABLE tripwire ();
	CREATE FUNCTION trip() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM public.gate('vote'); RETURN NULL; END $$;
	CREATE CONSTRAINT TRIGGER trip AFTER INSERT ON tripwire DEFERRABLE FOR EACH ROW EXECUTE FUNCTION trip();
	CREATE FUNCTION arm() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN SET CONSTRAINTS public.trip DEFERRED; INSERT INTO public.tripwire DEFAULT VALUES; RETURN NULL; END $$;
	CREATE TRIGGER arm AFTER INSERT ON narugn.logic_retired EXECUTE FUNCTION arm();`

// gated is a version whose table differs from every other's, so that each load copies it.
func gated(n int) string {
	return fmt.Sprintf(`SELECT gate('script');
		CREATE TABLE t (id serial, v varchar(%d) CHECK (v <> 'first' OR gate('copy'))); SELECT state_table('t');`, 10+n) +
		testgrid.CellFunction("wait", "PERFORM gate('call')") + answers(fmt.Sprintf("(SELECT %d || ': ' || count(DISTINCT id) FROM t)", n))
}

// line is three cells in a row: the caller, a relay, and one with a server of its own.
type line struct {
	*testgrid.Grid
	caller, relay, far *testgrid.Cell
	version, rows      int
}

func newLine(t *testing.T) *line {
	g := testgrid.New(t, 3, 1, testgrid.OwnServer(3, 1), testgrid.Flags("--dead-after", "2s"))
	l := &line{Grid: g, caller: g.Cell(1, 1), relay: g.Cell(2, 1), far: g.Cell(3, 1), rows: 1}
	for _, cell := range g.Cells {
		cell.Exec(t, gates)
	}
	l.caller.Exec(t, loadSQL, gated(0)+"INSERT INTO t (v) VALUES ('first')")
	return l
}

// loadUntil starts a load, and returns when a cell has come to a step.
func (l *line) loadUntil(t *testing.T, script string, cell *testgrid.Cell, step string) *testgrid.Pending {
	const waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
	l.caller.Exec(t, "SELECT exec($$INSERT INTO t (v) VALUES ('more')$$)")
	l.rows++
	cell.Exec(t, "INSERT INTO closed VALUES ($1)", step)
	if step == "call" { // the load waits for it
		cell.Caller(t).Begin("SELECT execute_on($1, 'wait')", strings.Trim(cell.At.String(), "()"))
		cell.WaitRows(t, waiting, "1")
	}
	load := l.caller.Caller(t).Begin(loadSQL, script)
	cell.WaitRows(t, waiting, "1")
	return load
}

func TestKillAtEachStep(t *testing.T) {
	t.Parallel()
	for victim, kill := range map[string]func(*testing.T, *line){
		"caller":   func(t *testing.T, l *line) { l.caller.Restart(t) },
		"relay":    func(t *testing.T, l *line) { l.relay.Restart(t) },
		"database": func(t *testing.T, l *line) { require.NoError(t, l.far.Server.Restart(t.Context(), pgserver.Kill)) },
	} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			l := newLine(t)
			for i, at := range []struct {
				cell *testgrid.Cell
				step string
			}{{l.far, "call"}, {l.far, "script"}, {l.far, "copy"}, {l.caller, "copy"}, {l.caller, "vote"}, {l.far, "vote"}} {
				load := l.loadUntil(t, gated(i+1), at.cell, at.step)
				kill(t, l)
				at.cell.Exec(t, "DELETE FROM closed")
				_, err := load.Wait()
				requireOneHistory(t, l.Grid)

				got := l.relay.Rows(t, answerSQL)
				old, next := []string{fmt.Sprintf("%d: %d|3", l.version, l.rows)}, []string{fmt.Sprintf("%d: %d|3", i+1, l.rows)}
				story := fmt.Sprintf("killed at %s on %v: %s", at.step, at.cell.At, testgrid.Explain(err))
				switch {
				case err == nil:
					require.Equal(t, next, got, story)
				case testgrid.PgError(t, err).Code != "40003":
					require.Equal(t, old, got, story)
				default:
					require.Contains(t, [][]string{old, next}, got, story)
				}
				if got[0] == next[0] {
					l.version = i + 1
				}
			}
		})
	}
}

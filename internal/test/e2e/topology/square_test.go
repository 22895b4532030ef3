package topology_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"testing"

	psnet "github.com/shirou/gopsutil/v4/net"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// square is a 3x3 grid with a process a cell. Its tests run one at a time, and leave it whole.
var square = testgrid.Shared(func(t testing.TB) *testgrid.Grid { return testgrid.New(t, 3, 3) })

const pingAll = "SELECT count(DISTINCT c), count(*) FROM execute_sync('ping') WHERE z = 1 AND output = 'OK'"

func TestCoreFunctions(t *testing.T) {
	g := square(t)
	for _, cell := range g.Cells {
		require.Equal(t, []string{"9|9"}, cell.Rows(t, pingAll))
		require.Equal(t, []string{cell.At.String()}, cell.Rows(t, "SELECT here()"))
	}
	corner := g.Cell(1, 1)
	require.Equal(t, []string{"t"}, corner.Rows(t, `
		SELECT bool_and(dt BETWEEN '0' AND clock_timestamp() - statement_timestamp()) FROM execute_sync('ping')`))
	require.Equal(t, []string{"t"}, corner.Rows(t, `
		SELECT bool_and(t BETWEEN statement_timestamp() AND clock_timestamp()) FROM execute_sync_abs('ping')`))
	require.Equal(t, []string{"1|9|t", "2|9|t", "3|9|t"}, corner.Rows(t, `
		SELECT z, count(*), bool_and(CASE z WHEN 1 THEN output = version() WHEN 2 THEN output LIKE 'Narugn _%' ELSE output <> '' END)
		FROM execute_sync('version') GROUP BY z ORDER BY z`))
	require.Equal(t, []string{"9"}, corner.Rows(t, "SELECT count(DISTINCT c) FROM execute_sync('rescan')"))
	require.Equal(t, []string{"(1,2)", "(2,1)", "(2,3)", "(3,2)"},
		corner.Rows(t, "SELECT unnest(neighbours) FROM cells WHERE c = '(2,2)'::cds ORDER BY 1"))
}

func TestBadFunctionNames(t *testing.T) {
	cell := square(t).Cell(1, 1)
	conn := cell.Connect(t)
	call := func(name any) error {
		_, err := testgrid.TryRows(t.Context(), conn, "SELECT * FROM execute_sync($1)", name)
		return err
	}
	unknown := testgrid.PgError(t, call("pimg"))
	require.Equal(t, "42883", unknown.Code)
	require.Contains(t, unknown.Message, "pimg")
	require.Contains(t, unknown.Hint, "ping")

	for _, name := range []any{nil, "", "ping'", `ping"`, "ping(NULL, NULL); CREATE TABLE made(); --", strings.Repeat("p", 100)} {
		refusal := testgrid.PgError(t, call(name))
		require.Regexp(t, "name|function", refusal.Message, name)
	}
	require.Equal(t, []string{"t"}, cell.Rows(t, "SELECT to_regclass('made') IS NULL"))
	require.Equal(t, []string{"9|9"}, testgrid.Rows(t, conn, pingAll))
}

// socket is one end of a connection. Its local address alone does not tell it
// from others, since connections to different places can leave from one port.
type socket struct{ local, remote psnet.Addr }

func TestOnlyNeighboursAreConnected(t *testing.T) {
	g := square(t)
	for _, cell := range g.Cells {
		cell.Exec(t, "SELECT execute_sync('rescan'); SELECT execute_sync('ping')")
	}
	// The system's list can skip a socket while others come and go.
	testgrid.Eventually(t, func(context.Context) error {
		owner := map[socket]grid.Coord{}
		for _, cell := range g.Cells {
			open, err := psnet.ConnectionsPid("tcp", int32(cell.PID()))
			require.NoError(t, err)
			for _, s := range open {
				owner[socket{s.Laddr, s.Raddr}] = cell.At
			}
		}

		linked := map[[2]grid.Coord]bool{}
		for s, at := range owner {
			if peer, isCell := owner[socket{s.remote, s.local}]; isCell {
				require.True(t, adjacent(at, peer), "%v is connected to %v", at, peer)
				linked[[2]grid.Coord{at, peer}] = true
			}
		}

		loopback := func(port int) psnet.Addr { return psnet.Addr{IP: "127.0.0.1", Port: uint32(port)} }
		served := map[grid.Coord]bool{}
		for _, cell := range g.Cells {
			for _, row := range cell.Rows(t, "SELECT client_port FROM pg_stat_activity WHERE datname = current_database() AND client_port > 0") {
				port, err := strconv.Atoi(row)
				require.NoError(t, err)
				if client, isCell := owner[socket{loopback(port), loopback(g.Postgres.Port())}]; isCell {
					require.Equal(t, cell.At, client, "only a cell's own process stays connected to its database")
					served[client] = true
				}
			}
		}
		if len(linked) != 24 || len(served) != 9 {
			return fmt.Errorf("found %d ends of the twelve links, and %d of the nine processes in their databases", len(linked), len(served))
		}
		return nil
	})
}

func TestGarbageAndSilence(t *testing.T) {
	g := square(t)
	centre := g.Cell(2, 2)
	noise := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It cannot fail.
	for _, address := range []string{centre.LinkAddr, centre.SQLAddr, centre.HTTPAddr} {
		for range 20 {
			silent, err := net.Dial("tcp", address)
			require.NoError(t, err)
			defer silent.Close()
		}
		for _, garbage := range []string{
			"", "GET / HTTP/1.0\r\n\r\n", "\xff\xff\xff\xff\xff\xff\xff\xff", "\x00\x00\x00\x08\x04\xd2\x16\x2fnot TLS",
			"\x16\x03\x01\x40\x00\x01", string(noise),
		} {
			conn, err := net.Dial("tcp", address)
			require.NoError(t, err)
			// The cell may hang up at any point. It must do so in the end.
			_, _ = io.WriteString(conn, garbage)
			_ = conn.(*net.TCPConn).CloseWrite()
			_, _ = io.Copy(io.Discard, conn)
			require.NoError(t, conn.Close())
		}
	}
	require.Equal(t, []string{"9|9"}, centre.Rows(t, pingAll))
	require.Len(t, testgrid.Rows(t, testgrid.Connect(t, centre.GridURL()), "SELECT * FROM narugn.here()"), 9)
	require.NotContains(t, centre.Log(t), "panic")
}

func TestCentreKilledAndRestarted(t *testing.T) {
	g := square(t)
	t.Cleanup(func() { g.Heal(t) })
	corner, centre := g.Cell(1, 1), g.Cell(2, 2)
	corner.Exec(t, "SELECT execute_sync('logic', $1)", pathLogic)
	stranded := centre.Connect(t)
	require.Equal(t, []string{"9|9"}, testgrid.Rows(t, stranded, pingAll))

	centre.Kill(t)
	require.Contains(t, testgrid.PgError(t, corner.Try(t, pingAll)).Message, "(2,2)")
	require.Contains(t, testgrid.PgError(t, centre.Try(t, pingAll)).Hint, "narugn serve", "a call on the dead cell names the remedy")

	// Paths go around the hole.
	side := g.Cell(2, 1)
	side.WaitState(t, centre, "down")
	require.Equal(t, []string{"5|f"}, side.Rows(t, `
		SELECT cardinality(string_to_array(output, ' ')), output LIKE '%(2,2)%' FROM execute_on('2,3', 'path')`))

	// A restart does not make a cell forget the dead one.
	corner.Stop(t)
	corner.Start(t)
	corner.WaitRows(t, "SELECT c FROM cells WHERE state <> 'up'", "(2,2)")
	require.Contains(t, testgrid.PgError(t, corner.Try(t, pingAll)).Message, "(2,2)")

	centre.Start(t)
	g.WaitUp(t)
	require.Equal(t, []string{"9|9"}, testgrid.Rows(t, stranded, pingAll), "a session from before the restart still works")
}

func TestTags(t *testing.T) {
	g := square(t)
	tagged, far := g.Cell(3, 3), g.Cell(1, 1)
	const value = `eu'"é`
	tagged.Exec(t, "SELECT set_tag('region', $1)", value)
	far.WaitRows(t, "SELECT c, tags->>'region' FROM cells WHERE tags ? 'region'", "(3,3)|"+value)
	tagged.Exec(t, "SELECT set_tag('region', 'us')")
	require.Equal(t, []string{"(3,3)"}, tagged.Rows(t, "SELECT c FROM execute_on('region=us', 'ping')"))

	tagged.Restart(t)
	g.WaitUp(t)
	require.Equal(t, []string{"(3,3)"}, far.Rows(t, "SELECT c FROM execute_on('region=us', 'ping')"))
	tagged.Exec(t, "SELECT set_tag('region', NULL)")
	far.WaitRows(t, "SELECT count(*) FROM cells WHERE tags ? 'region'", "0")
}

func TestTotalsOfPgbenchAccounts(t *testing.T) {
	g := square(t)
	var separate strings.Builder
	for i, cell := range g.Cells {
		testgrid.Run(t, cell.Tool(t, "pgbench", "-i", "-q")).OK(t)
		testgrid.Run(t, cell.Tool(t, "pgbench", "-n", "-t", strconv.Itoa(10*(i+1)), fmt.Sprint("--random-seed=", i))).OK(t)
		separate.WriteString(cell.At.String() + "|" + cell.Psql(t, "SELECT sum(abalance) FROM pgbench_accounts").OK(t))
	}
	require.NotContains(t, separate.String(), "|0\n")

	g.Cell(1, 1).Psql(t, `SELECT * FROM execute_sync('logic', $logic$
		CREATE FUNCTION cell_total(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)
		RETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), sum(abalance)::text FROM pgbench_accounts $$;
	$logic$)`).OK(t)
	for _, caller := range []*testgrid.Cell{g.Cell(1, 1), g.Cell(2, 2)} {
		require.Equal(t, separate.String(), caller.Psql(t, "SELECT c, output FROM execute_sync('total') ORDER BY c").OK(t))
	}
}

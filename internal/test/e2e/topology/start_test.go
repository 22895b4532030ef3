package topology_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// requireRefusedStart requires that a process ends at once, and says all of some things.
func requireRefusedStart(t *testing.T, p *testgrid.Process, says ...string) {
	t.Helper()
	p.Start(t)
	require.Equal(t, 1, p.Wait(t), p.Log(t))
	for _, text := range says {
		require.Contains(t, p.Log(t), text)
	}
}

func TestPortInUse(t *testing.T) {
	t.Parallel()
	db, secret := testgrid.NewDatabase(t), testgrid.SecretFile(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for _, flag := range []string{"--listen", "--sql-listen", "--http-listen"} {
		p := testgrid.NewProcess(t, secret, db)
		p.Flags = []string{flag, taken.Addr().String()}
		requireRefusedStart(t, p, taken.Addr().String(), "in use", flag)
	}
	require.Equal(t, []string{"t"}, db.Rows(t, "SELECT to_regnamespace('narugn') IS NULL"))
}

func TestDatabaseNotUTF8(t *testing.T) {
	t.Parallel()
	db := testgrid.Postgres(t).CreateDatabase(t, testgrid.NewDatabase(t).Name+"_latin", `TEMPLATE template0 ENCODING LATIN1 LOCALE "C"`)
	requireRefusedStart(t, testgrid.NewProcess(t, testgrid.SecretFile(t), db), "LATIN1", "needs UTF8")
	require.Equal(t, []string{"t"}, db.Rows(t, "SELECT to_regnamespace('narugn') IS NULL"))
}

func TestSecondProcessOnOneDatabase(t *testing.T) {
	t.Parallel()
	secret := testgrid.SecretFile(t)
	first := loneCell(t, secret, "(1,1)", "((0,0),(0,2),(2,2),(2,0))")
	requireRefusedStart(t, testgrid.NewProcess(t, secret, first.Database), "already serves", "Stop the other one")
	requireAnswering(t, "(1,1)", first)
}

func TestNeighbourWithWrongSecret(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	honest, stranger := g.Cell(1, 1), g.Cell(2, 1)
	stranger.SecretFile = testgrid.SecretFile(t)
	stranger.Restart(t)
	honest.WaitRows(t, "SELECT c, state FROM cells WHERE problem LIKE '%different secrets%'", "(2,1)|down")
	require.Contains(t, testgrid.PgError(t, honest.Try(t, answering)).Message, "(2,1)")
	require.Eventually(t, func() bool { return strings.Contains(honest.Log(t), "different secrets") }, testgrid.Patience, 100*time.Millisecond)

	stranger.SecretFile = g.SecretFile
	stranger.Restart(t)
	g.WaitUp(t)
}

package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestARestoredCellPublishesWhereItIsNow(t *testing.T) {
	t.Parallel()
	g := testgrid.New(t, 2, 1)
	stayer, original := g.Cell(1, 1), g.Cell(2, 1)
	backup := testgrid.Run(t, original.Tool(t, "pg_dump")).OK(t)
	for i := range 3 { // The grid moves on, so the backup's record is out of date.
		original.Exec(t, "SELECT set_tag('turn', $1)", fmt.Sprint(i))
	}

	db := testgrid.NewServer(t, nil).CreateDatabase(t, "Restored é", "")
	db.Exec(t, "CREATE ROLE narugn_admin; CREATE ROLE narugn_user")
	db.Psql(t, backup).OK(t)
	restored := testgrid.NewProcess(t, g.SecretFile, db)
	original.Stop(t)
	restored.Start(t)
	const where = "SELECT state, dbname, address, sql_address, connstr FROM narugn.cells ORDER BY c"
	row := func(name string, p *testgrid.Process, connstr string) string {
		return strings.Join([]string{"up", name, p.LinkAddr, p.SQLAddr, connstr}, "|")
	}
	onPort := func(s *testgrid.Server) string { return fmt.Sprint("host=127.0.0.1 port=", s.Port()) }
	stayed := row(stayer.Name, stayer.Process, onPort(g.Postgres))
	stayer.WaitRows(t, where, stayed, row(db.Name, restored, onPort(db.Server)))
	db.WaitRows(t, answering, "(1,1)(2,1)")

	// A change to the server as a whole leaves each cell its own connstr.
	const polygon = "((0,0),(0,9),(9,9),(9,0))"
	stayer.Exec(t, "SELECT set_polygon('"+polygon+"')")
	require.Equal(t, []string{stayed, row(db.Name, restored, onPort(db.Server))}, db.Rows(t, where))

	db.Narugn(t, "configure", "--at", "2,1", "--server", "main", "--polygon", polygon, "--connstr", "host=new.example").OK(t)
	require.Equal(t, []string{stayed, row(db.Name, restored, "host=new.example")}, stayer.Rows(t, where))

	// The database that the cell has left goes, and the cell stays. That holds too when
	// the map cannot tell the two apart, and when the cell is down.
	uninstall := func(old *testgrid.Database) {
		result := old.Narugn(t, "uninstall")
		result.OK(t)
		require.Contains(t, result.Stderr, "Cell (2,1) lives on in another database")
		require.Equal(t, []string{"2"}, stayer.Rows(t, "SELECT count(*) FROM cells"))
	}
	restored.Stop(t)
	uninstall(original.Database)
	restored.Start(t)
	stayer.WaitRows(t, answering, "(1,1)(2,1)")
	twin := g.Postgres.CreateDatabase(t, db.Name, "")
	twin.Psql(t, testgrid.Run(t, db.Tool(t, "pg_dump")).OK(t)).OK(t)
	uninstall(twin)
}

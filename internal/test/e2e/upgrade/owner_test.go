package upgrade

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

const (
	createAnalyst = `CREATE ROLE analyst LOGIN PASSWORD 'analyst' IN ROLE narugn_user`
	usersCall     = `SELECT output FROM narugn.execute_sync('edition')`
)

// ownedCell is a grid of one cell, whose owner is no superuser, and on which a narugn_user has made a call.
func ownedCell(t *testing.T, binary string) *testgrid.Cell {
	db := testgrid.NewManagedServer(t).CreateOwned(t, "shop")
	cell := &testgrid.Cell{Database: db, Process: testgrid.NewProcess(t, testgrid.SecretFile(t), db)}
	cell.Binary = binary
	cell.Start(t)
	db.WaitRows(t, `SELECT count(*) FROM narugn.cells`, "0")
	db.Narugn(t, "configure", "--at", "1,1").OK(t)
	workload.Install(t, db)
	db.Exec(t, `INSERT INTO narugn_logic.ledger VALUES (7); `+createAnalyst)
	require.Equal(t, []string{"first"}, db.As(t, "analyst", "analyst").Rows(t, usersCall))
	return cell
}

var superusersRemedy = regexp.MustCompile(`As a superuser, run: (.*;)`)

// followHint runs, as a superuser, the statements that an error gives.
func followHint(t *testing.T, db *testgrid.Database, text string) {
	t.Helper()
	remedy := superusersRemedy.FindStringSubmatch(text)
	require.NotNil(t, remedy, text)
	db.Server.Database(db.Name).Exec(t, remedy[1])
}

// restoreAsOwner follows the manual on a new server, where the owner or else a superuser creates Narugn's roles.
func restoreAsOwner(t *testing.T, server *testgrid.Server, path string, ownersRoles bool) {
	db := server.CreateOwned(t, "restored")
	creator := server.Database(db.Name)
	if ownersRoles {
		creator = db
	}
	creator.Exec(t, `CREATE ROLE narugn_user; CREATE ROLE narugn_admin`)
	restored := testgrid.Run(t, db.Tool(t, "psql", "--no-psqlrc", "--quiet", "--file", path))
	require.Regexp(t, `^[^\n]* must be owner of extension dblink\n$`, restored.Stderr)

	process := testgrid.NewProcess(t, testgrid.SecretFile(t), db)
	process.Start(t)
	// From PostgreSQL 16 on, an owner has no say over roles that another has created.
	if !ownersRoles && db.Rows(t, `SELECT current_setting('server_version_num')::int >= 160000`)[0] == "t" {
		require.Equal(t, 1, process.Wait(t))
		followHint(t, db, process.Log(t))
		process.Start(t)
	}
	db.WaitRows(t, `SELECT data FROM narugn.query_json('TABLE ledger')`, `{"id": 7}`)
	db.Exec(t, createAnalyst)
	require.Equal(t, []string{"first"}, db.As(t, "analyst", "analyst").Rows(t, usersCall))
	db.Exec(t, `SELECT narugn.execute_sync('logic', $1::text)`, workload.Logic("second"))
}

func TestAnOwnerWhoIsNoSuperuserRestores(t *testing.T) {
	t.Parallel()
	path := dump(t, ownedCell(t, testgrid.Binary(t)).Database)
	for _, ownersRoles := range []bool{true, false} {
		restoreAsOwner(t, testgrid.NewManagedServer(t), path, ownersRoles)
	}
}

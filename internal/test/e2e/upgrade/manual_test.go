package upgrade

import (
	"testing"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestTheManual(t *testing.T) {
	t.Parallel()
	first, second, secret := testgrid.NewDatabase(t), testgrid.NewDatabase(t), testgrid.SecretFile(t)
	address := serve(t, secret, first).LinkAddr
	serve(t, secret, second)
	testgrid.Doc{Path: "docs/production.md", On: testgrid.NewDatabase(t), Env: []string{
		"FIRST=" + first.URL, "SECOND=" + second.URL, "FIRST_ADDRESS=" + address,
		"NEW=" + testgrid.NewServer(t, nil).CreateDatabase(t, "new", "").URL,
	}}.Run(t)
}

// serve starts a process, and returns once the database's SQL functions reach it.
func serve(t *testing.T, secretFile string, db *testgrid.Database) *testgrid.Process {
	t.Helper()
	process := testgrid.NewProcess(t, secretFile, db)
	process.Start(t)
	db.WaitRows(t, `SELECT count(*) >= 0 FROM narugn.cells`, "t")
	return process
}

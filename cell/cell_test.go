package cell_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func start(t *testing.T, secretFile string, urls ...string) *cell.Process {
	const anyPort = "127.0.0.1:0"
	p, err := cell.Start(t.Context(), cell.Config{
		Databases: urls, SecretFile: secretFile, Listen: anyPort, SQLListen: anyPort, HTTPListen: anyPort,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func TestEmbeddedCellsFormAGrid(t *testing.T) {
	secret := testgrid.SecretFile(t)
	a, b, c := testgrid.NewDatabase(t), testgrid.NewDatabase(t), testgrid.NewDatabase(t)
	start(t, secret, a.URL, b.URL)
	other := start(t, secret, c.URL)
	a.Exec(t, `SELECT narugn.configure_cell('west', 'West', '((0,0),(0,2),(2,2),(2,0))', '', '', '(1,1)')`)
	b.Exec(t, `SELECT narugn.configure_cell('(1,1)', '', '(2,1)')`)
	c.Exec(t, `SELECT narugn.configure_cell('east', 'East', '((2.5,0),(2.5,2),(4,2),(4,0))', '', '', '(3,1)')`)
	a.Exec(t, `SELECT narugn.api_connect($1)`, other.Addrs().Link)

	require.Equal(t, []string{"(1,1)|1|OK", "(2,1)|1|OK", "(3,1)|1|OK"}, c.Rows(t, `SELECT c, z, output FROM narugn.execute_sync('ping') ORDER BY c`))
	require.Equal(t, []string{"(1,1)|up", "(2,1)|up", "(3,1)|up"}, b.Rows(t, `SELECT c, state FROM narugn.cells ORDER BY c`))
	require.Equal(t, []string{"3"}, a.Rows(t, `SELECT count(*) FROM narugn.exec('CREATE TABLE t (n int, s varchar(9)); GRANT SELECT ON t TO narugn_user')`))
	require.Equal(t, []string{"6"}, a.Rows(t, `SELECT sum(rows) FROM narugn.exec('INSERT INTO t VALUES ((here()).x, $1), (0, NULL)', params => '{a}')`))
	require.Equal(t, []string{"6|aaa"}, c.Rows(t, `SELECT sum(n), string_agg(s, '') FROM narugn.query('TABLE t') AS t(c narugn.cds, n bigint, s text)`))
	require.Equal(t, []string{`(3,1)|{"n": 3, "s": "a"}`}, a.Rows(t, `SELECT * FROM narugn.query_json('SELECT * FROM t WHERE n > 0;', 'server=east')`))
	a.Exec(t, `SELECT narugn.exec('CREATE INDEX CONCURRENTLY ON t (n)', atomic => false)`)
	a.WaitRows(t, `SELECT indisvalid FROM pg_index WHERE indrelid = 't'::regclass`, "t")
}

func TestSeveralDatabasesNeedOneMoreConnection(t *testing.T) {
	config := cell.Config{Databases: []string{"dbname=a"}, SecretFile: "secret", MaxConnections: cell.MinConnections}
	require.NoError(t, config.Check())
	config.Databases = append(config.Databases, "dbname=b")
	require.ErrorContains(t, config.Check(), "--max-connections 5 or more")
}

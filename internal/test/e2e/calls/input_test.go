package calls_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestBadInputNamesItsCauseAndChangesNothing(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE still (n int); CREATE SEQUENCE still_ids; CREATE TABLE drifted (n int);
		CREATE PROCEDURE commits() LANGUAGE plpgsql AS $$ BEGIN INSERT INTO still VALUES (1); COMMIT; END $$')`,
		`SELECT exec('ALTER TABLE drifted ADD extra text', '2,3'), exec('CREATE TABLE rare (n int)', '!=3,1')`)
	for _, bad := range []struct{ call, code, says string }{
		{`query_json('SELEC 1')`, "42601", `"SELEC"`},
		{`query('SELECT FROM FROM') AS t(c cds)`, "42601", `cell (`},
		{`query_json('SELECT ''open')`, "42601", "syntax error"},
		{`query_json('SELECT 1) AS x; --')`, "42601", "syntax error"},
		{`exec('INSERT INTO still VALUES (1); INSRT 2')`, "42601", "statement 2 of 2"},
		{`query_json(' -- nothing')`, "42601", "empty"},
		{`exec(NULL)`, "42601", "empty"},

		{`query('SELECT 1 AS n') AS t(n int)`, "42804", "AS t(c narugn.cds"},
		{`query('SELECT 1 AS n') AS t(n int, m int)`, "42804", "The cell comes first"},
		{`query('SELECT 1, 2') AS t(c cds, n int)`, "42804", "column list"},
		{`query('SELECT 1 WHERE false') AS t(c cds, n int, m int)`, "42804", "column list"},
		{`query('SELECT ''x''') AS t(c cds, n int)`, "22P02", `"x"`},
		{`query('SELECT 1.5') AS t(c cds, n int)`, "22P02", `"1.5"`},

		{`query('TABLE drifted') AS t(c cds, n int)`, "42804", "(2,3)"},
		{`query('TABLE drifted') AS t(c cds, n int, extra text)`, "42804", " return"},
		{`query('TABLE drifted', '2,3') AS t(c cds, n int)`, "42804", "cell (2,3)"},
		{`query_json('TABLE rare')`, "42P01", "cell (3,1)"},
		{`exec('INSERT INTO still VALUES (1); TABLE rare')`, "42P01", "cell (3,1)"},

		{`query_json('INSERT INTO still VALUES (1) RETURNING n')`, "25006", "Use exec"},
		{`query('WITH w AS (INSERT INTO still VALUES (1)) SELECT') AS t(c cds)`, "25006", "Use exec"},
		{`query_json('WITH w AS (INSERT INTO still VALUES (1)) SELECT')`, "25006", "Use exec"},
		{`query_json('SELECT nextval(''still_ids'')')`, "25006", "Use exec"},
		{`query('CALL commits()') AS t(c cds)`, "25006", "Use exec"},
		{`query_json('SELECT 1; SELECT 2')`, "42601", "one statement"},
		{`query_json('COMMIT')`, "2D000", "transaction control"},

		{`exec('BEGIN; INSERT INTO still VALUES (1); COMMIT')`, "2D000", "BEGIN"},
		{`exec('INSERT INTO still VALUES (1); /* x */ end', atomic => false)`, "2D000", "END"},
		{`exec('INSERT INTO still VALUES (1); PREPARE TRANSACTION ''x''')`, "2D000", "transaction control"},
		{`exec('CALL commits()')`, "2D000", "atomic => false"},
		{`exec('COPY still FROM STDIN')`, "0A000", "COPY"},
		{`exec('COPY (INSERT INTO still VALUES (1) RETURNING n) TO stdout', atomic => false)`, "0A000", "COPY"},
		{`exec('INSERT INTO still VALUES ($1)')`, "42P02", "takes 1, and got 0"},
		{`query_json('SELECT $1', params => '{1,2}')`, "42P02", "takes 1, and got 2"},
		{`exec('INSERT INTO still VALUES ($1)', params => '{{1},{2}}')`, "22023", "one dimension"},
		{`exec('SELECT $1; SELECT $1', params => '{1}')`, "42601", "one statement"},
		{`exec('INSERT INTO still VALUES (1)', parallel => 2)`, "22023", "atomic => false"},
		{`exec('INSERT INTO still VALUES (1)', atomic => false, parallel => 0)`, "22023", "1 or more"},

		{`exec('INSERT INTO still VALUES (1)', '')`, "22023", "empty"},
		{`exec('INSERT INTO still VALUES (1)', 'europe')`, "22023", `"europe"`},
		{`exec('INSERT INTO still VALUES (1)', '1,1..')`, "22023", `"1,1.."`},
		{`exec('INSERT INTO still VALUES (1)', '1,1;9,9')`, "42704", "(9,9)"},
		{`exec('INSERT INTO still VALUES (1)', 'region=mars')`, "42704", "matches no cell"},
		{`execute_on('1,1 2,2', 'ping')`, "42704", "matches no cell"},

		{`execute_sync('pnig')`, "42883", `"ping"`},
		{`execute_sync('cell_echo')`, "42883", `"echo"`},
		{`execute_sync('echo"(NULL, NULL); --')`, "42883", "no cell function"},
		{`execute_sync(NULL)`, "42883", "name"},

		{`execute_sync('echo', repeat('x', 64 * 1024 * 1024))`, "54000", "64 MiB"},
		{`query('SELECT repeat(''x'', 65 * 1024 * 1024)', '2,1') AS t(c cds, s text)`, "54000", "64 MiB"},
		{`query_json('SELECT 1', params => array_fill('1'::text, '{65536}'))`, "54000", "65535"},
		{`execute_on(repeat('1,1;', 70000), 'ping')`, "54000", "target"},
	} {
		_, err := a.Begin(`SELECT * FROM ` + bad.call).Wait()
		if assert.Error(t, err, bad.call) {
			assert.Equal(t, bad.code, testgrid.PgError(t, err).Code, "%s\n%s", bad.call, testgrid.Explain(err))
			assert.Contains(t, testgrid.Explain(err), bad.says, bad.call)
		}
	}
	assert.Equal(t, nineTimes("0|f"), onEveryCell(t, `SELECT (SELECT count(*) FROM still), is_called FROM still_ids`))
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM query_json('SELECT 1')`))
}

func TestAQueryThatTurnsWritableCommitsNothing(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE unwritten (n int)')`)
	// PostgreSQL 15 allows the reset, and later versions refuse it.
	_, _ = a.Begin(`SELECT * FROM query('DO $$ BEGIN RESET transaction_read_only; INSERT INTO unwritten VALUES (1); END $$') AS t(c cds)`).Wait()
	assert.Equal(t, nineTimes("0"), onEveryCell(t, `SELECT count(*) FROM unwritten`))
}

func TestTheCallersStateCanRefuseACall(t *testing.T) {
	assert.Contains(t, caller(t, `SET narugn.partial = maybe`).Fails("22023", `SELECT execute_sync('ping')`).Message, "maybe")
	caller(t, `BEGIN READ ONLY`).Fails("25006", `SELECT exec('SELECT 1')`)
}

package calls_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheSessionsTargetIsThatOfEveryCallThatGivesNone(t *testing.T) {
	a := caller(t, `SELECT exec('CREATE TABLE targeted (n int)')`, `SET narugn.target = 'db=narugn_cell_2_3'`)
	for _, call := range []string{
		`query('SELECT') AS t(c cds)`, `query('SELECT', NULL) AS t(c cds)`, `query_json('SELECT')`, `cell_stats()`,
		`exec('INSERT INTO targeted VALUES (1)')`, `exec('INSERT INTO targeted VALUES (1)', atomic => false)`,
		`execute_sync('run', 'INSERT INTO targeted VALUES (1)')`, `execute_sync_abs('ping')`, `execute_on(NULL, 'ping')`, `execute_sync('version')`,
	} {
		assert.Equal(t, "(2,3)", a.Row(`SELECT DISTINCT c FROM `+call), call)
		assert.Equal(t, "(2,3)", a.Row(`SELECT c FROM last_call()`), call)
	}
	assert.Equal(t, "0 0 0 0 0 3 0 0 0", onEveryCell(t, `SELECT count(*) FROM targeted`))
	assert.Equal(t, "(1,2)", a.Row(`SELECT c FROM query_json('SELECT', '1,2')`), "a call's own target wins")
	assert.Equal(t, "9", a.Row(`SELECT count(*) FROM cells`))

	for target, code := range map[string]string{"db=narugn_cell_9_9": "42704", "regoin!=eu": "42704", "db=": "22023", " ": "22023"} {
		a.Exec(`SELECT set_config('narugn.target', $1, false)`, target)
		a.Fails(code, `SELECT exec('INSERT INTO targeted VALUES (1)')`)
	}
	a.Exec(`RESET narugn.target`)
	assert.Equal(t, "9|3", a.Row(`SELECT count(*), sum(n) FROM query('SELECT count(*) FROM targeted') AS t(c cds, n bigint)`))
}

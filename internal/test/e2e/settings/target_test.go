package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestJobsTakeTheSessionsTargetAndLoadsDoNot(t *testing.T) {
	g := testgrid.New(t, 2, 1, testgrid.Packed())
	a := g.Cell(1, 1).Caller(t, `SET narugn.target = '2,1'`)
	const script = `CREATE FUNCTION task_nothing(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS $$ SELECT '' WHERE false $$;`
	assert.Equal(t, "2", a.Row(`SELECT count(*) FROM execute_sync('logic', $1)`, script))
	a.Exec(`SELECT logic_deploy($1)`, script+`CREATE VIEW second AS SELECT;`)
	assert.Equal(t, []string{"2", "2"}, a.Rows(`SELECT logic_version FROM cells`))
	a.Exec(`SELECT set_tag('region', 'eu')`)
	assert.Equal(t, []string{"(1,1)"}, g.Cell(2, 1).Rows(t, `SELECT c FROM cells WHERE tags ? 'region'`))

	for _, submit := range []string{`job_submit('nothing', 1, 20)`, `job_map('nothing', '{a,b,c}')`, `job_each('nothing')`} {
		id := a.Row(`SELECT ` + submit)
		a.Exec(`SELECT job_wait($1)`, id)
		assert.Equal(t, "2,1", a.Row(`SELECT target FROM job_status($1)`, id), submit)
		assert.Equal(t, "(2,1)", a.Row(`SELECT DISTINCT c FROM job_segments($1)`, id), submit)
	}
	assert.Equal(t, "3", g.Cell(2, 1).Caller(t, `SET narugn.target = '2,1'`).Row(`SELECT count(*) FROM jobs`), "the list of jobs has no target")
	a.Exec(`SET narugn.target = 'db=nowhere'`)
	a.Fails("42704", `SELECT job_submit('nothing', 1, 1)`)
}

package settings_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// Narugn's own functions run in the caller's session, so no setting may upset them either.
func TestNarugnsOwnFunctionsWorkUnderAnySettings(t *testing.T) {
	g := testgrid.New(t, 2, 1, testgrid.Packed())
	home := g.Cell(1, 1)
	script := `CREATE TABLE visits (id int PRIMARY KEY, at timestamptz DEFAULT '2024-03-02 05:00+09', fee float8 DEFAULT 0.1, note text);
		SELECT state_table('visits'); CREATE VIEW recent AS SELECT * FROM visits WHERE at > now() - interval '1 day';
		CREATE FUNCTION task_nothing(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE sql AS $$ SELECT '' WHERE false $$;` +
		testgrid.CellFunction("hello", `output := 'hello'; RETURN NEXT`)
	home.Exec(t, `SELECT logic_deploy($1)`, script)
	home.Exec(t, `SELECT exec('INSERT INTO visits VALUES (1)')`)
	plain, random := home.Connect(t), rand.New(rand.NewPCG(*seed, 1))
	for range 2 * *rounds {
		settings := draw(random, callersChoices)
		a := open(t, home.URL, settings)
		for _, sql := range []string{
			`SELECT string_agg(concat_ws(' ', change, kind, name), ', ') FROM logic_plan($1)`,
			`SELECT count(*) FROM logic_deploy($1 || '--' || random()), query_json('TABLE visits')`,
			`SELECT string_agg(type, ',') FROM query_columns('TABLE visits') WHERE $1::text <> ''`,
			`SELECT sum(id) FROM query('SELECT id, note FROM visits') AS t(c text, id numeric, note varchar(3)) WHERE $1::text <> ''`,
			`SELECT count(*) FROM cells, cell_stats(), last_call() WHERE $1::text <> '' AND cardinality(neighbours) = 1`,
			`SELECT count(*) > 0 FROM logic_history WHERE $1::text <> ''`,
		} {
			want := ask(t, plain, sql, script)
			require.False(t, failed(want), "%s: %s", sql, want)
			assert.Equal(t, want, ask(t, a, sql, script), sql)
		}
		id := ask(t, a, `SELECT job_each('nothing')`)
		assert.Empty(t, ask(t, a, `SELECT job_wait($1)`, id))
		assert.Equal(t, "nothing", ask(t, open(t, g.Cell(2, 1).URL, settings), `SELECT task FROM jobs WHERE id = $1`, id))
		require.False(t, t.Failed(), "with -seed %d, the caller had %v", *seed, settings)
	}
}

package settings_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestACellThatLacksTheCallersLocaleOrSearchConfiguration(t *testing.T) {
	g := prepare(t, testgrid.New(t, 2, 1, testgrid.OwnServer(2, 1)))
	home, cell := g.Cell(1, 1), g.Cell(2, 1)
	home.Exec(t, `CREATE TEXT SEARCH CONFIGURATION homely (COPY = german)`)
	// Only the caller's server gets a locale of this name.
	dir := testgrid.Dir(t)
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.Symlink("/usr/lib/locale/de_DE.utf8", filepath.Join(dir, "xx_XX.utf8")))
	t.Setenv("LOCPATH", dir)
	require.NoError(t, home.Server.Restart(t.Context(), pgserver.Fast))
	g.WaitUp(t)

	for _, c := range []struct{ setting, expression string }{
		{`lc_monetary = 'xx_XX.utf8'`, `12.5::numeric::money::text`},
		{`lc_numeric = 'xx_XX.utf8'`, `to_char(1.5, '9D9')`},
		{`lc_time = 'xx_XX.utf8'`, `to_char(now(), 'TMDay')`},
		{`default_text_search_config = 'public.homely'`, `to_tsvector('Häuser')::text`},
	} {
		for way, compute := range everyWay {
			assert.Equal(t, "3", compute(t, home, cell, "SET "+c.setting, `(1 + 2)::text`), "%s by %s", c.setting, way)
			if way != "job" && way != "function" { // whose statement is in a payload
				assert.Equal(t, "SQLSTATE 22023", compute(t, home, cell, "SET "+c.setting, c.expression), "%s by %s", c.setting, way)
			}
		}
		cell.Exec(t, `CREATE FUNCTION hidden() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN `+c.expression+`; END $$`)
		for way, compute := range everyWay {
			assert.Equal(t, "SQLSTATE 22023", compute(t, home, cell, "SET "+c.setting, `hidden()`), "%s in a function, by %s", c.setting, way)
		}
		err := home.Caller(t, "SET "+c.setting).Fails("22023", `SELECT query_json('SELECT hidden()', '2,1')`)
		assert.Contains(t, err.Message, cell.Name+": it cannot take the caller's")
		assert.Contains(t, err.Hint, "a value that every cell has")
		cell.Exec(t, `DROP FUNCTION hidden`)
	}

	cell.Exec(t, `CREATE TEXT SEARCH CONFIGURATION homely (COPY = german)`)
	assert.Equal(t, "'haus':1", everyWay["query"](t, home, cell, `SET default_text_search_config = 'public.homely'`, `to_tsvector('Häuser')::text`),
		"the hint's remedy works")
}

func TestADatabasesOwnSearchConfigurationCanBeDropped(t *testing.T) {
	g := testgrid.New(t, 1, 1)
	home := g.Cell(1, 1)
	home.Exec(t, `CREATE TEXT SEARCH CONFIGURATION passing (COPY = german); ALTER DATABASE `+home.Name+` SET default_text_search_config = 'public.passing'`)
	home.Restart(t)
	g.WaitUp(t)
	home.Exec(t, `ALTER DATABASE `+home.Name+` RESET default_text_search_config; DROP TEXT SEARCH CONFIGURATION passing`)
	assert.Equal(t, "1", everyWay["query"](t, home, home, `SET TimeZone = UTC`, `'1'`))
}

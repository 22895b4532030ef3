package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestTheCallersTimeoutsOutrankTheCells(t *testing.T) {
	g := prepare(t, testgrid.New(t, 2, 1, testgrid.Packed()))
	home, cell := g.Cell(1, 1), g.Cell(2, 1)
	home.Exec(t, `SELECT exec($1, '2,1')`, `ALTER DATABASE `+cell.Name+` SET statement_timeout = '77s'; ALTER DATABASE `+cell.Name+` SET lock_timeout = '66s'`)
	const read = `current_setting('statement_timeout') || ' ' || current_setting('lock_timeout')`
	for _, c := range []struct{ settings, want, onPort string }{
		{`SET TimeZone = UTC`, "77s 10s", "77s 10s"},
		{`SET statement_timeout = 0; SET lock_timeout = 0`, "0 0", "0 0"},
		{`SET statement_timeout = '2min'; SET lock_timeout = '1500ms'`, "2min 1500ms", "0 1500ms"}, // the port keeps the time itself
		{`SET lock_timeout = 0`, "77s 0", "77s 0"},
		{`SET lock_timeout = 0; RESET lock_timeout`, "77s 10s", "77s 10s"},
	} {
		for way, compute := range everyWay {
			want := c.want
			switch way {
			case "grid port":
				want = c.onPort
			case "job": // it outlives the statement that submits it
				want = "77s 10s"
			}
			assert.Equal(t, want, compute(t, home, cell, c.settings, read), "%s after %s", way, c.settings)
		}
	}

	a := home.Caller(t)
	const call = `SELECT v FROM query($$SELECT ` + read + `$$, '2,1') AS t(c cds, v text)`
	for range 3 {
		a.Exec(`BEGIN; SET LOCAL statement_timeout = 0`)
		assert.Equal(t, "0 10s", a.Row(call))
		a.Exec(`COMMIT`)
		assert.Equal(t, "77s 10s", a.Row(call))
	}
	home.Exec(t, `ALTER ROLE postgres IN DATABASE `+home.Name+` SET statement_timeout = 0`)
	for _, way := range []string{"query", "exec", "function"} {
		assert.Equal(t, "0 10s", everyWay[way](t, home, cell, `SET TimeZone = UTC`, read), "%s, by a role that has chosen 0", way)
	}
}

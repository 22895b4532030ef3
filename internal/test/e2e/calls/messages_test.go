package calls_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestANoticeThatCellsRepeatComesOnceWithTheCount(t *testing.T) {
	const block = `DO $$ BEGIN RAISE NOTICE 'all' USING HINT = 'a hint'; RAISE NOTICE 'all' USING HINT = 'a hint';
		IF (here()).x = 1 THEN RAISE WARNING 'some'; END IF; IF here() = '(3,3)'::cds THEN RAISE NOTICE 'one'; END IF; END $$`
	for _, call := range []string{`execute_sync('run', $1)`, `query($1) AS t(c cds)`, `exec($1)`, `exec($1, atomic => false, parallel => 2)`} {
		a := caller(t)
		a.Exec(`SELECT * FROM `+call, block)
		var got []string
		for _, n := range a.Notices {
			got = append(got, n.Severity+"|"+n.Message+"|"+n.Detail+"|"+n.Hint)
		}
		assert.ElementsMatch(t, []string{
			"NOTICE|9 cells: all||a hint", "NOTICE|9 cells: all||a hint", "NOTICE|cell (3,3) narugn_cell_3_3: one||",
			"WARNING|3 cells: some|It comes from cells (1,1) narugn_cell_1_1, (1,2) narugn_cell_1_2, (1,3) narugn_cell_1_3.|",
		}, got, call)
	}
}

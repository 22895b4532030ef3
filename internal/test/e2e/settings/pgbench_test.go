package settings_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestNineUnlikeCellsGiveWhatNinePsqlCommandsGive(t *testing.T) {
	g := testgrid.New(t, 3, 3, testgrid.Packed())
	pick := func(name string, i int) string { return callersChoices[name][i%len(callersChoices[name])] }
	for i, cell := range g.Cells {
		testgrid.Run(t, cell.Tool(t, "pgbench", "-i", "-q", "-I", "dtGp")).OK(t)
		testgrid.Run(t, cell.Tool(t, "pgbench", "-n", "-t", fmt.Sprint(5*(i+1)), fmt.Sprint("--random-seed=", i))).OK(t)
		for _, name := range []string{"timezone", "datestyle", "intervalstyle", "lc_monetary", "lc_numeric", "lc_time"} {
			cell.Exec(t, fmt.Sprintf("ALTER DATABASE %s SET %s = '%s'", cell.Name, name, pick(name, i)))
		}
	}
	const (
		report = `SELECT (SELECT sum(abalance) FROM pgbench_accounts)::money AS balance, count(*) AS n, max(mtime)::timestamptz AS latest,
			max(mtime) - min(mtime) AS span, avg(delta::float8) AS mean, to_char(sum(delta), 'L999G999D99') AS moved,
			to_char(max(mtime), 'TMDay TMMonth') AS day, min(mtime)::date - '01/02/03'::date AS age FROM pgbench_history`
		columns = `c cds, balance money, n bigint, latest timestamptz, span interval, mean float8, moved text, day text, age int`
		asText  = `SELECT r::text FROM (` + report + `) AS r`
	)
	g.Cell(1, 1).Exec(t, `SELECT execute_sync('logic', $1)`, testgrid.CellFunction("report", `output := (`+asText+`); RETURN NEXT`))

	// Each caller has the settings of its own database.
	for _, i := range []int{0, 2, 5} {
		var settings, rows, texts strings.Builder
		for _, name := range []string{"timezone", "datestyle", "intervalstyle", "lc_monetary", "lc_numeric", "lc_time"} {
			fmt.Fprintf(&settings, "SET %s = '%s';", name, pick(name, i))
		}
		for _, cell := range g.Cells {
			row, text, _ := strings.Cut(cell.Psql(t, settings.String()+report+";"+asText).OK(t), "\n")
			fmt.Fprintf(&rows, "%v|%s\n", cell.At, row)
			fmt.Fprintf(&texts, "%v|%s", cell.At, text)
		}
		require.Equal(t, rows.String(), g.Cells[i].Psql(t, `SELECT * FROM query($$`+report+`$$) AS t(`+columns+`) ORDER BY c`).OK(t))
		require.Equal(t, texts.String(), g.Cells[i].Psql(t, `SELECT c, output FROM execute_sync('report') ORDER BY c`).OK(t))
	}
}

package transactions_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestADryRunChangesNothing(t *testing.T) {
	s := newScene(t, grids["stock"](t))
	s.a.Exec(t, s.exec("CREATE SEQUENCE @_ids; CREATE TABLE @_child (id int REFERENCES @ INITIALLY DEFERRED)"))
	dryRun := func(sql string) testgrid.Result {
		return s.a.Narugn(t, "exec", "--dry-run", "--format", "csv", "--on", "2,1", s.sql(sql))
	}
	result := dryRun("DELETE FROM @;\nSELECT setval('@_ids', 100)")
	assert.Equal(t, "c,rows\n\"(2,1)\",2\n", result.OK(t))
	assert.Contains(t, result.Stderr, "leaves out the statement on line 2")
	assert.Equal(t, "c,data\n\"(2,1)\",\"{\"\"id\"\": 1}\"\n", dryRun("DELETE FROM @ WHERE id = 1 RETURNING id").OK(t))
	assert.Contains(t, dryRun("INSERT INTO @_child VALUES (7)").Stderr, "violates foreign key")
	planner := s.a.Caller(t)
	planner.Exec(`SELECT logic_plan($1)`, s.sql("SELECT setval('public.@_ids', 100)"))
	assert.Contains(t, planner.Notices[0].Message, "the plan leaves out this statement")
	assert.Equal(t, "2|1 2|1 2|1", s.each("SELECT count(*), nextval('@_ids') FROM @"))

	failed := s.a.Narugn(t, "exec", s.sql("INSERT INTO @_child VALUES (7) RETURNING id"))
	assert.Equal(t, 1, failed.Status)
	assert.Empty(t, failed.Stdout, "rows that did not commit are not printed")
}

func TestAnAdminSeesAndSettlesWhatIsUnfinished(t *testing.T) {
	s := newBreakable(t, "stock")
	done := make(chan testgrid.Result)
	decide := s.holdDecision(func() { go func() { done <- s.a.Narugn(t, "exec", s.sql("TRUNCATE @")) }() })
	s.z.Kill(t)
	decide()
	result := <-done
	require.Equal(t, 3, result.Status, result.Stderr)
	id := changeID.FindString(result.Stderr)

	s.b.WaitRows(t, `SELECT problem ~ 'committed changes that it has yet to finish: 1' FROM cells WHERE state = 'down'`, "t")
	assert.Contains(t, metrics(t, s.a), `narugn_changes_unfinished{cell="1,1",waits_for="other_cells"} 1`)
	s.z.Start(t)
	s.b.WaitRows(t, `SELECT needs_admin FROM unfinished_changes()`, "t")
	s.b.WaitState(t, s.z, "behind")
	assert.Contains(t, metrics(t, s.z), `narugn_changes_unfinished{cell="3,1",waits_for="admin"} 1`)
	assert.Contains(t, s.b.Narugn(t, "status").Stdout, "Change "+id+" is finishing on (3,1). It waits for 'narugn change finish'")
	assert.Regexp(t, id+`,.*,postgres,exec,TRUNCATE t\d+,.*finishing,"\(3,1\)",t,.*truncates`, s.b.Narugn(t, "change", "list", "--unfinished", "--format", "csv").OK(t))
	assert.Equal(t, 2, s.b.Narugn(t, "change", "finish", "nonsense").Status)
	assert.Contains(t, s.b.Narugn(t, "change", "finish", id).OK(t), "committed")
	s.requireNothingLeft()
	assert.Contains(t, s.b.Narugn(t, "change", "list", id).OK(t), "committed")
}

func metrics(t *testing.T, cell *testgrid.Cell) string {
	response, err := http.Get("http://" + cell.HTTPAddr + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func TestManual(t *testing.T) {
	testgrid.Doc{Path: "docs/transactions.md"}.Run(t)
}

package jobs

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCleanStopOfTheHomeRepeatsNothing(t *testing.T) {
	g, home, _ := healed(t)
	for _, c := range g.Cells {
		c.Exec(t, `DELETE FROM public.counted WHERE gate ^@ 'stop '`)
	}
	const count = `WITH noted AS (INSERT INTO public.counted VALUES ('stop %s', $1)) SELECT pg_sleep(0.004)::text`
	home.Exec(t, `SELECT narugn.job_submit('sql', 1, 1000, 1, ARRAY[$1], attempts => 1)`, fmt.Sprintf(count, "segments"))
	// With one attempt a job travels alone, and with more in company.
	for attempts, jobs := range map[int]int{1: 300, 3: 1000} {
		home.Exec(t, `SELECT narugn.job_submit_many('sql', array_fill($1::text, ARRAY[$2::int]), attempts => $3)`, fmt.Sprintf(count, fmt.Sprint(attempts)), jobs, attempts)
	}
	const ours = ` FROM narugn.job WHERE payload[1] ~ '''stop '`
	defer home.Exec(t, `SELECT narugn.job_delete(VARIADIC ARRAY(SELECT id`+ours+`))`)
	home.WaitRows(t, `SELECT sum(done) >= 200`+ours, "t")
	home.Stop(t)
	ran := func() (runs []string) {
		for _, c := range g.Cells {
			runs = append(runs, c.Rows(t, `SELECT gate, batch FROM public.counted WHERE gate ^@ 'stop '`)...)
		}
		return runs
	}
	require.Equal(t, []string{fmt.Sprint(len(ran()), "|t")}, home.Rows(t, `SELECT sum(done), sum(done) < sum(total)`+ours), "every run is stored")

	g.Heal(t)
	home.WaitRows(t, `SELECT DISTINCT state`+ours, "done")
	require.Equal(t, 2300, len(ran()))
}

package jobs

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// as returns the cell's database as another role logs in to it.
func as(t *testing.T, c *testgrid.Cell, role string) *testgrid.Database {
	u, err := url.Parse(c.URL)
	require.NoError(t, err)
	u.User = url.UserPassword(role, role)
	return &testgrid.Database{Name: c.Name, URL: u.String(), Server: c.Server}
}

func TestJobsHaveTheirSubmittersRights(t *testing.T) {
	g := shared(t)
	home := g.Cell(1, 1)
	home.Exec(t, `CREATE ROLE member LOGIN PASSWORD 'member' IN ROLE narugn_user; CREATE ROLE outsider LOGIN PASSWORD 'outsider'`)
	home.Exec(t, `SELECT narugn.exec($$CREATE TABLE public.private_t AS SELECT 'secret'::text$$)`)
	member, farMember := as(t, home, "member"), as(t, g.Cell(3, 1), "member")
	const read = `job_submit('do', 1, 1, 1, ARRAY[$1, 'TABLE public.private_t'], attempts => 1)`

	t.Run("a user's own jobs work", func(t *testing.T) {
		require.Equal(t, numbers(1, 50), submit(t, member, `job_submit('numbers', 1, 50)`).from(farMember).outputs())
		requireCounted(submit(t, member, `job_each('count', ARRAY[$1, '3'])`, t.Name()), t.Name(), 3, g.Cells...)
	})

	t.Run("and read only what the user may", func(t *testing.T) {
		for _, first := range []string{`SELECT 1`, `RESET ROLE`, `RESET SESSION AUTHORIZATION`} {
			j := submit(t, member, read, first)
			requireFault(t, j.call("job_wait"), "42501", "private_t")
			// An admin's retry does not lend the job the admin's rights.
			requireFault(t, j.from(home.Database).must("job_retry").call("job_wait"), "42501", "private_t")
		}
		id := home.Psql(t, `SET ROLE member; SELECT narugn.job_submit('sql', 1, 1, 1, '{TABLE public.private_t}', attempts => 1)`).OK(t)
		requireFault(t, job{t: t, on: member, id: id[len(id)-37 : len(id)-1]}.call("job_wait"), "42501", "private_t")
	})

	t.Run("an admin's job is out of a user's reach", func(t *testing.T) {
		j := submit(t, home.Database, read, `SELECT 1`)
		require.Equal(t, []string{"secret"}, j.outputs())
		for _, db := range []*testgrid.Database{member, farMember} {
			for _, function := range []string{"job_wait", "job_status", "job_results", "job_segments", "job_cancel", "job_retry", "job_delete"} {
				requireFault(t, j.from(db).call(function), "42501", "submitted by another role")
			}
			require.Empty(t, j.from(db).rows(`SELECT FROM narugn.jobs WHERE id = %s`))
		}
	})

	t.Run("the tables cannot be written or read around the functions", func(t *testing.T) {
		for _, sql := range []string{
			`UPDATE narugn.job SET admin = true`,
			`TABLE narugn.job_result`,
			`TABLE narugn.job_item`,
			`SELECT narugn._job_store(ROW(NULL, NULL))`,
			`INSERT INTO narugn.job_batch VALUES (gen_random_uuid(), true, 1, '{}')`,
		} {
			requireFault(t, member.Try(t, sql), "42501", "permission denied")
		}
	})

	t.Run("a forged record of a batch fails its own job and holds up no other", func(t *testing.T) {
		j := job{t: t, on: member, id: member.Rows(t, `INSERT INTO narugn._job_batch_user (job, batch, output)
			VALUES (narugn.job_each('count', ARRAY[$1, '5'], '1,1'), 3, '{3}') RETURNING job`, t.Name())[0]}
		requireFault(t, j.call("job_wait"), "XX001", "lacks this batch")
		require.Equal(t, numbers(1, 3), submit(t, home.Database, `job_submit('numbers', 1, 3)`).outputs())
	})

	t.Run("other roles are refused", func(t *testing.T) {
		for _, sql := range []string{`SELECT narugn.job_submit('numbers', 1, 2)`, `TABLE narugn.jobs`, `SELECT narugn.job_wait(gen_random_uuid())`} {
			requireFault(t, as(t, home, "outsider").Try(t, sql), "42501", "")
		}
	})
}

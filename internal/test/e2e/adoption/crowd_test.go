package adoption_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var stock = map[string]string{"max_connections": "100"}

// tenants makes databases t_FROM and on, quickly.
func (f *fleet) tenants(t *testing.T, from, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("t_%03d", from+i))
		f.CreateDatabase(t, names[i], "OWNER app STRATEGY file_copy")
	}
	return names
}

// repeat runs a query over and over on a connection, until the function that it returns is called.
func repeat(t *testing.T, conn *pgx.Conn, sql string, check func([]string)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			began := time.Now()
			rows, err := testgrid.TryRows(context.Background(), conn, sql)
			if !assert.NoError(t, err, sql) {
				return
			}
			check(rows)
			backoff.Sleep(ctx, 3*time.Since(began)) // with no rest, the calls would leave a small machine no time for anything else
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestTenantsComeAndGoWhileCallsRun(t *testing.T) {
	t.Parallel()
	f := newFleetWith(t, map[string]string{"max_connections": "52"}) // whose quarter is less than the tenants
	admin, names := f.Database("postgres"), f.tenants(t, 0, 16)
	f.adopt(t, "t_00*", "1,1..8,8").OK(t)
	f.process.Start(t)
	first := f.asOwner(t, names[0])
	first.WaitRows(t, whoAnswers, names[:10]...)
	first.Exec(t, `SELECT narugn.execute_sync('logic', 'CREATE FUNCTION name() RETURNS text RETURN current_database()')`)
	f.adopt(t, "t_*", "1,1..8,8").OK(t)
	random := rand.New(rand.NewPCG(13, 0))
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	leaving, staying := names[:9], slices.Sorted(slices.Values(names[9:]))
	caller := f.asOwner(t, staying[0])

	stops := []func(){
		repeat(t, caller.Connect(t), `SELECT db FROM narugn.query('SELECT narugn_logic.name()') AS (c narugn.cds, db text)`,
			func(rows []string) { assert.Subset(t, rows, staying) }),
		repeat(t, f.asOwner(t, staying[1]).Connect(t), `SELECT FROM narugn.execute_sync('ping')`, func([]string) {}),
		repeat(t, f.asOwner(t, staying[2]).Connect(t), `SELECT count(*) FROM narugn.exec('CREATE TABLE IF NOT EXISTS seen ()')`, func([]string) {}),
		repeat(t, admin.Connect(t), `SELECT count(*) <= 13, count(*) FROM pg_sleep(0.01), pg_stat_activity WHERE application_name LIKE 'narugn%'`,
			func(rows []string) { assert.True(t, strings.HasPrefix(rows[0], "t"), "Narugn's connections: %s", rows) }),
	}
	all := slices.Clone(staying)
	for i, name := range leaving {
		f.asOwner(t, name).Narugn(t, "uninstall").OK(t)
		admin.Exec(t, `DROP DATABASE `+name)
		if i%3 == 2 {
			all = append(all, f.tenants(t, 100+i, 3)...)
			f.adopt(t, "t_*", "1,1..8,8").OK(t)
		}
	}
	for _, stop := range stops {
		stop()
	}
	assert.Equal(t, all, caller.Rows(t, whoAnswers))
	assert.Equal(t, []string{"t"}, caller.Rows(t, `SELECT max(greatest((c).x, (c).y)) <= 4 FROM narugn.cells`), "new tenants take vacant places")

	// A refusal for one leaves all, and then they all go.
	fleet := []string{"uninstall", "--pg", f.asOwner(t, "postgres").URL, "--match", "t_*"}
	caller.Exec(t, `CREATE VIEW v AS TABLE narugn.cells`)
	requireRefusal(t, testgrid.Narugn(t, fleet...), caller.Name, "view public.v")
	assert.Equal(t, all, caller.Rows(t, whoAnswers))
	caller.Exec(t, `DROP VIEW v`)
	assert.Equal(t, len(all), strings.Count(testgrid.Narugn(t, fleet...).OK(t), "Uninstalled t_"))
	assert.Empty(t, admin.Rows(t, `SELECT rolname FROM pg_roles WHERE rolname LIKE 'narugn%'`))
}

func TestAdoptionsAtOnceAndInFewDatabases(t *testing.T) {
	t.Parallel()
	f := newFleetWith(t, stock)
	admin, names := f.Database("postgres"), f.tenants(t, 0, 20)
	f.CreateOwned(t, "unrelated")
	var adoptions sync.WaitGroup
	for through, match := range map[string]string{"postgres": "t_00*", "t_019": "t_01*"} {
		url := f.asOwner(t, through).URL
		adoptions.Go(func() {
			result := testgrid.Narugn(t, "adopt", "--pg", url, "--match", match, "--area", "1,1..8,8")
			assert.Zero(t, result.Status, result.Stderr)
		})
	}
	adoptions.Wait()

	// A backend has reported its session by the time that it has gone.
	const sessions = `SELECT datname, sessions FROM pg_stat_database WHERE datname ~ '^(t_|unrelated)' ORDER BY 1`
	names = append(names, f.tenants(t, 20, 1)...)
	before := admin.Rows(t, sessions)
	require.Equal(t, 1, strings.Count(f.adopt(t, "t_*", "1,1..8,8").OK(t), ",t\n"))
	woken := slices.DeleteFunc(admin.Rows(t, sessions), func(row string) bool { return slices.Contains(before, row) })
	assert.NotEmpty(t, woken)
	assert.LessOrEqual(t, len(woken), 6, woken)
	assert.NotContains(t, strings.Join(woken, " "), "unrelated")

	url := f.asOwner(t, "postgres").URL
	testgrid.Narugn(t, "uninstall", "--pg", url, "--match", "t_02*").OK(t)
	f.process.Start(t)
	f.asOwner(t, "t_010").WaitRows(t, whoAnswers, names[:20]...)
	f.process.Stop(t)
	testgrid.Narugn(t, "uninstall", "--pg", url, "--match", "t_00*").OK(t)
	f.process.Start(t)
	f.asOwner(t, "t_010").WaitRows(t, whoAnswers, names[10:20]...)
}

func TestAdoptionWaitsForAFreeSlot(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"owner", "superuser"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			f := newFleetWith(t, map[string]string{"max_connections": "8"})
			f.tenants(t, 0, 2)
			through := f.asOwner(t, "postgres")
			var application []*pgx.Conn
			for range 4 { // which leaves one slot, and the three reserved ones
				application = append(application, through.Connect(t))
			}
			if role == "superuser" {
				through = f.Database("postgres")
			}
			adopt := exec.CommandContext(t.Context(), testgrid.Binary(t), "adopt", "--pg", through.URL, "--match", "t_*", "--area", "1,1..2,2")
			stderr, err := adopt.StderrPipe()
			require.NoError(t, err)
			require.NoError(t, adopt.Start())
			said := bufio.NewReader(stderr)
			line, err := said.ReadString('\n')
			require.NoError(t, err)
			require.Contains(t, line, "Waiting for a free connection slot")
			require.NoError(t, application[0].Close(t.Context()))
			rest, err := io.ReadAll(said)
			require.NoError(t, err)
			require.NoError(t, adopt.Wait(), "%s", rest)
		})
	}
}

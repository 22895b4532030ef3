package adoption_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestAdoptServeAndUninstall(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	const roles = `SELECT rolname FROM pg_roles ORDER BY 1`
	rolesBefore := f.Database("postgres").Rows(t, roles)
	names := []string{`t "Quoted"`, `t Café Ünion`, `t a/b?c%20\d`, `t o'brien; --`}
	var tenants []*testgrid.Database
	dumps := map[string]string{}
	add := func(name string) {
		tenants = append(tenants, f.tenant(t, name))
		dumps[name] = dump(t, tenants[len(tenants)-1])
	}
	for _, name := range names {
		add(name)
	}
	other := f.tenant(t, "unmatched")
	untouched := dump(t, other)

	require.Equal(t, `c,dbname,server,new
"(-1,1)","t ""Quoted""",shop,t
"(-1,2)",t Café Ünion,shop,t
"(0,1)",t a/b?c%20\d,shop,t
"(0,2)",t o'brien; --,shop,t
`, f.adopt(t, "t *", "-1,1..0,2", "--server", "shop").OK(t))
	requireRefusal(t, f.adopt(t, "t *", "1,1", "--tag", "os=x"), "set by the cell's process")
	f.process.Start(t)
	for _, db := range tenants {
		db.WaitRows(t, whoAnswers, names...)
	}
	first := tenants[0]
	require.Equal(t, []string{`"$user", public`}, first.Rows(t, `SHOW search_path`))
	require.Equal(t, []string{"(-1,2)"}, first.Rows(t, `SELECT c FROM narugn.execute_on($1, 'ping')`, `db="t Café Ünion"`))

	// A later tenant needs a larger area, and answers the moment that adopt returns.
	add("t later")
	requireRefusal(t, f.adopt(t, "t *", "-1,1..0,2"), "room for 0 of the 1", "larger --area")
	later := f.adopt(t, "t *", "-1,1..1,3", "--tag", "plan=a=b, c", "--tag", "eu=")
	require.Contains(t, later.OK(t), `"(1,1)",t later,shop,t`)
	require.NotContains(t, later.Stderr, "warning")
	require.Contains(t, later.Stderr, `In 1 database, dblink is in schema "public" and stays as it is.`)
	require.Equal(t, []string{"t later|a=b, c|"}, first.Rows(t, `SELECT dbname, tags ->> 'plan', tags ->> 'eu' FROM narugn.cells WHERE tags ? 'eu'`))
	require.Len(t, tenants[1].Rows(t, whoAnswers), 5)
	require.NotContains(t, f.adopt(t, "t *", "-1,1..1,3").OK(t), ",t\n", "a third run finds nothing new")

	// Two leave a running grid, and the rest a stopped one, in an order that only relays allow.
	for i, db := range []*testgrid.Database{tenants[2], tenants[1], first, tenants[3], tenants[4]} {
		if i == 2 {
			require.Equal(t, []string{names[0], "t later", names[3]}, first.Rows(t, whoAnswers))
			f.process.Stop(t)
		}
		result := db.Narugn(t, "uninstall")
		result.OK(t)
		assert.Empty(t, result.Stderr)
		assert.Equal(t, dumps[db.Name], dump(t, db))
	}
	assert.Equal(t, untouched, dump(t, other))
	assert.Equal(t, rolesBefore, f.Database("postgres").Rows(t, roles))
	requireRefusal(t, first.Narugn(t, "uninstall"), "not installed")
}

func TestARefusedAdoptionChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	fit := f.tenant(t, "t_a")
	before := dump(t, fit)
	requireRefusal(t, f.adopt(t, "tenant*", "1,1..2,2"), `no database of the server matches "tenant*"`)
	requireRefusal(t, f.adopt(t, "t_*", "1,1..2,2", "--connstr", "password=x"), "holds a password")

	for cause, spoil := range map[string]func(){
		"LATIN1":                     func() { f.CreateDatabase(t, "t_b", `OWNER app TEMPLATE template0 ENCODING LATIN1 LOCALE "C"`) },
		"lacks the extension dblink": func() { f.CreateDatabase(t, "t_b", "OWNER app TEMPLATE template0") },
		"may not create schemas":     func() { f.CreateDatabase(t, "t_b", "") },
		"that Narugn did not create": func() { f.tenant(t, "t_b").Exec(t, `CREATE SCHEMA narugn`) },
	} {
		spoil()
		requireRefusal(t, f.adopt(t, "t_*", "1,1..2,2"), `"t_b"`, cause, "hint: ")
		f.Database("postgres").Exec(t, `DROP DATABASE t_b WITH (FORCE)`)
	}
	assert.Equal(t, before, dump(t, fit))
	assert.Empty(t, fit.Rows(t, `SELECT rolname FROM pg_roles WHERE rolname LIKE 'narugn%'`))
}

func TestCopiesAndDroppedDatabases(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	admin, a, b := f.Database("postgres"), f.tenant(t, "t_a"), f.tenant(t, "t_b")
	before := dump(t, b)
	f.adopt(t, "t_*", "1,1..3,3").OK(t)
	// Their names come first, so they would win a race for the original's place.
	f.CreateDatabase(t, "a_copy", "OWNER app TEMPLATE t_b")
	f.CreateDatabase(t, "a_spare", "OWNER app TEMPLATE t_b")
	f.process.Start(t)
	a.WaitRows(t, whoAnswers, "t_a", "t_b")

	spare := f.asOwner(t, "a_spare")
	spare.Narugn(t, "uninstall").OK(t)
	require.Equal(t, before, strings.ReplaceAll(dump(t, spare), "a_spare", "t_b"))
	require.Equal(t, []string{"t_a", "t_b"}, a.Rows(t, whoAnswers), "the original stays")

	f.adopt(t, "a_copy", "1,1..3,3").OK(t)
	require.Equal(t, []string{"a_copy", "t_a", "t_b"}, f.asOwner(t, "a_copy").Rows(t, whoAnswers))

	// A database that is dropped under its cell is named until another of its name succeeds it.
	admin.Exec(t, `DROP DATABASE t_b WITH (FORCE)`)
	require.Contains(t, testgrid.PgError(t, a.Try(t, whoAnswers)).Message, "(2,1)")
	f.tenant(t, "t_b")
	require.Contains(t, f.adopt(t, "t_*", "1,1..3,3").OK(t), `"(2,1)",t_b,server_1_1,t`)
	a.WaitRows(t, whoAnswers, "a_copy", "t_a", "t_b")
}

func TestAServerThatOthersUseToo(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	free, held := f.tenant(t, "t_free"), f.tenant(t, "t_held")
	f.adopt(t, "t_*", "1,1..2,1").OK(t)
	f.CreateDatabase(t, "theirs", "")
	testgrid.Narugn(t, "adopt", "--pg", f.URL("postgres"), "--match", "theirs", "--area", "7,7").OK(t)
	other := testgrid.NewProcess(t, f.process.SecretFile, held)
	other.Start(t)
	held.WaitRows(t, `SELECT count(*) FROM narugn.cells`, "2")

	f.process.Start(t)
	free.WaitRows(t, whoAnswers, "t_free", "t_held")
	f.process.Stop(t)
	log := f.process.Log(t)
	assert.Contains(t, log, `the process that serves it" db=t_held`)
	assert.Contains(t, log, `the role that adopted it" db=theirs`)
	assert.NotContains(t, log, "ERROR")

	// A holder that was on its way out is succeeded.
	other.Kill(t)
	remnant := held.Connect(t)
	testgrid.Rows(t, remnant, `SELECT pg_advisory_lock($1)`, owner.Lock)
	f.process.Start(t)
	free.WaitRows(t, `SELECT count(*) FROM narugn.cells`, "2")
	require.NoError(t, remnant.Close(t.Context()))
	free.WaitRows(t, whoAnswers, "t_free", "t_held")
}

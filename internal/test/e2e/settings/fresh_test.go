package settings_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestADeleteUsesItsOwnCallersCutOff(t *testing.T) {
	home := pair(t).Cell(1, 1)
	home.Exec(t, `SELECT exec('CREATE TABLE events (at timestamptz)')`)
	for range 3 {
		for _, turn := range [][2]string{{"UTC", "2"}, {"Asia/Tokyo", "0"}} {
			home.Exec(t, `SELECT exec($$TRUNCATE events; INSERT INTO events VALUES ('2024-03-02 05:00+09')$$)`)
			a := home.Caller(t, `SET TimeZone = '`+turn[0]+`'`)
			assert.Equal(t, turn[1], a.Row(`SELECT sum(rows) FROM exec($$DELETE FROM events WHERE at < '2024-03-02'$$)`), turn[0])
		}
	}
}

func TestOneTextIsReadAnewForEachCaller(t *testing.T) {
	g := pair(t)
	g.Cell(2, 1).Exec(t, `CREATE FUNCTION month() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN extract(month FROM '01/02/2024'::date); END $$`)
	for way, compute := range everyWay {
		for _, expression := range []string{`extract(month FROM '01/02/2024'::date)::text`, `month()`} {
			for _, turn := range [][2]string{{"MDY", "1"}, {"DMY", "2"}, {"MDY", "1"}} {
				assert.Equal(t, turn[1], compute(t, g.Cell(1, 1), g.Cell(2, 1), "SET DateStyle = "+turn[0], expression), "%s by %s", expression, way)
			}
		}
	}
}

func TestNowIsEachCallsOwn(t *testing.T) {
	g := pair(t)
	g.Cell(2, 1).Exec(t, `CREATE FUNCTION stamp() RETURNS timestamptz LANGUAGE plpgsql AS $$ BEGIN RETURN timestamptz 'now'; END $$;
		CREATE FUNCTION sql_stamp() RETURNS timestamptz LANGUAGE sql AS $$ SELECT FROM one; SELECT timestamptz 'now' $$;
		CREATE TABLE stamps (given timestamptz, triggered timestamptz);
		CREATE FUNCTION on_stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.triggered := 'now'; RETURN NEW; END $$;
		CREATE TRIGGER stamp BEFORE INSERT ON stamps FOR EACH ROW EXECUTE FUNCTION on_stamp()`)
	for way, compute := range everyWay {
		for range 3 {
			assert.Equal(t, "true", compute(t, g.Cell(1, 1), g.Cell(2, 1), "SET TimeZone = UTC", `(now() = ALL (ARRAY['now', stamp(), sql_stamp()]))::text`), way)
		}
	}
	a := g.Cell(1, 1).Caller(t)
	for range 10 {
		a.Exec(`SELECT exec($$INSERT INTO stamps VALUES ('now')$$, '2,1')`)
		a.Exec(`SELECT exec($$INSERT INTO stamps VALUES ('now')$$, '2,1', atomic => false)`)
	}
	assert.Equal(t, []string{"20|20"}, g.Cell(2, 1).Rows(t, `SELECT count(DISTINCT given), count(DISTINCT triggered) FROM stamps`))
}

func TestANewTableShadowsAnOldOne(t *testing.T) {
	g := pair(t)
	cell := g.Cell(2, 1)
	cell.Exec(t, `CREATE TABLE narugn_logic.shadowed AS SELECT 'old' AS v;
		CREATE FUNCTION shadowed() RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN (TABLE shadowed); END $$`)
	for way, compute := range everyWay {
		for _, step := range [][2]string{{`SELECT`, "oldold"}, {`CREATE TABLE public.shadowed AS SELECT 'new' AS v`, "newnew"}, {`DROP TABLE public.shadowed`, "oldold"}} {
			cell.Exec(t, step[0])
			assert.Equal(t, step[1], compute(t, g.Cell(1, 1), cell, "SET TimeZone = UTC", `(TABLE shadowed) || shadowed()`), "%s after %s", way, step[0])
		}
	}
}

// PL/pgSQL fixes a variable's type when a session first runs the function, and no reset undoes that.
func TestAFunctionsVariablesFollowAChangedColumn(t *testing.T) {
	a := pair(t).Cell(1, 1).Caller(t)
	a.Exec(`SELECT exec($1)`, `CREATE TABLE prices AS SELECT 1 AS price; CREATE FUNCTION price() RETURNS text LANGUAGE plpgsql
		AS $$ DECLARE p prices.price%TYPE := (TABLE prices); BEGIN RETURN p; END $$`)
	const read = `SELECT DISTINCT v FROM query('SELECT price()') AS t(c cds, v text)`
	assert.Equal(t, "1", a.Row(read))
	a.Exec(`SELECT exec('ALTER TABLE prices ALTER price TYPE numeric USING 1.25')`)
	assert.Equal(t, "1.25", a.Row(read))
}

func TestADatabasesNewSettingsApply(t *testing.T) {
	g := pair(t)
	home, cell := g.Cell(1, 1), g.Cell(2, 1)
	defer cell.Exec(t, `ALTER DATABASE `+cell.Name+` RESET work_mem`)
	size := 5
	for way, compute := range everyWay {
		read := func() string { return compute(t, home, cell, "SET TimeZone = UTC", `current_setting('work_mem')`) }
		alter := func() (sql, want string) {
			size++
			return fmt.Sprintf(`ALTER DATABASE %s SET work_mem = '%dMB'`, cell.Name, size), fmt.Sprint(size, "MB")
		}
		read()
		sql, want := alter()
		home.Exec(t, `SELECT exec($1, '2,1')`, sql)
		assert.Equal(t, want, read(), "%s, at once after an exec", way)
		if way != "query" && way != "job" {
			continue
		}
		sql, want = alter()
		cell.Exec(t, sql)
		testgrid.Eventually(t, func(context.Context) error {
			if got := read(); got != want {
				return fmt.Errorf("%s has %s, not %s", way, got, want)
			}
			return nil
		})
	}
}

// Once a session has had a setting such as app.tenant, it reads as empty there and never again as NULL.
func TestAnEarlierCallersCustomSettingIsUnknown(t *testing.T) {
	g := pair(t)
	home, cell := g.Cell(1, 1), g.Cell(2, 1)
	const read = `coalesce(current_setting('app.tenant', true), 'unknown')`
	for way, compute := range everyWay {
		assert.Equal(t, "7", compute(t, home, cell, `SET app.tenant = 7; SET narugn.forward = 'app.tenant'`, read), way)
		assert.Equal(t, "unknown", compute(t, home, cell, `SET app.other = 'app.tenant'; SET narugn.forward = 'app.other'`, read), way)
		assert.Equal(t, "unknown", compute(t, home, cell, `SET TimeZone = UTC`, read), way)
	}
	for _, litter := range []string{
		`SET app.tenant = 7`, `SET LOCAL "app".tenant TO 7`, `SET /* who */ app . tenant = 7`, `RESET app.tenant`, `SELECT set_config('app.tenant', '7', true)`,
		`DO $$ BEGIN SET app.tenant = 7; END $$`, `CREATE FUNCTION for_seven() RETURNS int SET app.tenant = 7 RETURN 1`,
	} {
		home.Exec(t, `SELECT exec($1, '2,1')`, litter)
		assert.Equal(t, "unknown", everyWay["query"](t, home, cell, `SET TimeZone = UTC`, read), litter)
	}
}

func TestACustomSettingThatAFunctionSetsIsUnknownToTheNextCall(t *testing.T) {
	g := prepare(t, testgrid.New(t, 1, 1))
	home := g.Cell(1, 1)
	const read = `coalesce(current_setting('app.tenant', true), 'unknown')`
	for i, function := range []string{
		`LANGUAGE plpgsql AS $$ BEGIN RETURN set_config ('App.Tenant', '7', true); END $$`,
		`LANGUAGE plpgsql AS $$ BEGIN SET LOCAL app.tenant = 7; RETURN 7; END $$`,
		`LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'SELECT set_config(''app.tenant'', ''7'', false)'; RETURN 7; END $$`,
		`RETURN set_config('app.tenant', '7', true)`,
		`SET app.tenant = 7 RETURN current_setting('app.tenant')`,
	} {
		create := `CREATE FUNCTION enter() RETURNS text ` + function + `;`
		if i%2 == 0 {
			home.Exec(t, `SELECT exec($1)`, create)
		} else {
			home.Exec(t, `SELECT logic_deploy($1)`, logic+create)
		}
		for way, compute := range everyWay {
			assert.Equal(t, "7", compute(t, home, home, `SET TimeZone = UTC`, `enter()`), "%s by %s", function, way)
			assert.Equal(t, "unknown", compute(t, home, home, `SET TimeZone = UTC`, read), "%s by %s", function, way)
		}
		if i%2 == 0 {
			home.Exec(t, `SELECT exec('DROP FUNCTION enter')`)
		} else {
			home.Exec(t, `SELECT logic_deploy($1)`, logic)
		}
	}
	backend := func() string { return everyWay["query"](t, home, home, `SET TimeZone = UTC`, `pg_backend_pid()::text`) }
	home.Exec(t, `SELECT exec($$CREATE FUNCTION enter() RETURNS text RETURN set_config('app.tenant', '7', true)$$)`)
	assert.Equal(t, backend(), backend(), "a call that does not run the function keeps its connection")
}

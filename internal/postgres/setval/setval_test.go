package setval_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/postgres/setval"
)

func TestWhichStatementsMayCallSetval(t *testing.T) {
	var f setval.Finder
	f.Define("outer", `BEGIN PERFORM s."Inner Ids" /* why */ (1); PERFORM outer(); END`)
	f.Define("Inner Ids", `SELECT pg_catalog.SETVAL('n', 1)`)
	f.Define("harmless", `SELECT later(outer)`)
	const direct, none = "no rollback undoes setval", ""
	through := func(name string) string { return direct + ", which " + name + "() may call" }
	for _, c := range [][2]string{
		{`SELECT "setval"('n', 1)`, direct},
		{`CREATE MATERIALIZED VIEW m AS SELECT setval('n', 1)`, direct},
		{`DO $$ BEGIN EXECUTE format('SELECT %I(1, 1)', 'setval'); END $$`, direct},
		{`CALL public.OUTER ()`, through("outer")},
		{`DO $$ BEGIN PERFORM outer(); END $$`, through("outer")},
		{`SELECT harmless(), outer, 'outer()' -- setval()`, none},
		{`GRANT EXECUTE ON FUNCTION outer() TO PUBLIC`, none},
		{`CREATE OR REPLACE CONSTRAINT TRIGGER t AFTER INSERT ON t EXECUTE FUNCTION outer()`, none},
		{`CREATE OR REPLACE TEMP VIEW v AS SELECT setval('n', 1)`, none},
		{`CREATE OR REPLACE FUNCTION s.later(int) RETURNS int RETURN outer()`, none},
		{`SELECT harmless()`, through("harmless")},
		{`ALTER FUNCTION harmless() RENAME TO renamed`, none},
		{`UPDATE t SET n = renamed()`, through("renamed")},
		{`CREATE FUNCTION`, none},
	} {
		var got string
		if call, found := f.Take(c[0]); found {
			got = call.String()
		}
		assert.Equal(t, c[1], got, c[0])
	}
}

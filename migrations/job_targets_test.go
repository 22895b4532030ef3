package migrations_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/migrations"
)

// In release 0.1.0 a term had one literal value, whether or not it was quoted.
func TestStoredJobsKeepTheMeaningOfTheirTargets(t *testing.T) {
	step, err := migrations.FS.ReadFile("0005_job_targets.up.sql")
	require.NoError(t, err)
	db := testgrid.NewDatabase(t).Caller(t, `SET standard_conforming_strings = off; CREATE SCHEMA narugn; CREATE TABLE narugn.job (target text)`)
	migrated := func(target any) string {
		db.Exec(`WITH gone AS (DELETE FROM narugn.job) INSERT INTO narugn.job VALUES ($1::text)`, target)
		db.Exec(string(step))
		return db.Row(`SELECT coalesce(target, 'NULL') FROM narugn.job`)
	}
	require.Equal(t, "NULL", migrated(nil))
	require.Equal(t, `1,1..2,2  !=2,1 db!="a,b" os=linux note="x y=*" plan="*"`, migrated(`1,1..2,2  !=2,1 db!=a,b os=linux note="x y=*" plan=*`))

	rapid.Check(t, func(t *rapid.T) {
		text, tags := "=1,1;2,2", map[string]string{}
		for _, key := range []string{"a", "é", "c.d"} {
			value := rapid.StringOfN(rapid.RuneFrom([]rune("a,*=!\\é \n\v\u2003\"")), 0, 6, -1).Draw(t, "value")
			tags[key] = value
			if value == "" || strings.ContainsAny(value, " \n\"") || rapid.Bool().Draw(t, "quoted") {
				value = `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
			}
			text += rapid.SampledFrom([]string{" ", "\t", "\r\n"}).Draw(t, "space") + key + "=" + value
		}
		target, err := grid.ParseTarget(migrated(text))
		require.NoError(t, err)
		cell := &wire.Record{X: 2, Y: 2, Tags: tags}
		require.True(t, target.Matches(cell), target)
		for key, value := range tags {
			for _, other := range append(strings.Split(value, ","), strings.ReplaceAll(value, "*", "x")) {
				tags[key] = other
				require.Equal(t, other == value, target.Matches(cell), "%v with %s = %q", target, key, other)
			}
			tags[key] = value
		}
	})
}

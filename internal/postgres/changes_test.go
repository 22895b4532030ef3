package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// Plain values are given with SET and others with set_config, which must come to the same.
func TestSettingsArriveAsTheyAreAndDoNotStay(t *testing.T) {
	db := testgrid.NewDatabase(t)
	for path, want := range map[string]string{
		`"$user", public`:  `"$user", public`,
		`"user", "My App"`: `"user", "My App"`,
		`"a,b", "it's"`:    `"a,b", "it's"`,
	} {
		db.Exec(t, `ALTER DATABASE `+db.Name+` SET search_path = `+path)
		b := connect(t, db)
		for _, mode := range []postgres.Mode{postgres.ReadOnly, postgres.Commit, postgres.Alone} {
			for _, name := range []string{"plain (1,1)", `it's \ odd`, "", "plain (1,1)"} {
				w := work(mode, `SELECT current_setting('search_path'), current_setting('application_name'), current_setting('datestyle')`)
				w.Settings = caller.Settings{"datestyle", "German, DMY", "application_name", name}
				for range 2 {
					assert.Equal(t, []string{want + ", narugn_logic, narugn|" + name + "|German, DMY"}, b.rows(w))
				}
				assert.Equal(t, []string{"ISO, MDY"}, b.rows(work(mode, `SHOW datestyle`)))
			}
		}
	}
}

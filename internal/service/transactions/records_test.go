package transactions

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARecordHoldsNoPassword(t *testing.T) {
	for sql, want := range map[string]string{
		`DELETE FROM orders WHERE state = 'open'`:                   `DELETE FROM orders WHERE state = 'open'`,
		`DELETE FROM password_resets WHERE id = 7`:                  `DELETE FROM password_resets WHERE id = 7`,
		`ALTER ROLE a PASSWORD 'hunter2' VALID UNTIL 'infinity'`:    `ALTER ROLE a PASSWORD '...' VALID UNTIL '...'`,
		`DO $$ BEGIN ALTER ROLE a PASSWORD 'hunter2'; END $$`:       `DO '...'`,
		`CREATE SUBSCRIPTION s CONNECTION 'postgres://a:hunter2@h'`: `CREATE SUBSCRIPTION s CONNECTION '...'`,
		`UPDATE u SET h = crypt('hunter2', s) -- hunter2`:           `UPDATE u SET h = crypt('...', s) `,
		`ALTER ROLE a PASSWORD 'hun\'ter2'`:                         `ALTER ROLE a PASSWORD ...`,
	} {
		assert.Equal(t, want, Record{}.With(sql).SQL)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add("SELECT 'é', ", "x")
	f.Add(strings.Repeat("é", recordedBytes), `\`)
	f.Fuzz(func(t *testing.T, before, tail string) {
		const password = "hunter2"
		if !utf8.ValidString(before+tail) || !utf8.ValidString(before) || strings.Contains(before+tail, "hunter") {
			return
		}
		sql := Record{}.With(before).With("ALTER ROLE a PASSWORD '" + password + strings.ReplaceAll(tail, "'", "''") + "'").SQL
		require.NotContains(t, sql, password)
		require.LessOrEqual(t, len(sql), recordedBytes)
		require.True(t, utf8.ValidString(sql))
	})
}

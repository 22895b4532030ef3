package rights_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestABackupRoleDumpsEverything(t *testing.T) {
	g := shared(t)
	db := g.Cell(1, 1).Database
	backup := db.As(t, "auditor", "auditor")
	admin := as(t, "Owner", `INSERT INTO job_batch VALUES (gen_random_uuid(), true, 1, '{an admin''s batch}')`)
	assert.Empty(t, admin.Row(`SELECT string_agg(relname, ' ') FROM pg_class WHERE relrowsecurity AND relnamespace = 'narugn'::regnamespace`),
		"row security makes a backup role's dump fail or fall short")

	// The test's own table has row security, which is no business of Narugn's.
	dump := testgrid.Run(t, backup.Tool(t, "pg_dump", "--exclude-table-data", "accounts")).OK(t)
	assert.Contains(t, dump, "an admin's batch")

	assert.Empty(t, as(t, "clerk").Rows(`SELECT FROM _job_batch_user WHERE admin`))
	for _, sql := range []string{`TABLE job`, `TABLE job_batch`, `INSERT INTO _job_batch_user VALUES (gen_random_uuid(), true, 1, '{}')`, `DELETE FROM _job_batch_user`} {
		as(t, "clerk").Fails("42501", sql)
	}
}

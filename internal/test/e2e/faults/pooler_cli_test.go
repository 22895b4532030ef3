package faults_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestTheCommandLineBehindPgBouncerPrintsOnlyItsOwnOutcomes(t *testing.T) {
	t.Parallel()
	through := testgrid.Bounced(t, pair(t).Cell(1, 1).Database, "transaction")
	failed := through.Narugn(t, "exec", `SELECT 1 / (2 - (here()).x)`, "--atomic=false", "--parallel", "1")
	assert.Regexp(t, `narugn_cell_1_1 \| ok .*\n.*narugn_cell_2_1 \| error `, failed.Stderr)

	// PostgreSQL refuses this parameter before there is a call, in the session that made the one above.
	unsent := through.Narugn(t, "exec", `SELECT $1::text`, "-p", "\xff")
	assert.Contains(t, unsent.Stderr, "SQLSTATE 22021")
	assert.NotContains(t, unsent.Stderr, "outcome")
}

package adoption_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestTheManualPage(t *testing.T) {
	t.Parallel()
	testgrid.Doc{
		Path: "docs/existing-databases.md",
		On:   testgrid.NewServer(t, nil).Database("postgres"),
		Env:  []string{"NARUGN_LISTEN=127.0.0.1:0", "NARUGN_SQL_LISTEN=127.0.0.1:0", "NARUGN_HTTP_LISTEN=127.0.0.1:0"},
	}.Run(t)
}

func TestTheTenantsExample(t *testing.T) {
	t.Parallel()
	admin := testgrid.NewServer(t, nil).Database("postgres")
	psql := admin.Tool(t, "psql")
	script := exec.CommandContext(t.Context(), filepath.Join(testgrid.Root(t), "examples", "tenants", "run.sh"))
	path := []string{filepath.Dir(testgrid.Binary(t)), filepath.Dir(psql.Path), os.Getenv("PATH")}
	script.Env = append(psql.Env, "TMPDIR="+testgrid.Dir(t), "PATH="+strings.Join(path, string(os.PathListSeparator)))
	out := strings.Join(strings.Fields(testgrid.Run(t, script).OK(t)), " ")

	// The figures are worked out here from the formula in tenant.sql.
	var revenue, business float64
	for size := 1; size <= 6; size++ {
		for n := 1; n <= 100*size; n++ {
			total := float64(n*size%97) + 0.5
			if revenue += total; size >= 5 {
				business += total
			}
		}
	}
	assert.Contains(t, out, fmt.Sprintf("6 | 2100 | %.2f", revenue))
	assert.Contains(t, out, fmt.Sprintf("business | 2 | %.2f free | 4 | %.2f", business, revenue-business))
	assert.Contains(t, out, "(10 rows)")
	assert.Contains(t, out, "demo_tenant_4 extra column public.orders.currency: integer")
	assert.Contains(t, out, `demo_tenant_4: 2_currency.up.sql:1: column "currency" of relation "orders" already exists`)
	assert.Contains(t, out, "No drift: one schema on 7 cells.")
	assert.Equal(t, 6, strings.Count(out, "| EUR |"), out)
	assert.Empty(t, admin.Rows(t, `SELECT datname FROM pg_database WHERE datname LIKE 'demo%' UNION SELECT rolname FROM pg_roles WHERE rolname LIKE 'narugn%'`))
}

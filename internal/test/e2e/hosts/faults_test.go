//go:build docker

package hosts

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/local/compose"
	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

// waitLink waits until the far corner's map has a link at both its ends, or at neither.
func (s *stack) waitLink(t *testing.T, one, other grid.Coord, up bool) {
	t.Helper()
	s.db(z).WaitRows(t, fmt.Sprintf(`SELECT count(*) FROM cells
		WHERE (c = '%v'::cds AND '%v'::cds = ANY (neighbours)) OR (c = '%[2]v'::cds AND '%[1]v'::cds = ANY (neighbours))`,
		one, other), map[bool]string{true: "2", false: "0"}[up])
}

// Four links break, each in its own way, and what is left is one winding path.
func TestCallsGoAroundBrokenLinks(t *testing.T) {
	s := wholeGrid(t)
	callers := workload.Call(t, cells, s.db(a), s.db(z))
	s.filterBoth(t, a, at(2, 1), reset)
	s.filterBoth(t, m, at(3, 2), drop)
	s.filter(t, at(1, 2), at(1, 3), drop)
	s.filter(t, at(2, 3), m, drop)
	s.db(a).WaitRows(t, `SELECT sum(cardinality(neighbours)) FROM cells WHERE state = 'up'`, "16")
	require.Equal(t, []string{"(1,1) (1,2) (2,2) (2,1) (3,1) (3,2) (3,3) (2,3) (1,3)"},
		s.db(a).Rows(t, `SELECT output FROM execute_on('1,3', 'path')`))
	callers.Check(t)
}

func TestALinkNeedsOnlyOneSideToDial(t *testing.T) {
	s := wholeGrid(t)
	// The cell that cannot dial is the lesser of one pair, and the greater of the other.
	for from, to := range map[grid.Coord]grid.Coord{a: at(1, 2), m: at(2, 1)} {
		heal := s.filter(t, to, from, reset)
		s.waitLink(t, from, to, false)
		s.filter(t, from, to, refuseDials)
		heal()
		s.waitLink(t, from, to, true)
	}
	workload.Call(t, cells, s.db(a), s.db(m)).Check(t)
}

func TestLostPacketsChangeNoAnswer(t *testing.T) {
	s := wholeGrid(t)
	callers := workload.Call(t, cells, s.db(a), s.db(z))
	job := workload.StartJob(t, s.db(a))
	s.filterBoth(t, a, at(2, 1), dropSome)
	s.filterBoth(t, a, at(1, 2), dropSome)
	job.Finish(t, s.db(a))
	callers.Check(t)
}

// split cuts the column x=1 off from the other six cells, and waits until both sides know.
func (s *stack) split(t *testing.T) (heal func()) {
	t.Helper()
	var heals []func()
	for y := range int32(3) {
		heals = append(heals, s.filter(t, at(1, y+1), at(2, y+1), drop))
	}
	s.db(a).WaitRows(t, `SELECT count(*) FROM cells WHERE state = 'down'`, "6")
	s.db(z).WaitRows(t, `SELECT count(*) FROM cells WHERE state = 'down'`, "3")
	return func() {
		for _, heal := range heals {
			heal()
		}
		s.waitWhole(t)
	}
}

func TestSplitAndHeal(t *testing.T) {
	s := wholeGrid(t)
	callers := workload.Call(t, cells, s.db(a), s.db(z))
	job := workload.StartJob(t, s.db(z))
	heal := s.split(t)

	fault := testgrid.PgError(t, s.db(z).Try(t, `SELECT execute_sync('ping')`))
	for _, missing := range []string{"(1,1)", "(1,2)", "(1,3)"} {
		require.Contains(t, fault.Message+fault.Detail, missing)
	}
	small, large := s.db(a).Connect(t), s.db(z).Connect(t)
	testgrid.Rows(t, small, `SET narugn.partial = on`)
	testgrid.Rows(t, large, `SET narugn.partial = on`)
	require.Equal(t, []string{"(1,1)", "(1,2)", "(1,3)"}, testgrid.Rows(t, small, `SELECT c FROM execute_sync('ping') ORDER BY c`))
	require.Equal(t, []string{"6"}, testgrid.Rows(t, large, `SELECT count(*) FROM execute_sync('ping')`))

	// The segments that the cut-off cells held run again on this side.
	job.Finish(t, s.db(z))

	const load = `SELECT execute_sync('logic', $1::text)`
	_, err := small.Exec(t.Context(), load, workload.Logic("minority"))
	require.ErrorContains(t, err, "half")
	testgrid.Rows(t, large, load, workload.Logic("majority"))

	heal()
	callers.Check(t)
	require.Equal(t, []string{"majority|9"}, s.db(a).Rows(t, `SELECT output, count(*) FROM execute_sync('edition') GROUP BY 1`))
	job.Finish(t, s.db(a))
}

func TestNewContainersAtNewAddressesKeepEverything(t *testing.T) {
	s := wholeGrid(t)
	callers := workload.Call(t, cells, s.db(a), s.db(z))
	middle, above := s.cells[m], at(2, 1)
	before, secret := s.address(t, m, above), s.secret(t)
	s.compose(t, "rm", "--stop", "--force", middle.Service, middle.Database, "secrets")

	// Another container takes the addresses that the cell had.
	var options []testcontainers.ContainerCustomizer
	for _, name := range append([]string{middle.Database}, middle.Links...) {
		options = append(options, network.WithNetworkName(nil, networkName(name)))
	}
	idle(t, options...)

	s.compose(t, "up", "--wait", middle.Service)
	require.Equal(t, secret, s.secret(t))
	require.NotEqual(t, before, s.address(t, m, above), compose.Link(m, above))
	s.waitWhole(t)
	callers.Check(t)
	workload.Call(t, cells, s.db(m)).Check(t)
}

func TestRestartEveryCellInTurn(t *testing.T) {
	s := wholeGrid(t)
	callers := workload.Call(t, cells, s.db(a), s.db(z))
	job := workload.StartJob(t, s.db(a))
	for place, cell := range s.cells {
		// Half of the cells shut down and half are killed, those of one column with their databases.
		restart := []string{"restart", "--no-deps", "--timeout", []string{"20", "0"}[(place.X+place.Y)%2], cell.Service}
		if place.X == 1 {
			restart = append(restart, cell.Database)
		}
		s.compose(t, restart...)
		callers.WaitProgress(t)
	}
	job.Finish(t, s.db(z))
	callers.Check(t)
}

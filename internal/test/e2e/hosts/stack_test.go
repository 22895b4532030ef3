//go:build docker

// Package hosts runs the committed Compose file, and breaks the networks between its containers.
package hosts

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/local/compose"
	"github.com/narugn/narugn/internal/test/testgrid"
	"github.com/narugn/narugn/internal/test/workload"
)

const cells = 9

// The corner that calls, the middle, and the far corner.
var a, m, z = at(1, 1), at(2, 2), at(3, 3)

func at(x, y int32) grid.Coord { return grid.Coord{X: x, Y: y} }

// A run has a name, a loopback address and subnets of its own, so it can go beside a developer's grid.
var (
	run     = 100 + rand.IntN(150)
	project = fmt.Sprintf("narugn-test-%d", run)
	bind    = fmt.Sprintf("127.74.%d.1", run)
)

// composeCommand prepares a run of Compose on the committed file, with some databases on PostgreSQL 15.
func composeCommand(args ...string) *exec.Cmd {
	words := strings.Fields(cmp.Or(os.Getenv("NARUGN_COMPOSE"), "docker compose"))
	words = append(words, "--project-name", project, "--file", "../../../../docker-compose.yml", "--file", "testdata/mixed.yml")
	cmd := exec.CommandContext(context.Background(), words[0], append(words[1:], args...)...)
	cmd.Env = append(os.Environ(), "NARUGN_BIND="+bind, fmt.Sprintf("NARUGN_SUBNET=10.%d", run), "NARUGN_IMAGE="+project)
	return cmd
}

func TestMain(tests *testing.M) {
	interrupted, ended := make(chan os.Signal, 1), make(chan int)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM)
	go func() { ended <- tests.Run() }()
	status := 1
	select {
	case status = <-ended:
	case <-interrupted:
	}
	if status != 0 {
		out, _ := composeCommand("logs", "--timestamps", "--tail", "40").CombinedOutput() // An error is in the output.
		log.Printf("the containers' logs:\n%s", out)
	}
	for _, cmd := range []*exec.Cmd{
		composeCommand("down", "--volumes", "--timeout", "0"),
		exec.CommandContext(context.Background(), "docker", "image", "rm", "--force", project),
	} {
		if out, err := cmd.CombinedOutput(); err != nil {
			log.Printf("%v: %v\n%s", cmd, err, out)
			status = 1
		}
	}
	os.Exit(status)
}

// stack is the running grid.
type stack struct {
	docker   *testcontainers.DockerClient
	cells    map[grid.Coord]compose.Cell
	password string
	// firewalls are those of the running test.
	firewalls map[grid.Coord]testcontainers.Container
}

var started = testgrid.Shared(func(t testing.TB) *stack {
	docker, err := testcontainers.NewDockerClientWithOpts(t.Context())
	require.NoError(t, err)
	layout, err := compose.Plan(3, 3)
	require.NoError(t, err)
	s := &stack{docker: docker, cells: map[grid.Coord]compose.Cell{}, firewalls: map[grid.Coord]testcontainers.Container{}}
	for _, cell := range layout.Cells {
		s.cells[cell.Coord] = cell
	}
	s.compose(t, "up", "--wait")
	s.password = s.compose(t, "exec", "-T", "db-1-1", "cat", "/run/narugn/password")
	// No waiting here: `up --wait` promises a whole grid.
	require.Equal(t, []string{"9"}, s.db(a).Rows(t, `SELECT count(*) FROM execute_sync('ping')`))
	workload.Install(t, s.db(a))
	return s
})

// wholeGrid returns the grid once all its cells and links are up.
func wholeGrid(t *testing.T) *stack {
	t.Helper()
	s := started(t)
	s.waitWhole(t)
	return s
}

func (s *stack) waitWhole(t *testing.T) {
	t.Helper()
	for place := range s.cells {
		// Each of the 12 links shows at both its ends.
		s.db(place).WaitRows(t, `SELECT count(*), sum(cardinality(neighbours)), count(DISTINCT logic_version)
			FROM cells WHERE state = 'up'`, "9|24|1")
	}
}

func (*stack) compose(t testing.TB, args ...string) string {
	t.Helper()
	return testgrid.Run(t, composeCommand(args...)).OK(t)
}

func (s *stack) url(port int) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/grid", s.password, net.JoinHostPort(bind, strconv.Itoa(port)))
}

// db is a cell's database, through its published port.
func (s *stack) db(place grid.Coord) *testgrid.Database {
	cell := s.cells[place]
	return &testgrid.Database{Name: cell.Database, URL: s.url(cell.DatabasePort)}
}

func containerName(service string) string { return project + "-" + service + "-1" }

func networkName(network string) string { return project + "_" + network }

func (s *stack) inspect(t *testing.T, service string) container.InspectResponse {
	t.Helper()
	result, err := s.docker.ContainerInspect(context.Background(), containerName(service), client.ContainerInspectOptions{})
	require.NoError(t, err)
	return result.Container
}

// address is that of a cell on its link to a neighbour.
func (s *stack) address(t *testing.T, of, towards grid.Coord) string {
	t.Helper()
	return s.inspect(t, s.cells[of].Service).NetworkSettings.Networks[networkName(compose.Link(of, towards))].IPAddress.String()
}

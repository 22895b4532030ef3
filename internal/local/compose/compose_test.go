package compose_test

import (
	"bytes"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/local/compose"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestCommittedFileIsTheCommandsOutput(t *testing.T) {
	committed, err := os.ReadFile("../../../docker-compose.yml")
	require.NoError(t, err)
	require.Equal(t, testgrid.Narugn(t, "compose").OK(t), string(committed),
		"run: go run ./cmd/narugn compose > docker-compose.yml")
}

func TestSizesOutOfRange(t *testing.T) {
	for _, size := range [][2]int32{{0, 3}, {3, -1}, {33, 32}, {1 << 16, 1 << 16}} {
		_, err := compose.Plan(size[0], size[1])
		require.ErrorContains(t, err, "1 to 1024 cells")
	}
	require.Equal(t, 2, testgrid.Narugn(t, "compose", "--grid", "3").Status)
}

// document is what the tests read of a Compose file.
type document struct {
	Services map[string]struct {
		Networks, Ports []string
		Environment     map[string]string
	}
	Networks map[string]struct {
		IPAM struct{ Config []struct{ Subnet string } }
	}
}

var variable = regexp.MustCompile(`\$\{\w+:-([^}]*)}`)

// parse reads the file as Compose does when no variable is set.
func parse(t *testing.T, layout compose.Layout) document {
	var text bytes.Buffer
	require.NoError(t, layout.Write(&text))
	var doc document
	require.NoError(t, yaml.Unmarshal(variable.ReplaceAll(text.Bytes(), []byte("$1")), &doc))
	return doc
}

func TestEverySize(t *testing.T) {
	for _, size := range [][2]int32{{1, 1}, {1, 4}, {5, 1}, {3, 3}, {12, 11}, {32, 32}} {
		layout, err := compose.Plan(size[0], size[1])
		require.NoError(t, err)
		require.Len(t, layout.Cells, int(size[0]*size[1]))
		doc := parse(t, layout)
		require.Len(t, doc.Services, 2*len(layout.Cells)+1)
		checkNetworks(t, doc)
		checkPorts(t, doc)
	}
}

// checkNetworks requires one network for each cell and its database, one for each
// pair of neighbours, and no other; and that each cell but one joins an earlier neighbour.
func checkNetworks(t *testing.T, doc document) {
	members, cells := map[string][]string{}, map[grid.Coord]string{}
	for _, name := range slices.Sorted(maps.Keys(doc.Services)) {
		for _, network := range doc.Services[name].Networks {
			members[network] = append(members[network], name)
		}
		if at, err := grid.ParseCoord(doc.Services[name].Environment["AT"]); err == nil {
			cells[at] = name
		}
	}
	var want, got []string
	pair := func(names ...string) string { return strings.Join(slices.Sorted(slices.Values(names)), " ") }
	for at, name := range cells {
		want = append(want, pair(name, strings.Replace(name, "cell", "db", 1)))
		var joinable []string
		for _, before := range []grid.Coord{{X: at.X - 1, Y: at.Y}, {X: at.X, Y: at.Y - 1}} {
			if neighbour, exists := cells[before]; exists {
				want = append(want, pair(name, neighbour))
				joinable = append(joinable, neighbour+":7400")
			}
		}
		if joinable == nil {
			joinable = []string{""}
		}
		require.Contains(t, joinable, doc.Services[name].Environment["JOIN"])
	}
	subnets := map[netip.Prefix]bool{}
	for name, network := range doc.Networks {
		got = append(got, pair(members[name]...))
		subnets[netip.MustParsePrefix(network.IPAM.Config[0].Subnet).Masked()] = true
	}
	require.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
	require.Len(t, members, len(doc.Networks), "a service is on an undeclared network")
	require.Len(t, subnets, len(doc.Networks), "two networks share a subnet")
}

func checkPorts(t *testing.T, doc document) {
	taken := map[netip.AddrPort]bool{}
	for _, service := range doc.Services {
		for _, port := range service.Ports {
			published := netip.MustParseAddrPort(port[:strings.LastIndex(port, ":")])
			require.True(t, published.Addr().IsLoopback(), port)
			require.False(t, taken[published], port)
			taken[published] = true
		}
	}
}

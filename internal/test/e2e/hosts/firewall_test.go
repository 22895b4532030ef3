//go:build docker

package hosts

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/exec"

	"github.com/narugn/narugn/grid"
)

// What a firewall does to packets, in the words of nftables.
const (
	reset    = "meta l4proto tcp reject with tcp reset"
	drop     = "drop"
	dropSome = "numgen random mod 10 0 drop"
	// refuseDials lets through the replies to the cell's own dials.
	refuseDials = "tcp dport 7400 reject with tcp reset"
)

// toolImage has nft, which no official image does.
var toolImage = cmp.Or(os.Getenv("NARUGN_NFTABLES_IMAGE"), "narugn-test/nftables")

// filter applies a rule to the packets that one cell gets from a neighbour,
// until heal is called or the test ends.
func (s *stack) filter(t *testing.T, from, to grid.Coord, rule string) (heal func()) {
	t.Helper()
	table := fmt.Sprintf("ip from_%d_%d", from.X, from.Y)
	s.nft(t, to, fmt.Sprintf("add table %s; add chain %[1]s input { type filter hook input priority 0; }; add rule %[1]s input ip saddr %s %s",
		table, s.address(t, from, to), rule))
	heal = sync.OnceFunc(func() { s.nft(t, to, "delete table "+table) })
	t.Cleanup(heal)
	return heal
}

// filterBoth is filter for both directions of a link.
func (s *stack) filterBoth(t *testing.T, one, other grid.Coord, rule string) (heal func()) {
	t.Helper()
	healOne, healOther := s.filter(t, one, other, rule), s.filter(t, other, one, rule)
	return func() {
		healOne()
		healOther()
	}
}

func (s *stack) nft(t *testing.T, place grid.Coord, commands string) {
	t.Helper()
	// This also runs after the test's context has ended.
	status, output, err := s.firewall(t, place).Exec(context.Background(), []string{"nft", commands}, exec.Multiplexed())
	require.NoError(t, err)
	complaint, err := io.ReadAll(output)
	require.NoError(t, err)
	require.Zero(t, status, "%s", complaint)
}

// firewall is a container that shares a cell's network, since the cell's own has no privileges.
// It lasts for one test, because a cell that restarts has a new network.
func (s *stack) firewall(t *testing.T, place grid.Coord) testcontainers.Container {
	t.Helper()
	if s.firewalls[place] == nil {
		s.firewalls[place] = idle(t, testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.NetworkMode = container.NetworkMode("container:" + containerName(s.cells[place].Service))
			host.CapAdd = []string{"NET_ADMIN"}
		}))
		t.Cleanup(func() { delete(s.firewalls, place) })
	}
	return s.firewalls[place]
}

// idle starts a container that does nothing until the test ends.
func idle(t *testing.T, options ...testcontainers.ContainerCustomizer) testcontainers.Container {
	t.Helper()
	running, err := testcontainers.Run(t.Context(), toolImage, append(options,
		testcontainers.WithEntrypoint("sleep", "infinity"),
		testcontainers.WithConfigModifier(func(config *container.Config) { config.StopSignal = "SIGKILL" }))...)
	testcontainers.CleanupContainer(t, running)
	require.NoError(t, err)
	return running
}

package soak_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// usage is what a cell's process holds.
type usage struct{ privateMB, goroutines, files int }

func measure(t *testing.T, cell *testgrid.Cell) usage {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+cell.HTTPAddr+"/metrics", nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cell.PID()))
	require.NoError(t, err)
	return usage{memoryMB(t, cell.PID(), "RssAnon"), figure(t, metrics, "go_goroutines"), len(files)}
}

// memoryMB reads one of the kernel's figures for a process: RssAnon is its private memory, and VmHWM the most that it ever had.
func memoryMB(t *testing.T, pid int, name string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	return figure(t, status, name+":") >> 10
}

func figure(t *testing.T, text []byte, name string) int {
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\d+)`).FindSubmatch(text)
	require.NotNil(t, match, "%s is not in:\n%s", name, text)
	value, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return value
}

package jobs

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestSubmitWaitAndPrint(t *testing.T) {
	home := shared(t).Cell(1, 1)
	submitted := home.Narugn(t, "job", "submit", "bounds", "--range", "-5..4", "--size", "5", "--on", "2,1", "--timeout", "1m", "--wait")
	id := strings.TrimSpace(submitted.OK(t))
	require.Contains(t, submitted.Stderr, "100%")
	require.Equal(t, "segment,c,z,output\n1,\"(2,1)\",1,-5..-1\n2,\"(2,1)\",1,0..4\n", home.Narugn(t, "job", "results", id, "--format", "csv").OK(t))
	require.Contains(t, home.Narugn(t, "job", "status", id, "--format", "csv").OK(t), id+`,"(1,1)",bounds,done,2,2,0,`)
	require.Contains(t, home.Narugn(t, "job", "status", id, "--segments", "--format", "csv").OK(t), `2,0,4,done,"(2,1)",1,`)
	require.Contains(t, home.Narugn(t, "job", "list").OK(t), id)
	home.Narugn(t, "job", "delete", id).OK(t)
	require.NotContains(t, home.Narugn(t, "job", "list").OK(t), id)
}

func TestItemsFileInAnyForm(t *testing.T) {
	home := shared(t).Cell(1, 1)
	for _, text := range []string{"a b\né\n", "\ufeffa b\r\n\r\né", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00\xe9\x00"} {
		cmd := home.Command(t, "job", "submit", "echo", "--items", "-")
		cmd.Stdin = strings.NewReader(text)
		id := strings.TrimSpace(testgrid.Run(t, cmd).OK(t))
		require.Equal(t, []string{"a b", "é"}, job{t: t, on: home.Database, id: id}.outputs())
	}
}

func TestFollowPrintsSegmentsAsTheyFinish(t *testing.T) {
	g := shared(t)
	closeGate(t, 4, g.Cells...)
	j := submit(t, g.Cell(1, 1).Database, `job_submit('gated', 1, 9, 1, ARRAY[$1])`, t.Name())
	follow := g.Cell(3, 1).Command(t, "job", "results", j.id, "--follow", "--format", "csv")
	stdout, err := follow.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, follow.Start())
	lines := bufio.NewScanner(stdout)
	require.True(t, lines.Scan(), "the header")
	for segment := 1; segment <= 9; segment++ {
		if segment == 4 {
			require.Equal(t, 3, j.on.Narugn(t, "job", "results", j.id, "--partial").Status)
			j.on.Narugn(t, "job", "status", j.id).OK(t)
			openGate(t, g.Cells...)
		}
		require.True(t, lines.Scan())
		require.Regexp(t, fmt.Sprintf(`^%d,"\(\d,1\)",1,%[1]d$`, segment), lines.Text())
	}
	require.False(t, lines.Scan())
	require.NoError(t, follow.Wait())
}

func TestCancelAndRetryCommands(t *testing.T) {
	g := shared(t)
	home := g.Cell(1, 1)
	closeGate(t, 2, home)
	id := strings.TrimSpace(home.Narugn(t, "job", "each", "count", t.Name(), "3", "--pause", "1ms").OK(t))
	home.Narugn(t, "job", "cancel", id).OK(t)
	require.Equal(t, 1, home.Narugn(t, "job", "status", id, "--wait").Status)
	openGate(t, home)
	home.Narugn(t, "job", "retry", id, "--wait").OK(t)
	requireCounted(job{t: t, on: home.Database, id: id}, t.Name(), 3, g.Cells...)
}

func TestExitStatus(t *testing.T) {
	home := shared(t).Cell(1, 1)
	for _, test := range []struct {
		args, message string
		status        int
	}{
		{"submit numbers", "range", 2},
		{"submit numbers --range 5", "such as 1..1000", 2},
		{"submit numbers --range 5..1", "write 1..5", 2},
		{"status 17", "is not a job's id", 2},
		{"frobnicate", "frobnicate", 2},
		{"submit numbers --items /dev/null --wait", "there are no items", 0},
		{"submit numbers --range 1..5 --size 0", "segment_size is 0", 1},
		{"submit sql nonsense --range 1..1 --attempts 1 --wait", "syntax error", 1},
	} {
		result := home.Narugn(t, append([]string{"job"}, strings.Fields(test.args)...)...)
		require.Equal(t, test.status, result.Status, test.args)
		require.Contains(t, result.Stderr, test.message)
	}
}

func TestFollowSaysWhenACellJoinedBehindIt(t *testing.T) {
	g := shared(t)
	first, late := g.Cell(1, 1), g.Cell(2, 1)
	const tag = `SELECT narugn.set_tag('followed', 'yes')`
	first.Exec(t, tag)
	closeGate(t, 3, first)
	j := submit(t, first.Database, `job_each('count', ARRAY[$1, '3'], 'followed=yes')`, t.Name())
	j.await(`SELECT done_through FROM narugn.job_status(%s)`, "2")
	var stderr strings.Builder
	follow := first.Command(t, "job", "results", j.id, "--follow", "--format", "csv")
	follow.Stderr = &stderr
	stdout, err := follow.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, follow.Start())
	lines := bufio.NewScanner(stdout)
	for range 3 {
		require.True(t, lines.Scan(), "the header and two batches")
	}

	late.Exec(t, tag)
	j.await(`SELECT segments_total FROM narugn.job_status(%s)`, "2")
	openGate(t, first)
	require.Error(t, follow.Wait())
	require.Contains(t, stderr.String(), "the job has 6 rows and 4 were printed")
}

package web_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// client trusts the certificate that a test's own process makes.
var client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}

// get returns a status and a body, as in "200 ok", or else the error.
func get(url string) string {
	response, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func waitFor(t *testing.T, url, want string) {
	t.Helper()
	testgrid.Eventually(t, func(context.Context) error {
		if got := get(url); !strings.Contains(got, want) {
			return fmt.Errorf("%s lacks %q: %s", url, want, got)
		}
		return nil
	})
}

func TestMetricsAreWellFormedAndAllInTheManual(t *testing.T) {
	base := "http://" + shared(t).Cell(2, 1).HTTPAddr
	for _, want := range []string{
		"\ngo_goroutines ", `narugn_grid_cells{state="up"} 6`, `narugn_cell_links{cell="2,1",state="up"} 3`,
		`narugn_logic_version{cell="2,1"} 1`, `narugn_pool_limit{cell="2,1"} 16`,
	} {
		waitFor(t, base+"/metrics", want)
	}
	metrics := strings.TrimPrefix(get(base+"/metrics"), "200 ")
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)

	manual, err := os.ReadFile(filepath.Join(testgrid.Root(t), "docs", "monitoring.md"))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(`# TYPE (narugn_\w+)`).FindAllStringSubmatch(metrics, -1) {
		assert.True(t, strings.Contains(string(manual), "`"+match[1]+"`"), match[1])
	}
}

func TestTheManualsExamplesRun(t *testing.T) {
	cell := shared(t).Cell(1, 1)
	testgrid.Doc{Path: "docs/monitoring.md", On: cell.Database, Env: []string{"PAGE=http://" + cell.HTTPAddr}}.Run(t)
}

func TestAProcessOnEveryAddressFromItsStartThroughAnOutage(t *testing.T) {
	server := testgrid.NewServer(t, nil)
	database := server.CreateDatabase(t, "shop", "")
	process := testgrid.NewProcess(t, testgrid.SecretFile(t), database)
	address := process.HTTPAddr
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	process.HTTPAddr = ":" + port
	process.Start(t)
	open := "http://" + address
	as := func(login string) string { return "https://" + login + "@" + address }

	waitFor(t, open+"/readyz", "503 not ready: a database has no place")
	assert.Equal(t, "200 ok\n", get(open+"/healthz"))
	database.Exec(t, `CREATE ROLE watcher LOGIN PASSWORD 'sesame' IN ROLE narugn_user; CREATE ROLE stranger LOGIN PASSWORD 'sesame'`)
	waitFor(t, as("watcher:sesame")+"/grid.json", `"notice":"a database has no place`)
	database.Narugn(t, "configure", "--at", "1,1").OK(t)
	waitFor(t, open+"/readyz", "200 ready")

	for _, path := range []string{"/", "/static/main.js", "/grid.json", "/metrics"} {
		assert.Regexp(t, "^200 ", get(as("watcher:sesame")+path))
		assert.Regexp(t, "^401 ", get(open+path))
	}
	for _, login := range []string{"watcher:wrong", "watcher:", "stranger:sesame", "nobody:sesame"} {
		assert.Regexp(t, "^401 ", get(as(login)+"/"), login)
	}

	database.Exec(t, `SELECT narugn.execute_sync('logic', 'CREATE FUNCTION task_idle(bigint, bigint, text[]) RETURNS SETOF text LANGUAGE sql AS $$ SELECT NULL $$');
		CREATE ROLE chief LOGIN PASSWORD 'sesame' IN ROLE narugn_admin`)
	const submit = `SELECT narugn.job_submit('idle', 1, 1)`
	others, own := database.Rows(t, submit)[0], database.As(t, "watcher", "sesame").Rows(t, submit)[0]
	waitFor(t, as("watcher:sesame")+"/grid.json", own)
	assert.NotContains(t, get(as("watcher:sesame")+"/grid.json"), others)
	assert.Contains(t, get(as("chief:sesame")+"/grid.json"), others)

	require.NoError(t, server.Stop(t.Context(), pgserver.Fast))
	waitFor(t, open+"/readyz", "503 not ready: a cell is down")
	assert.Equal(t, "200 ok\n", get(open+"/healthz"))
	waitFor(t, as("watcher:sesame")+"/metrics", `narugn_cell_state{cell="1,1",state="down"} 1`)
	waitFor(t, as("watcher:sesame")+"/grid.json", `"problem":"its database`)
	assert.Regexp(t, "^503 ", get(as("stranger:sesame")+"/"))

	require.NoError(t, server.Start(t.Context()))
	waitFor(t, open+"/readyz", "200 ready")
	assert.NotContains(t, process.Log(t), "sesame")
	process.Stop(t)
}

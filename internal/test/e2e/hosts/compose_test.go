//go:build docker

package hosts

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestTheCommandsAtTheTopOfTheFile(t *testing.T) {
	s := wholeGrid(t)
	require.Contains(t, s.compose(t, "exec", "-T", "cell-1-1", "narugn", "status"), "9 cells")
	require.Contains(t, s.compose(t, "exec", "-T", "db-1-1", "psql", "-c", "SELECT * FROM execute_sync('ping')"), "(9 rows)")
}

func TestPublishedPorts(t *testing.T) {
	s := wholeGrid(t)
	port := testgrid.Connect(t, s.url(s.cells[m].GridPort)+"?sslmode=require")
	require.Len(t, testgrid.Rows(t, port, `SELECT DISTINCT _cell FROM pg_database`), cells)

	// The cell makes its own certificate, which nothing can vouch for.
	browser := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	for password, status := range map[string]int{s.password: http.StatusOK, "wrong": http.StatusUnauthorized} {
		page, err := browser.Get("https://postgres:" + password + "@" + net.JoinHostPort(bind, strconv.Itoa(s.cells[m].WebPort)))
		require.NoError(t, err)
		require.NoError(t, page.Body.Close())
		require.Equal(t, status, page.StatusCode)
	}
}

func TestOneGridMixesPostgreSQL15And18(t *testing.T) {
	s := wholeGrid(t)
	const values = `SELECT current_setting('server_version_num')::int / 10000, '-1 day +2 hours'::interval, 0.1::float8, '{1,NULL}'::int[]`
	for _, origin := range []*testgrid.Database{s.db(a), s.db(z)} {
		require.Equal(t, []string{"15|4|-1 days +02:00:00|0.1|{1,NULL}", "18|5|-1 days +02:00:00|0.1|{1,NULL}"}, origin.Rows(t,
			`SELECT major, count(*), i, f, n FROM query($1) AS (c cds, major int, i interval, f float8, n int[]) GROUP BY 1, 3, 4, 5 ORDER BY 1`, values))
	}
}

func TestImageIsSmallAndNotRoot(t *testing.T) {
	s := wholeGrid(t)
	require.Equal(t, "65532\n", s.compose(t, "exec", "-T", "cell-1-1", "id", "-u"))
	image, err := s.docker.ImageInspect(t.Context(), project)
	require.NoError(t, err)
	require.Less(t, image.Size, int64(40<<20))
}

func (s *stack) secret(t *testing.T) string {
	return strings.TrimSpace(s.compose(t, "exec", "-T", "cell-1-1", "cat", "/run/narugn/secret"))
}

func TestSecretsShowNowhere(t *testing.T) {
	s := wholeGrid(t)
	settings, err := json.Marshal([]any{s.inspect(t, "cell-2-2"), s.inspect(t, "db-2-2"), s.inspect(t, "secrets")})
	require.NoError(t, err)
	shown := fmt.Sprint(string(settings), s.compose(t, "logs"), s.compose(t, "top"), s.db(a).Rows(t, `TABLE cells`))
	require.Contains(t, shown, "narugn serve")
	for _, secret := range []string{s.password, s.secret(t)} {
		require.GreaterOrEqual(t, len(secret), 32)
		require.False(t, strings.Contains(shown, secret))
	}
}

package adoption_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestDatabasesOfOneNameOnTwoServers(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--db", "--pg"} {
		t.Run("the second by "+flag, func(t *testing.T) {
			t.Parallel()
			west, east := newFleet(t), newFleet(t)
			first, second, only := west.tenant(t, "shop"), east.tenant(t, "shop"), east.tenant(t, "shop_only")
			west.adopt(t, "shop", "1,1").OK(t)
			east.adopt(t, "shop*", "2,1..3,1").OK(t)
			process := east.process
			process.Databases = []string{first.URL}
			if flag == "--db" {
				process.Databases, process.Env = []string{first.URL, second.URL, only.URL}, nil
			}
			process.Start(t)
			first.WaitRows(t, whoAnswers, "shop")
			second.WaitRows(t, whoAnswers, "shop", "shop_only")

			logIn := func(database string) (*pgx.Conn, error) {
				return pgx.Connect(t.Context(), fmt.Sprintf("postgres://app:app@%s/%s", process.SQLAddr, database))
			}
			for database, server := range map[string]*fleet{"1,1": west, "(2,1)": east, "shop_only": east} {
				conn, err := logIn(database)
				require.NoError(t, err)
				assert.Equal(t, []string{fmt.Sprint(server.Port())}, testgrid.Rows(t, conn, `SHOW port`))
				require.NoError(t, conn.Close(t.Context()))
			}
			_, err := logIn("shop")
			refusal := testgrid.PgError(t, err)
			assert.Contains(t, refusal.Message, `more than one database named "shop"`)
			assert.Contains(t, refusal.Hint, "1,1 or 2,1")

			response, err := http.Get("http://" + process.HTTPAddr + "/metrics")
			require.NoError(t, err)
			defer response.Body.Close()
			metrics, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			for _, place := range []string{"1,1", "2,1"} {
				assert.Contains(t, string(metrics), `narugn_cell_state{cell="`+place+`",state="up"} 1`)
			}

			// A client that meant the one which has gone must not get the other.
			first.Narugn(t, "uninstall").OK(t)
			_, err = logIn("shop")
			require.ErrorContains(t, err, "more than one database")
			process.Stop(t)
			assert.Contains(t, process.Log(t), fmt.Sprintf(`msg="let the database go" db=shop pg=127.0.0.1:%d`, west.Port()))
		})
	}
}

package localgrid

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResolveServer(t *testing.T) {
	t.Setenv("PGHOST", "/run/my db")
	t.Setenv("PGPORT", "5433")
	t.Setenv("PGUSER", "me")
	t.Setenv("PGPASSWORD", "from env")
	for given, want := range map[string]string{
		"postgres://you:pw@db:1/x?sslmode=verify-full": "postgres://you:pw@db:1/cell?sslmode=verify-full",
		" postgresql://[::1]:2\r\n":                    "postgresql://me:from%20env@[::1]:2/cell",
		"postgres://db:3?user=you&password=p&dbname=x": "postgres://you:p@db:3/cell",
		"postgres:///x": "postgres://me:from%20env@/cell?host=%2Frun%2Fmy%20db&port=5433",
	} {
		s, err := resolveServer(given)
		require.NoError(t, err, given)
		require.Equal(t, want, s.database("cell"))
	}
	_, err := resolveServer("host=db password=pw")
	require.ErrorIs(t, err, errNotURL)
}

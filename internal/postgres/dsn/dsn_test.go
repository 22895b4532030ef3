package dsn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/postgres/dsn"
)

func TestParseKeepsOddPasswords(t *testing.T) {
	for _, connString := range []string{
		"postgres://app:p%40ss%20100%25%2F@db.example.com/shop",
		"postgresql://db.example.com/shop?user=app&password=p@ss%20100%25/",
		"host=db.example.com user=app dbname=shop password='p@ss 100%/'",
	} {
		config, err := dsn.Parse(connString)
		require.NoError(t, err, connString)
		assert.Equal(t, []string{"app", "p@ss 100%/", "db.example.com", "shop"},
			[]string{config.User, config.Password, config.Host, config.Database})
	}
}

func TestSplitPassword(t *testing.T) {
	for connString, want := range map[string]string{
		"postgres://app:p%40ss%20%27@a:1,b:2/shop?sslmode=disable": "postgres://app@a:1,b:2/shop?sslmode=disable",
		"postgresql://db:1/shop?password=p@ss%20'&sslmode=disable": "postgresql://db:1/shop?sslmode=disable",
		`password = 'p@ss \'' host=db dbname='password'`:           ` host=db dbname='password'`,
		`host=db password=p@ss\ \' dbname=shop`:                    `host=db  dbname=shop`,
	} {
		bare, password, err := dsn.SplitPassword(connString)
		require.NoError(t, err, connString)
		assert.Equal(t, []string{want, "p@ss '"}, []string{bare, password})
	}
	_, _, err := dsn.SplitPassword("host=db sslpassword=hunter")
	require.ErrorContains(t, err, "service file")
}

func TestParseRefusesWhatWouldShowAPassword(t *testing.T) {
	for _, connString := range []string{
		"postgres://app:hunter 100%@localhost/shop",
		"postgres://app:p@hunter@localhost/shop",
		"postgres://app:12/hunter@localhost/shop",
		"postgres://app:hunter@localhost:port/shop",
		"postgres:/app:hunter@localhost/shop",
		"mysql://app:hunter@localhost/shop?a=b",
		"password='hunter host=localhost",
		"password=my hunter host=localhost",
	} {
		_, err := dsn.Parse(connString)
		require.ErrorContains(t, err, "not valid", connString)
		assert.NotContains(t, err.Error(), "hunter")
	}
}

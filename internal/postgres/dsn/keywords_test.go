package dsn_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/test/testgrid"
)

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func rootCertificate(t *testing.T) string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

// Between them, these and the refusals below have every keyword of libpq 18.
func TestKeywordsThatWorkReachARealServer(t *testing.T) {
	db := testgrid.NewDatabase(t)
	pairs := strings.Fields(fmt.Sprintf(`host=db.invalid hostaddr=127.0.0.1 port=%d dbname=%s user=postgres password=%s passfile=/none
		channel_binding=prefer connect_timeout=60 client_encoding=auto options=-cwork_mem=5MB fallback_application_name=fallback
		keepalives=1 keepalives_idle=7 keepalives_interval=3 keepalives_count=2 tcp_user_timeout=90000
		sslmode=prefer sslnegotiation=postgres sslcompression=1 sslcertmode=disable sslcert=/none sslkey=/none sslpassword=x sslsni=1
		sslcrl=/none sslcrldir=/none requirepeer=postgres requiressl=0 require_auth=scram-sha-256 min_protocol_version=3.0 max_protocol_version=3.0
		ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=TLSv1.3 gssencmode=prefer krbsrvname=postgres gsslib=gssapi gssdelegation=0
		replication=false target_session_attrs=primary load_balance_hosts=disable`, db.Server.Port(), db.Name, db.Server.Password()))
	t.Setenv("PGSERVICEFILE", writeFile(t, "[all]\n"+strings.Join(pairs, "\n")))
	t.Setenv("PGDATESTYLE", "German")
	t.Setenv("PGGEQO", "off")
	for _, connString := range []string{
		strings.Join(pairs, " "),
		strings.Join(pairs[1:], " "),
		"postgres://?" + strings.Replace(strings.Join(pairs, "&"), "work_mem=", "work_mem%3D", 1),
		"postgres://?" + strings.Replace(strings.Join(pairs[1:], "&"), "work_mem=", "work_mem%3D", 1),
		"service=all",
	} {
		config, err := dsn.Parse(connString)
		require.NoError(t, err, connString)
		conn, err := pgx.ConnectConfig(t.Context(), config)
		require.NoError(t, err, connString)
		assert.Equal(t, []string{"DateStyle=German, DMY", "application_name=fallback", "client_encoding=UTF8", "geqo=off", "work_mem=5120"},
			testgrid.Rows(t, conn, `SELECT name || '=' || setting FROM pg_settings WHERE source = 'client' ORDER BY name COLLATE "C"`))
		require.NoError(t, conn.Close(t.Context()))
	}
}

func TestWhatCannotWorkIsRefusedByName(t *testing.T) {
	verified := "host=db sslmode=verify-full sslrootcert=" + rootCertificate(t)
	for _, c := range []struct{ base, keyword, variable, value string }{
		{"host=db", "gssencmode", "PGGSSENCMODE", "require"},
		{"host=a,b", "load_balance_hosts", "PGLOADBALANCEHOSTS", "random"},
		{"host=db", "oauth_issuer", "", "hunter"},
		{"host=db", "oauth_client_id", "", "hunter"},
		{"host=db", "oauth_client_secret", "", "hunter"},
		{"host=db", "oauth_scope", "", "hunter"},
		{"host=db", "scram_client_key", "", "hunter"},
		{"host=db", "scram_server_key", "", "hunter"},
		{"host=db", "replication", "", "database"},
		{"host=/run", "requirepeer", "PGREQUIREPEER", "postgres"},
		{"host=db", "requiressl", "PGREQUIRESSL", "1"},
		{"host=db", "ssl", "", "false"},
		{"host=db", "sslkeylogfile", "", "keys"},
		{verified, "sslcrl", "PGSSLCRL", "list"},
		{verified, "sslcrldir", "PGSSLCRLDIR", "lists"},
		{"host=db", "hostaddr", "PGHOSTADDR", "db.example.com"},
		{"host=a,b", "hostaddr", "PGHOSTADDR", "127.0.0.1"},
		{"host=/run", "hostaddr", "PGHOSTADDR", "127.0.0.1"},
		{"host=db", "keepalives_idle", "", "soon"},
		{"host=db", "tcp_user_timeout", "", "-1"},
		{"host=db", "ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", "SSLv3"},
		{"host=db", "ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", "TLSv1.1"},
		{"host=db", "sslmode", "PGSSLMODE", "always"},
		{"host=db", "connect_timeout", "PGCONNECT_TIMEOUT", "soon"},
		{"host=db", "service", "PGSERVICE", "absent"},
	} {
		t.Run(c.keyword, func(t *testing.T) {
			_, err := dsn.Parse(fmt.Sprintf("%s password=hunter %s=%s", c.base, c.keyword, c.value))
			require.ErrorContains(t, err, c.keyword)
			assert.NotContains(t, err.Error(), "hunter")
			if c.variable != "" {
				t.Setenv(c.variable, c.value)
				_, err = dsn.Parse(c.base)
				require.ErrorContains(t, err, c.keyword)
			}
		})
	}
}

func TestHostaddrLeavesTheNameToCertificatesAndThePasswordFile(t *testing.T) {
	t.Setenv("PGPASSFILE", writeFile(t, "db.example.com:*:*:app:by name\n127.0.0.2:*:*:app:by address\n"))
	config, err := dsn.Parse("host=db.example.com,db.example.com hostaddr=127.0.0.2,::1 user=app sslmode=verify-full ssl_min_protocol_version=tlsv1.3")
	require.NoError(t, err)
	second := config.Fallbacks[0]
	assert.Equal(t, []any{"127.0.0.2", "::1", "db.example.com", "db.example.com", "by name", uint16(tls.VersionTLS13)},
		[]any{config.Host, second.Host, config.TLSConfig.ServerName, second.TLSConfig.ServerName, config.Password, second.TLSConfig.MinVersion})

	t.Setenv("PGHOSTADDR", "127.0.0.2")
	for _, connString := range []string{"user=app", "postgres://app@/shop", "postgres:///shop?user=app"} {
		config, err = dsn.Parse(connString)
		require.NoError(t, err)
		assert.Equal(t, []string{"127.0.0.2", "by address"}, []string{config.Host, config.Password})
	}
}

func TestPinnedSettingsWin(t *testing.T) {
	db := testgrid.NewDatabase(t)
	db.Exec(t, fmt.Sprintf(`ALTER DATABASE %s SET search_path = own`, db.Name))
	config, err := dsn.Parse(db.URL + "&DATESTYLE=German&options=-cwork_mem%3D5MB%20-cgeqo%3Doff")
	require.NoError(t, err)
	dsn.Pin(config, map[string]string{"DateStyle": "ISO, MDY", "geqo": "on", "search_path": `"a\b", c`})
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	assert.Equal(t, []string{`ISO, MDY|on|"a\b", c|5MB`}, testgrid.Rows(t, conn,
		`SELECT current_setting('DateStyle'), current_setting('geqo'), current_setting('search_path'), current_setting('work_mem')`))
}

func TestPsqlGetsWhatOnlyLibpqCanDo(t *testing.T) {
	t.Setenv("PGPASSFILE", writeFile(t, "localhost:*:*:*:another server's\n"))
	t.Setenv("PGPASSWORD", "")
	const connString = "hostaddr=127.0.0.2 gssencmode=require sslkeylogfile=keys load_balance_hosts=random"
	for given, want := range map[string]string{"": "", " password=hunter": "hunter"} {
		bare, password, err := dsn.SplitPassword(connString + given)
		require.NoError(t, err)
		assert.Equal(t, []string{connString, want}, []string{strings.TrimSpace(bare), password})
	}
	_, _, err := dsn.SplitPassword("oauth_client_secret=hunter")
	require.ErrorContains(t, err, "service file")
}

func FuzzParseKeepsThePasswordOutOfErrors(f *testing.F) {
	f.Add("hostaddr=127.0.0.1,::1 keepalives=0")
	f.Add("host=a,/b hostaddr=,::1 sslmode=allow")
	f.Add("sslmode=x")
	f.Fuzz(func(t *testing.T, rest string) {
		const password = "Zq8hunter"
		for _, connString := range []string{"password=" + password + " " + rest, "postgres://app:" + password + "@/shop?" + rest} {
			if _, err := dsn.Parse(connString); err != nil && !strings.Contains(rest, password) {
				require.NotContains(t, err.Error(), password)
			}
		}
	})
}

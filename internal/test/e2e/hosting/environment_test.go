package hosting

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// A PostgreSQL server may have these for its other connections, as to its primary or a foreign server.
func TestTheServersOwnLibpqSettingsDoNotReachDblink(t *testing.T) {
	db := testgrid.NewManagedServer(t).CreateOwned(t, "shop")
	programs := db.Server.Database("postgres").Rows(t, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`)[0]
	home := testgrid.Dir(t)
	require.NoError(t, os.Chmod(home, 0o755))
	require.NoError(t, os.Symlink(filepath.Join(programs, "initdb"), filepath.Join(home, "initdb")))
	write := func(name, content string) string {
		path := filepath.Join(home, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
		return path
	}
	other := httptest.NewTLSServer(nil)
	other.Close()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: other.Certificate().Raw}))
	root := write(".postgresql/root.crt", certificate)
	write(".postgresql/postgresql.crt", certificate) // with no key
	write(".postgresql/root.crl", "")
	write(".pg_service.conf", "[primary]\nhostaddr=127.0.0.2\nreplication=true\ntarget_session_attrs=standby\nsslrootcert="+root+"\n")
	t.Setenv(pgserver.BinVariable, home)

	process := testgrid.NewProcess(t, testgrid.SecretFile(t), db)
	_, port, err := net.SplitHostPort(process.SQLAddr)
	require.NoError(t, err)
	for _, variables := range []string{
		"HOME=" + home,
		"PGSERVICE=primary PGSERVICEFILE=" + home + "/.pg_service.conf",
		fmt.Sprintf(`PGHOSTADDR=127.0.0.2 PGSSLMODE=verify-full PGSSLROOTCERT=%[1]s PGSSLCERT=%[1]s PGSSLKEY=%[1]s PGSSLCRL=%[1]s PGSSLCERTMODE=require
			PGSSLNEGOTIATION=direct PGSSLMINPROTOCOLVERSION=TLSv1 PGSSLMAXPROTOCOLVERSION=TLSv1.1 PGCHANNELBINDING=require PGGSSENCMODE=require
			PGREQUIREAUTH=gss PGREQUIREPEER=nobody PGREQUIRESSL=1 PGTARGETSESSIONATTRS=standby PGMINPROTOCOLVERSION=3.2 PGMAXPROTOCOLVERSION=3.2
			PGCLIENTENCODING=LATIN1 PGOPTIONS=-cwork_mem=1MB PGDATESTYLE=German PGTZ=Asia/Tokyo PGLOADBALANCEHOSTS=random`, root),
	} {
		write("postgres", fmt.Sprintf("#!/bin/sh\n%s exec %s/postgres \"$@\"\n", strings.Join(strings.Fields(variables), " "), programs))
		require.NoError(t, db.Server.Restart(t.Context(), pgserver.Fast))
		// Narugn does not know 127.1 for this machine, and so has dblink use TLS, as it would to another host.
		for _, host := range []string{"127.0.0.1", "127.1"} {
			process.Flags = []string{"--sql-advertise", net.JoinHostPort(host, port)}
			process.Start(t)
			db.WaitRows(t, `SELECT count(*) >= 0 FROM narugn.cells`, "t")
			db.Narugn(t, "configure", "--at", "1,1").OK(t)
			require.Equal(t, []string{`{"word": "żółw"}`}, db.Rows(t, `SELECT data FROM narugn.query_json($$SELECT 'żółw' AS word$$)`))
			process.Stop(t)
		}
	}
}

package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

const served = `SELECT count(*) FROM narugn.cells`

func TestAGridSetUpByHand(t *testing.T) {
	secret := filepath.Join(testgrid.Dir(t), "secret")
	require.NoError(t, os.WriteFile(secret, []byte(testgrid.Narugn(t, "keygen").OK(t)), 0o600))
	first, second := testgrid.NewDatabase(t), testgrid.NewDatabase(t)
	apart := testgrid.NewServer(t, nil).CreateDatabase(t, "apart", "")
	west, east := testgrid.NewProcess(t, secret, first, second), testgrid.NewProcess(t, secret, apart)
	west.Start(t)
	began := time.Now()
	early := apart.Command(t, "configure", "--at", "0,-1")
	require.NoError(t, early.Start())
	east.Start(t)
	if early.Wait() != nil {
		require.Greater(t, time.Since(began), 5*time.Second, "configure waits for a process that is starting")
	}
	for _, db := range []*testgrid.Database{first, second} {
		db.WaitRows(t, served, "0")
	}
	requireFailure(t, first.Narugn(t, "status"), 1, "narugn configure")

	requireFailure(t, first.Narugn(t, "configure", "--at", "5,5", "--server", "west", "--polygon", "-1,0..0,1"), 1, "polygon")
	first.Narugn(t, "configure", "--at", "-1,0", "--server", "west", "--polygon", "-1,0..0,1").OK(t)
	assert.Equal(t, "Configured cell (0,0).\n", second.Narugn(t, "configure", "--at", "0,0", "--like", "-1,0").OK(t))
	apart.Narugn(t, "configure", "--at", "0,-1").OK(t)
	requireFailure(t, apart.Narugn(t, "connect", east.LinkAddr), 1, "own address")
	apart.Exec(t, `CREATE ROLE outsider LOGIN PASSWORD 'outsider'`)
	requireFailure(t, apart.As(t, "outsider", "outsider").Narugn(t, "status"), 1, "GRANT narugn_user")
	requireFailure(t, apart.As(t, "outsider", "wrong").Narugn(t, "status"), 1, "PGPASSFILE")
	first.WaitRows(t, served+` WHERE state = 'up'`, "2")

	assert.Equal(t, "Connected. The grid has 3 cells on 2 servers.\n", second.Narugn(t, "connect", east.LinkAddr).OK(t))
	apart.WaitRows(t, served+` WHERE state = 'up'`, "3")
	assert.Contains(t, apart.Narugn(t, "status").OK(t), ""+
		" 0  o---o\n"+
		"        |\n"+
		"-1      @\n"+
		"    -1  0\n")

	assert.Equal(t, "Removed (0,0).\n", apart.Narugn(t, "remove", "0,0").OK(t))
	assert.Contains(t, apart.Narugn(t, "run", "ping").OK(t), "(2 rows)", "the process keeps the place as a relay")
	requireFailure(t, apart.Narugn(t, "remove", "--", "-2,0"), 1, "no cell (-2,0)")
	west.Stop(t)
}

func TestServeTakesItsSettingsFromTheEnvironment(t *testing.T) {
	db := testgrid.NewDatabase(t)
	process := testgrid.NewProcess(t, testgrid.SecretFile(t), db)
	process.Env = append(process.Env, "NARUGN_LOG_FORMAT=json", "NARUGN_LOG_LEVEL=DEBUG")
	process.Start(t)
	db.WaitRows(t, served, "0")
	process.Stop(t)

	require.NotEmpty(t, process.Log(t))
	for line := range strings.Lines(process.Log(t)) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
}

func TestServeSaysWhyItRefusesADatabase(t *testing.T) {
	db := testgrid.NewDatabase(t)
	db.Exec(t, `CREATE SCHEMA narugn`)
	process := testgrid.NewProcess(t, testgrid.SecretFile(t), db)
	process.Start(t)
	assert.Equal(t, 1, process.Wait(t))
	assert.Contains(t, process.Log(t), "that Narugn did not create\nhint: Rename it")
}

package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/local/pgserver"
)

// fleet is one PostgreSQL server with a local grid on it. Peers use the same databases.
type fleet struct {
	lab    *lab
	server *pgserver.Server
	dir    string
	size   string
	flags  []string
	packed bool
	cells  []fleetCell // from (1,1)
}

type fleetCell struct {
	X, Y    int
	GridURL string `json:"grid_url"`
	PID     int
	// url reaches the database over loopback with a password, and without TLS, as a client beside it would.
	url string
}

func (c fleetCell) database() string { return fmt.Sprintf("narugn_cell_%d_%d", c.X, c.Y) }

// newFleet starts a server that offers TLS, with PostgreSQL's defaults but for settings, and runs "narugn up" on it.
func (l *lab) newFleet(ctx context.Context, size string, packed bool, settings map[string]string, upFlags ...string) (*fleet, error) {
	dir, err := os.MkdirTemp(l.dir, "f")
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o711); err != nil {
		return nil, err
	}
	f := &fleet{lab: l, dir: dir, size: size, flags: upFlags}
	all := map[string]string{"max_connections": "1200"}
	maps.Copy(all, settings)
	if f.server, err = pgserver.Open(pgserver.Config{Dir: filepath.Join(dir, "pg"), Settings: all}); err != nil {
		return nil, err
	}
	l.atEnd(func() { _ = f.server.Stop(context.Background(), pgserver.Immediate) }) // its folder is deleted next
	if err := f.server.Start(ctx); err != nil {
		return nil, err
	}
	if err := f.offerTLS(ctx); err != nil {
		return nil, err
	}
	l.atEnd(func() { _, _ = output(f.command(context.Background(), "down")) }) // the cells stop with their database anyway
	return f, f.up(ctx, packed)
}

func (f *fleet) offerTLS(ctx context.Context) error {
	owner, err := os.Stat(f.server.DataDir())
	if err != nil {
		return err
	}
	if err := writeCertificate(f.server.DataDir(), owner.Sys().(*syscall.Stat_t)); err != nil {
		return err
	}
	return run(ctx, f.server.URL("postgres"), "ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()")
}

// writeCertificate puts server.crt and server.key in a folder.
func writeCertificate(dir string, owner *syscall.Stat_t) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	for name, block := range map[string]*pem.Block{"server.crt": {Type: "CERTIFICATE", Bytes: certificate}, "server.key": {Type: "PRIVATE KEY", Bytes: private}} {
		if err := writeOwned(filepath.Join(dir, name), pem.EncodeToMemory(block), owner); err != nil {
			return err
		}
	}
	return nil
}

func writeOwned(path string, data []byte, owner *syscall.Stat_t) error {
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}

// command is the narugn command line, on this fleet's grid.
func (f *fleet) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, f.lab.narugn, args...)
	cmd.Env = append(os.Environ(), "NARUGN_DIR="+filepath.Join(f.dir, "grid"))
	return cmd
}

// up runs the grid in one process or in a process a cell, restarting it if it runs in the other form.
func (f *fleet) up(ctx context.Context, packed bool) error {
	if f.cells != nil && packed == f.packed {
		return nil
	}
	args := []string{"up", "--json", "--grid", f.size, "--packed=" + strconv.FormatBool(packed), "--pg", f.server.SocketURL("postgres")}
	printed, err := output(f.command(ctx, append(args, f.flags...)...))
	if err != nil {
		return err
	}
	var grid struct{ Cells []fleetCell }
	if err := json.Unmarshal([]byte(printed), &grid); err != nil {
		return err
	}
	for i, c := range grid.Cells {
		grid.Cells[i].url = f.server.URL(c.database())
	}
	f.cells, f.packed = grid.Cells, packed
	return nil
}

// onEach runs statements in every database, each over a connection of its own.
func (f *fleet) onEach(ctx context.Context, statements ...string) error {
	for _, c := range f.cells {
		if err := run(ctx, c.url, statements...); err != nil {
			return err
		}
	}
	return nil
}

// run runs statements in one database.
func run(ctx context.Context, url string, statements ...string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%w, in: %.200s", err, statement)
		}
	}
	return nil
}

// scalar returns a query's one value, as text.
func scalar(ctx context.Context, url, query string) (value string, err error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, "SELECT ("+query+")::text").Scan(&value)
	return value, err
}

package localgrid

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
)

// newFirstOID picks among OIDs that a server's own counter is unlikely to have reached.
func newFirstOID() uint32 { return 1<<30 + rand.Uint32N(1<<29) }

// database is the database of one of the grid's cells.
type database struct {
	at   grid.Coord
	name string // needs no quoting
	oid  uint32 // that up gives it
	// exists says that the server has one of this name, and ours that up made it.
	exists, ours bool
}

// databases waits for any earlier session on the grid to end, and looks for its databases.
func (s *state) databases(ctx context.Context, conn *pgx.Conn) ([]database, error) {
	// The session of a killed run may be finishing a statement.
	if _, err := conn.Exec(ctx, `SELECT pg_catalog.pg_advisory_lock($1::int8)`, s.FirstOID); err != nil {
		return nil, err
	}
	var (
		name string
		oid  uint32
		oids = map[string]uint32{}
	)
	rows, _ := conn.Query(ctx, `SELECT datname, oid FROM pg_catalog.pg_database`) // ForEachRow reports the error.
	if _, err := pgx.ForEachRow(rows, []any{&name, &oid}, func() error { oids[name] = oid; return nil }); err != nil {
		return nil, err
	}
	var all []database
	for i, at := range s.Size.cells() {
		db := database{at: at, name: databaseName(at), oid: s.FirstOID + uint32(i)}
		oid, db.exists = oids[db.name]
		db.ours = oid == db.oid
		all = append(all, db)
	}
	return all, nil
}

// checkRoom refuses a given server that cannot take a new grid, before anything is made.
func (s *state) checkRoom(ctx context.Context, given server) error {
	conn, err := connect(ctx, given.String())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var (
		major, connections int
		mayCreate          bool
	)
	err = conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, current_setting('max_connections')::int,
		       rolsuper OR rolcreatedb AND rolcreaterole
		FROM pg_catalog.pg_roles WHERE rolname = current_user`).Scan(&major, &connections, &mayCreate)
	if err != nil {
		return err
	}
	switch needed := s.processCount()*cell.MinConnections + 10; {
	case major < 15:
		return fmt.Errorf("the server at %s is PostgreSQL %d, and Narugn needs 15 or later; upgrade it, or leave out --pg", given.place(), major)
	case !mayCreate:
		return fmt.Errorf("role %q may not create databases and roles; give it CREATEDB and CREATEROLE", conn.Config().User)
	case connections < needed:
		return fmt.Errorf("the server at %s has max_connections = %d, and a %v grid needs at least %d; raise it, or choose a smaller --grid",
			given.place(), connections, s.Size, needed)
	}
	all, err := s.databases(ctx, conn)
	if err != nil {
		return err
	}
	return checkNamesFree(all)
}

func checkNamesFree(all []database) error {
	for _, db := range all {
		if db.exists && !db.ours {
			return fmt.Errorf("the server already has a database %s, which this grid did not make; rename it, or use another server", db.name)
		}
	}
	return nil
}

// prepareDatabases makes a new grid's databases, going on from where any earlier run stopped.
func (f *folder) prepareDatabases(ctx context.Context) error {
	s, err := parseServer(f.Server)
	if err != nil {
		return err
	}
	conn, err := connect(ctx, f.Server)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	all, err := f.databases(ctx, conn)
	if err != nil {
		return err
	}
	if f.PlacedOn != "" {
		return checkNoneMissing(all)
	}
	if err := checkNamesFree(all); err != nil {
		return err
	}
	// The core is installed once, and the other databases are copies of the first.
	if err := createFirst(ctx, conn, s, all[0]); err != nil {
		return err
	}
	for _, db := range all {
		if !db.exists && db != all[0] {
			if err := db.create(ctx, conn, "TEMPLATE "+all[0].name); err != nil {
				return err
			}
		}
	}
	var settings strings.Builder
	for _, db := range all {
		// Without the check, the work of a killed psql would run on. A server on Windows cannot make it.
		fmt.Fprintf(&settings, `ALTER DATABASE %[1]s SET search_path = "$user", public, narugn_logic, narugn;
			DO $$ BEGIN
				ALTER DATABASE %[1]s SET client_connection_check_interval = '500ms';
			EXCEPTION WHEN invalid_parameter_value THEN NULL;
			END $$;`, db.name)
	}
	_, err = conn.Exec(ctx, settings.String())
	return err
}

func checkNoneMissing(all []database) error {
	for _, db := range all {
		if !db.exists {
			return fmt.Errorf("database %s of cell %v is gone; restore it, or start anew after 'narugn down --delete'", db.name, db.at)
		}
	}
	return nil
}

func createFirst(ctx context.Context, conn *pgx.Conn, s server, db database) error {
	if !db.exists {
		// template1 is preferred, as it is where an administrator provides dblink.
		var options string
		err := conn.QueryRow(ctx, `
			SELECT CASE pg_encoding_to_char(encoding) WHEN 'UTF8' THEN '' ELSE 'TEMPLATE template0 ENCODING UTF8 LOCALE "C"' END
			FROM pg_catalog.pg_database WHERE datname = 'template1'`).Scan(&options)
		if err != nil {
			return err
		}
		if err := db.create(ctx, conn, options); err != nil {
			return err
		}
	}
	config, err := dsn.Parse(s.database(db.name))
	if err != nil {
		return err
	}
	return install.Core(ctx, config)
}

func (db database) create(ctx context.Context, conn *pgx.Conn, options string) error {
	if _, err := conn.Exec(ctx, fmt.Sprintf("CREATE DATABASE %s OID %d %s", db.name, db.oid, options)); err != nil {
		return fmt.Errorf("create database %s: %w", db.name, err)
	}
	return nil
}

// dropDatabases drops from a given server the databases that up made.
func (f *folder) dropDatabases(ctx context.Context) error {
	conn, err := connect(ctx, f.Server)
	if err != nil {
		return fmt.Errorf("%w; nothing was deleted, so run this again when the server is up", err)
	}
	defer conn.Close(ctx)
	all, err := f.databases(ctx, conn)
	if err != nil {
		return err
	}
	for _, db := range all {
		switch {
		case db.ours:
			if _, err := conn.Exec(ctx, "DROP DATABASE "+db.name+" WITH (FORCE)"); err != nil {
				return fmt.Errorf("drop database %s: %w", db.name, err)
			}
		case db.exists:
			f.progress(fmt.Sprintf("Kept database %s, which narugn up did not make.", db.name))
		}
	}
	return nil
}

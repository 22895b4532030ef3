package install

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/golang-migrate/migrate/v4"
	migratedb "github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
)

// migrateUp applies the migrations that the database lacks.
func migrateUp(ctx context.Context, tx pgx.Tx, migrations fs.FS) error {
	source, err := iofs.New(migrations, ".")
	if err != nil {
		return err
	}
	driver := &txDriver{ctx: ctx, tx: tx}
	m, err := migrate.NewWithInstance("embedded", source, "postgres", driver)
	if err != nil {
		return err
	}
	switch err := m.Up(); {
	case err == nil:
		if err := driver.flush(); err != nil {
			return fmt.Errorf("migrate the core: %w", err)
		}
		return nil
	case errors.Is(err, migrate.ErrNoChange):
		return nil
	case errors.Is(err, fs.ErrNotExist): // no migration has the database's version
		version, _, err := driver.Version()
		if err != nil {
			return err
		}
		return grid.Faultf(pgerrcode.FeatureNotSupported,
			"database %q has core schema version %d, from a newer Narugn than this one", tx.Conn().Config().Database, version).
			WithHint("Run the newer release of Narugn.")
	default:
		return fmt.Errorf("migrate the core: %w", err)
	}
}

// txDriver lets golang-migrate work inside the install's transaction, which
// holds the lock. The stock driver commits three times a migration, and after a
// crash its dirty flag cannot say whether the migration ran. Here a version is
// committed with its migration or not at all, so nothing is ever dirty.
type txDriver struct {
	ctx context.Context // golang-migrate passes no context to its driver.
	tx  pgx.Tx
	// The migrations are gathered and sent together, since a fleet is installed a thousand times over.
	scripts bytes.Buffer
	version int
}

func (d *txDriver) Version() (version int, dirty bool, err error) {
	err = d.tx.QueryRow(d.ctx, `SELECT version FROM narugn.schema_migrations`).Scan(&version)
	return version, false, err
}

func (d *txDriver) SetVersion(version int, _ bool) error {
	d.version = version
	return nil
}

func (d *txDriver) Run(migration io.Reader) error {
	_, err := d.scripts.ReadFrom(migration)
	d.scripts.WriteString("\n;\n")
	return err
}

func (d *txDriver) flush() error {
	return define(d.ctx, d.tx, fmt.Sprintf("%s UPDATE narugn.schema_migrations SET version = %d", &d.scripts, d.version))
}

func (*txDriver) Lock() error   { return nil }
func (*txDriver) Unlock() error { return nil }
func (*txDriver) Close() error  { return nil }
func (*txDriver) Drop() error   { return errors.ErrUnsupported }

func (*txDriver) Open(string) (migratedb.Driver, error) { return nil, errors.ErrUnsupported }

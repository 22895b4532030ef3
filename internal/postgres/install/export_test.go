package install

import (
	"context"
	"io/fs"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

type Release = release

func NewRelease(migrations fs.FS, api func(string) (string, error)) Release {
	return release{migrations, api}
}

func (r release) Install(ctx context.Context, config *pgx.ConnConfig) error {
	return r.install(ctx, config)
}

func CheckMajor(major int) error { return server{major: major, encoding: "UTF8"}.check() }

func WithoutContrib() error {
	return database{name: "shop"}.explainDblink(&pgconn.PgError{Code: pgerrcode.UndefinedFile})
}

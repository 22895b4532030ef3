package membership

import (
	"context"
	"net/url"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/postgres/dsn"
)

// maxText bounds each name, connection string and tag, since every cell keeps a copy.
const maxText = 1024

var databaseKey = regexp.MustCompile(`(?:^|\s)dbname\s*=\s*(?:'((?:[^'\\]|\\.)*)'|(\S+))`)

// checkConnstr refuses a password, without repeating the text.
func checkConnstr(what, connstr string) error {
	if len(connstr) > maxText {
		return grid.Faultf(grid.CodeLimit, "%s is longer than %d bytes", what, maxText)
	}
	if dsn.HoldsPassword(connstr) {
		return grid.Faultf(grid.CodeBadParameter, "%s holds a password, and it would be shared with the whole grid", what).
			WithHint("Leave the password out. A cell's process has its own, from --db or a password file.")
	}
	return nil
}

// databaseOf returns the database that a connection string itself names, or "".
// The driver's parser would fill one in from the environment.
func databaseOf(connstr string) string {
	if strings.Contains(connstr, "://") {
		if parsed, err := url.Parse(connstr); err == nil {
			return strings.TrimPrefix(parsed.Path, "/")
		}
	}
	if match := databaseKey.FindStringSubmatch(connstr); match != nil {
		return strings.NewReplacer(`\'`, `'`, `\\`, `\`).Replace(match[1] + match[2])
	}
	return ""
}

// followMove notices a cell whose database is now on another PostgreSQL server, as after a restore.
// A connstr that named the old host and port gets the new. One that the operator worded cannot be guessed.
func (s *Service) followMove(ctx context.Context, conn *pgx.Conn, self *wire.Record) (moved bool, err error) {
	var was string
	if err := conn.QueryRow(ctx, `SELECT coalesce(found_at, '') FROM narugn.cell`).Scan(&was); err != nil {
		return false, err
	}
	now := dsn.Server(conn.Config())
	switch {
	case was == now:
		return false, nil
	case was == "" || self.GetServer().GetConnstr() == "":
	case was == self.GetServer().GetConnstr():
		self.Server.Connstr = now
	default:
		s.Logger.Warn("the database has a new address: if clients need another connstr, configure the cell again with it",
			"was", was, "now", now, "connstr", self.GetServer().GetConnstr())
	}
	return was != "", noteFoundAt(ctx, conn)
}

func noteFoundAt(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `UPDATE narugn.cell SET found_at = $1`, dsn.Server(conn.Config()))
	return err
}

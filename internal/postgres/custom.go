package postgres

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgreSQL does not list a session's custom settings, such as app.user_id, and cannot forget one. So a connection
// keeps the names that it has been given, and watches those that the database's functions may set.

//go:embed custom.sql
var settableSQL string

// NoteCustom takes the name of a setting that the session may come to have.
func (c *Conn) NoteCustom(name string) {
	if strings.Contains(name, ".") && !slices.Contains(c.custom, name) {
		c.custom = append(c.custom, name)
	}
}

// watch takes the result of settableSQL.
func (c *Conn) watch(settable *pgconn.Result) {
	for _, row := range settable.Rows {
		c.watched = append(c.watched, string(row[0]))
	}
}

// gainedCustom reports whether a function has left a custom setting in a session that has been reset, or may have.
func (c *Conn) gainedCustom() bool {
	names := slices.DeleteFunc(slices.Clone(c.watched), func(name string) bool { return slices.Contains(c.custom, name) })
	if len(names) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	var gained bool
	err := c.pgx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_catalog.unnest($1::pg_catalog.text[]) AS name
		WHERE pg_catalog.current_setting(name, true) OPERATOR(pg_catalog.=) '')`, names).Scan(&gained)
	return gained || err != nil
}

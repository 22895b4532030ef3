package postgres

import (
	"context"
	_ "embed"
	"slices"
	"strings"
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

// Watch finds the custom settings that the database's functions may set. Call it on a new connection that is to be recycled.
// It costs a cold backend about as much as its start does.
func (c *Conn) Watch() {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	// A login that may not read pg_proc can still work, and the driver closes a connection that has failed.
	for _, row := range c.pgx.PgConn().ExecParams(ctx, settableSQL, nil, nil, nil, nil).Read().Rows {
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

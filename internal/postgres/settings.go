package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
)

// Suits reports whether work with these settings would find the session as a new one.
// No reset makes a setting such as app.user_id unknown again: it would read as empty, and not as NULL.
// Nor does one have PL/pgSQL read a function again.
func (c *Conn) Suits(settings caller.Settings) bool {
	return (c.dialect == nil || *c.dialect == dialectOf(settings)) && !slices.ContainsFunc(c.custom, func(name string) bool { return !settings.Has(name) })
}

// dialect is the settings under which PL/pgSQL reads a function's strings and the types of its variables, once in a session.
type dialect struct{ strings, quotes, searchPath string }

func dialectOf(settings caller.Settings) dialect {
	return dialect{
		cmp.Or(settings.Get("standard_conforming_strings"), "on"), cmp.Or(settings.Get("backslash_quote"), "safe_encoding"), settings.Get("search_path"),
	}
}

// note remembers what settings leave in the session for good.
func (c *Conn) note(settings caller.Settings) {
	if c.dialect == nil {
		c.dialect = new(dialectOf(settings))
	}
	for name := range settings.All() {
		c.NoteCustom(name)
	}
}

// begin starts a pipeline that leaves the session with the work's settings and nothing else.
func (c *Conn) begin(ctx context.Context, work Work, repeated bool) (*pipeline, error) {
	if !repeated && !c.Reset() {
		return nil, NotRun("the connection to its database broke")
	}
	settings, err := c.withoutLacks(ctx, work)
	if err != nil {
		return nil, err
	}
	changes := c.changesTo(settings)
	c.dirty = true
	if changes.plain && c.steps == 0 && (work.Mode == ReadOnly || work.Mode == Commit) {
		p := c.newPipeline()
		p.own(changes.commands...)
		return p, nil
	}
	var calls []string
	params := changes.values
	if repeated {
		calls = append(calls, "pg_catalog.pg_advisory_unlock_all(), pg_catalog.set_config('session_authorization', NULL, false)")
		if c.hasRole {
			calls = append(calls, "pg_catalog.set_config('role', NULL, false)")
		}
	}
	for i := 1; i < len(params); i += 2 {
		calls = append(calls, fmt.Sprintf("pg_catalog.set_config($%d, $%d, false)", i, i+1))
	}
	switch p := c.newPipeline(); {
	case c.steps > 0:
		if p.own(newCommand("SAVEPOINT "+savepoint(c.steps)), resetRole, resetSettings); len(calls) > 0 {
			p.statement(Text("SELECT "+strings.Join(calls, ", "), params...), Commit, false)
		}
		return p, nil
	case repeated:
		p.own(begin, discardTemp, resetSettings)
		p.statement(Text("SELECT "+strings.Join(calls, ", "), params...), Repeat, false)
		p.own(commit)
		return p, nil
	case len(calls) > 0:
		// In a transaction of their own, so that they decide how the work's begins.
		p.own(begin)
		p.statement(Text("SELECT "+strings.Join(calls, ", "), params...), Commit, false)
		p.own(commit)
		fallthrough
	default:
		return p, nil
	}
}

// mayLack are the caller's settings that name something which a cell need not have, each with
// a pattern for the SQL that it can affect. A fleet's servers seldom all have the same locales.
var mayLack = map[string]string{
	"lc_monetary":                "money|to_char|to_number",
	"lc_numeric":                 "to_char|to_number",
	"lc_time":                    "to_char|to_date|to_timestamp",
	"default_text_search_config": "tsvector|tsquery|ts_headline|ts_debug|ts_config|@@",
}

//go:embed mentions.sql
var mentionsSQL string

// learnLacks finds the settings whose values this database refuses, and reports whether there is a new one.
func (c *Conn) learnLacks(ctx context.Context, settings caller.Settings) (learnt bool) {
	for name, value := range settings.All() {
		if mayLack[name] == "" || c.lacks[name] == value || c.defaults[name] == value || !c.Reset() {
			continue
		}
		if c.refuses(ctx, name, value) {
			c.lacks[name], learnt = value, true
		}
	}
	return learnt
}

func (c *Conn) refuses(ctx context.Context, name, value string) bool {
	_, err := c.pgx.Exec(ctx, "SELECT pg_catalog.set_config($1, $2, true)", name, value)
	return err != nil && grid.AsFault(Fault(err)).GetCode() == pgerrcode.InvalidParameterValue
}

// withoutLacks leaves out the settings that this database cannot take, provided that they cannot affect the work.
func (c *Conn) withoutLacks(ctx context.Context, work Work) (caller.Settings, error) {
	settings := work.Settings
	for name, value := range c.lacks {
		if settings.Get(name) != value {
			continue
		}
		var texts []string
		for _, s := range work.Statements {
			texts = append(texts, s.SQL)
		}
		var matters bool
		if err := c.pgx.QueryRow(ctx, mentionsSQL, mayLack[name], texts).Scan(&matters); err != nil {
			return nil, failure(ctx, Fault(err), true)
		}
		switch {
		case !matters:
			settings = settings.Without(name)
		case c.refuses(ctx, name, value):
			return nil, grid.Faultf(pgerrcode.InvalidParameterValue, "it cannot take the caller's %s, %q, and the answer may depend on that", name, value).
				WithHint("SET %s to a value that every cell has, or install this one where it is missing.", name)
		default:
			delete(c.lacks, name) // it has been installed since
		}
	}
	return settings, nil
}

// Expect readies the connection for settings that will be set through the driver. Call it outside a transaction.
func (c *Conn) Expect(ctx context.Context, settings caller.Settings) {
	c.learnLacks(ctx, settings)
	c.note(settings)
}

// Usable returns those of the expected settings under which a script can run in this database.
func (c *Conn) Usable(ctx context.Context, settings caller.Settings, script string) (caller.Settings, error) {
	return c.withoutLacks(ctx, Work{Settings: settings, Statements: []Statement{{SQL: script}}})
}

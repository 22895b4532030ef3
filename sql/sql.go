// Package sql holds the SQL API: the functions and views of schema narugn, one file a topic.
//
// The files are text/template sources, run in the order of their names after base.sql.
// They are run again at each upgrade, so every statement in them can be repeated.
// request.tmpl holds the function bodies that talk to the cell's process.
package sql

import (
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/caller"
)

//go:embed *.sql request.tmpl
var sources embed.FS

const (
	first = "base.sql"
	last  = "rights.sql"
)

// Script returns the whole API for a database whose dblink extension is in the given schema.
func Script(dblinkSchema string) (string, error) {
	if strings.Contains(dblinkSchema, "$") {
		return "", fmt.Errorf("dblink is in schema %q, and a name with $ cannot be used in function bodies: move it with ALTER EXTENSION dblink SET SCHEMA", dblinkSchema)
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"dblink": func() string { return pgx.Identifier{dblinkSchema}.Sanitize() },
		// The values of the settings that make a caller, and those that a job keeps, by name.
		"callerSettings": func() string { return "ARRAY[" + each(caller.Names, "current_setting('%[1]s', true)") + "]" },
		"jobSettings":    jobSettings,
		"timeouts":       func() string { return each(caller.Timeouts, "'%s'") },
		"ask": func(op, args, columns string) request {
			return request{Op: "'" + op + "'", Args: args, Columns: columns}
		},
	}).ParseFS(sources, "*")
	if err != nil {
		return "", fmt.Errorf("read the SQL API: %w", err)
	}
	topics, err := fs.Glob(sources, "*.sql")
	if err != nil {
		return "", fmt.Errorf("list the SQL API: %w", err)
	}
	topics = slices.DeleteFunc(topics, func(name string) bool { return name == first || name == last })

	var script strings.Builder
	for _, name := range slices.Concat([]string{first}, topics, []string{last}) {
		if err := templates.ExecuteTemplate(&script, name, nil); err != nil {
			return "", fmt.Errorf("write the SQL API: %w", err)
		}
	}
	return script.String(), nil
}

func each(names []string, format string) string {
	items := make([]string, len(names))
	for i, name := range names {
		items[i] = fmt.Sprintf(format, name)
	}
	return strings.Join(items, ", ")
}

// request is what a function asks of the cell's process.
type request struct {
	Op      string // an SQL expression for the name that the process serves it under
	Args    string // an SQL expression of type json
	Columns string // the column definition list of the answer's rows
	Link    string // an SQL expression for the connection to use, if that is open, in place of the current role's
	Step    string // an SQL condition under which the request is a step of the transaction's change
}

// Through names a connection to prefer.
func (r request) Through(link string) request {
	r.Link = link
	return r
}

// StepIf makes the request a step of the transaction's change, under a condition.
func (r request) StepIf(condition string) request {
	r.Step = condition
	return r
}

// jobSettings returns an expression for the session's settings, less those that have their usual value.
func jobSettings() string {
	var pairs []string
	for _, name := range caller.Meaning {
		value := fmt.Sprintf("current_setting('%s')", name)
		if caller.Usual.Has(name) {
			value = fmt.Sprintf("nullif(%s, '%s')", value, caller.Usual.Get(name))
		}
		pairs = append(pairs, fmt.Sprintf("'%s', %s", name, value))
	}
	return "jsonb_strip_nulls(jsonb_build_object(" + strings.Join(pairs, ", ") + "))"
}

package onedb

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/service/calls"
)

// stepChecks find the differences between cells that a result's shape does not show, and that would make the answer wrong.
type stepChecks struct {
	cells []calls.Check
	// login is for the cell that combines, if the plan was made on another.
	login []calls.Check
}

func (r *run) makeChecks(db *database) error {
	r.checks = map[*planner.Step]stepChecks{}
	plan := r.plan
	for i, program := range append(slices.Clone(plan.Values), &plan.Program, plan.Recoded) {
		if program == nil || program.SQL == "" && r.options.OneCell {
			continue
		}
		for _, step := range program.Steps {
			checks, err := r.checksFor(db, step, program.SQL != "", plan.ParamOIDs(min(i, len(plan.Values))))
			if err != nil {
				return withoutPosition(err)
			}
			r.checks[step] = checks
		}
	}
	return nil
}

func (r *run) checksFor(db *database, step *planner.Step, gathered bool, params []uint32) (checks stepChecks, err error) {
	var types, onLogin, tables []string
	for i, t := range step.Columns {
		collation, named := "NULL", "NULL"
		if t.Collation != "" && slices.Contains(step.Ordered, i) {
			collation, named = collationOfColumn(i), literal(t.Collation)
		}
		if t.Domain != "" {
			types = append(types, typeOfColumn(i)+"::pg_catalog.text")
			onLogin = append(onLogin, "pg_catalog.to_regtype("+literal(t.Domain)+")::pg_catalog.text")
		}
		switch {
		case t.BuiltIn() && collation == "NULL":
		case gathered:
			types = append(types, "narugn._type_definition("+typeOfColumn(i)+", "+collation+")")
			onLogin = append(onLogin, "narugn._type_definition(pg_catalog.to_regtype("+literal(t.SQL)+"), "+named+")")
		case db.typeOf(t.OID).composite: // Its text has no names of fields.
			types = append(types, "narugn._type_definition("+typeOfColumn(i)+", NULL)")
		default:
			types = append(types, typeOfColumn(i)+"::pg_catalog.text")
		}
	}
	for _, layout := range step.Layouts {
		values, err := db.layoutSQL(layout)
		if err != nil {
			return checks, err
		}
		tables = append(tables, values...)
	}
	add := func(sql string) {
		var a *answer
		if err == nil {
			a, err = db.query(withNulls(sql, params))
		}
		if err == nil {
			checks.cells = append(checks.cells, calls.Check{SQL: sql, Want: a.rows[0][0], Model: r.m.Name(r.model)})
		}
	}
	if types != nil {
		add(about(step.SQL, len(step.Columns), joined(types)))
	}
	if err == nil && onLogin != nil && r.model != r.m.Self.At {
		checks.login = []calls.Check{{SQL: "SELECT " + joined(onLogin), Want: checks.cells[0].Want, Model: checks.cells[0].Model}}
	}
	if tables != nil {
		add("SELECT " + joined(tables))
	}
	return checks, err
}

// layoutSQL returns expressions that have the same values on two cells if those agree on a layout.
func (d *database) layoutSQL(l planner.Layout) (values []string, err error) {
	list := func(what string, names []string, order string) {
		name, filter := literal(l.Table.String()), ""
		if names != nil {
			filter = " AND attname = ANY (" + literal(textArray(names)) + ")"
		}
		values = append(values, name+" || ARRAY(SELECT "+what+" FROM pg_catalog.pg_attribute WHERE attrelid = pg_catalog.to_regclass("+name+
			") AND attnum > 0 AND NOT attisdropped"+filter+" ORDER BY "+order+")::pg_catalog.text")
	}
	switch {
	case l.Order:
		list("attname", nil, "attnum")
	case l.Names:
		list("attname", nil, "attname")
	case l.Hidden != nil:
		list("attname", l.Hidden, "attname")
	}
	if l.Plain {
		values = append(values, plainViewSQL(l.Table))
	}
	var composites []string
	for _, c := range l.Values {
		if err := d.learn([]uint32{c.Type}); err != nil {
			return nil, err
		}
		if d.typeOf(c.Type).composite {
			composites = append(composites, c.Name)
		}
	}
	if composites != nil {
		list("narugn._type_definition(atttypid, NULL)", composites, "attname")
	}
	return values, nil
}

func joined(values []string) string {
	return "pg_catalog.array_to_string(ARRAY[" + strings.Join(values, ", ") + "], '; ')"
}

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// literal writes a string that reads the same under any settings.
func literal(text string) string { return "E'" + literalEscapes.Replace(text) + "'" }

// withoutPosition is for an error in SQL that the user has not written.
func withoutPosition(err error) error {
	if err == nil || grid.AsFault(err).GetPosition() == 0 {
		return err
	}
	fault := proto.CloneOf(grid.AsFault(err))
	fault.Position = 0
	return fault
}

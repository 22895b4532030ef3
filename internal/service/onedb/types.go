package onedb

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// arrayOf has the types that are gathered in binary, with the type of an array of each. Any other is gathered as text.
var arrayOf = map[uint32]uint32{
	pgtype.BoolOID: pgtype.BoolArrayOID, pgtype.ByteaOID: pgtype.ByteaArrayOID, pgtype.OIDOID: pgtype.OIDArrayOID,
	pgtype.Int2OID: pgtype.Int2ArrayOID, pgtype.Int4OID: pgtype.Int4ArrayOID, pgtype.Int8OID: pgtype.Int8ArrayOID,
	pgtype.Float4OID: pgtype.Float4ArrayOID, pgtype.Float8OID: pgtype.Float8ArrayOID, pgtype.NumericOID: pgtype.NumericArrayOID,
	pgtype.TextOID: pgtype.TextArrayOID, pgtype.VarcharOID: pgtype.VarcharArrayOID, pgtype.BPCharOID: pgtype.BPCharArrayOID, pgtype.NameOID: pgtype.NameArrayOID,
	pgtype.DateOID: pgtype.DateArrayOID, pgtype.TimeOID: pgtype.TimeArrayOID, pgtype.IntervalOID: pgtype.IntervalArrayOID,
	pgtype.TimestampOID: pgtype.TimestampArrayOID, pgtype.TimestamptzOID: pgtype.TimestamptzArrayOID,
	pgtype.UUIDOID: pgtype.UUIDArrayOID, pgtype.InetOID: pgtype.InetArrayOID, pgtype.JSONOID: pgtype.JSONArrayOID, pgtype.JSONBOID: pgtype.JSONBArrayOID,
}

var collatable = []uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID}

// typesSQL describes each type, or the base type of a domain.
const typesSQL = `WITH RECURSIVE base(asked, id) AS (SELECT id, id FROM pg_catalog.unnest($1::pg_catalog.oid[]) AS id
	UNION ALL SELECT asked, typbasetype FROM base JOIN pg_catalog.pg_type ON oid = id WHERE typtype = 'd')
	SELECT asked, id, pg_catalog.format_type(id, -1), pg_catalog.format_type(asked, -1), typcollation <> 0,
	       id >= 10000 AND (typtype NOT IN ('b', 'e') OR typcategory = 'A'), typtype = 'p' AND typname <> 'void',
	       asked <> id AND EXISTS (SELECT FROM pg_catalog.pg_operator WHERE asked IN (oprleft, oprright)),
	       'C' IN (typcategory, (SELECT e.typcategory FROM pg_catalog.pg_type AS e WHERE e.oid = t.typelem))
	  FROM base JOIN pg_catalog.pg_type AS t ON oid = id WHERE typtype <> 'd'`

// database is the model cell as the planner asks it.
type database struct {
	*run
	// refused is the last query that it has refused.
	refused *calls.Query
	types   map[uint32]typeFacts
}

type typeFacts struct {
	planner.Type
	ownName    string // a domain's
	collatable bool
	composite  bool // or an array of those
}

func (d *database) query(query calls.Query) (*answer, error) {
	a, err := d.ask(d.model, query)
	if err != nil {
		d.refused = &query
	}
	return a, err
}

// learn looks up the types that are not known yet.
func (d *database) learn(oids []uint32) error {
	var unknown []string
	for _, oid := range oids {
		if _, known := d.types[oid]; !known && arrayOf[oid] == 0 {
			unknown = append(unknown, fmt.Sprint(oid))
		}
	}
	if unknown == nil {
		return nil
	}
	a, err := d.query(calls.Query{Statement: postgres.Text(typesSQL, textArray(unknown))})
	if d.types == nil {
		d.types = map[uint32]typeFacts{}
	}
	for _, row := range a.rows {
		d.types[atoi(row[0])] = typeFacts{planner.Type{OID: atoi(row[1]), SQL: row[2], Nested: row[5] == "t", Pseudo: row[6] == "t", Overloaded: row[7] == "t"}, row[3], row[4] == "t", row[8] == "t"}
	}
	return err
}

func (d *database) typeOf(oid uint32) typeFacts {
	if t, known := d.types[oid]; known {
		return t
	}
	return typeFacts{Type: planner.Type{OID: oid, SQL: rpc.TypeName(oid)}, collatable: slices.Contains(collatable, oid)}
}

// Describe implements [planner.Database].
func (d *database) Describe(sql string, params []uint32) (described planner.Description, err error) {
	a, err := d.query(calls.Query{Statement: postgres.Statement{SQL: sql, ParamOIDs: params}, Describe: true, Writes: true})
	if err != nil {
		return described, err
	}
	shape := withOwnTypes(a.shape)
	if err := d.learn(slices.DeleteFunc(slices.Concat(shape.Params, shape.Types), rpc.BuiltIn)); err != nil {
		return described, err
	}
	for _, oid := range shape.Params {
		described.Params = append(described.Params, planner.Type{OID: oid, SQL: d.typeOf(oid).ownName})
	}
	if shape.ReturnsRows {
		described.Columns = []planner.Column{}
	}
	for _, c := range shape.Columns {
		described.Columns = append(described.Columns, planner.Column{Name: c.Name, Type: d.typeOf(c.OID).Type, Modifier: c.Modifier, Size: c.Size})
	}
	return described, nil
}

// about returns a query of one row, which computes things from the types of another's columns without running that.
func about(sql string, columns int, values ...string) string {
	names := make([]string, columns)
	for i := range names {
		names[i] = columnName(i)
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM (SELECT) AS one LEFT JOIN (\n" + sql + "\n) AS part(" + strings.Join(names, ", ") + ") ON false"
}

func columnName(i int) string { return fmt.Sprint("c", i+1) }

func typeOfColumn(i int) string { return "pg_catalog.pg_typeof(" + columnName(i) + ")" }

// collationOfColumn works for any type, since a cast keeps the collation.
func collationOfColumn(i int) string {
	return "pg_catalog.pg_collation_for(" + columnName(i) + "::pg_catalog.text)"
}

func withNulls(sql string, params []uint32) calls.Query {
	return calls.Query{Statement: postgres.Statement{SQL: sql, ParamOIDs: params, Params: make([][]byte, len(params))}}
}

// Types implements [planner.Database].
func (d *database) Types(sql string, params []uint32, columns int) ([]planner.Type, error) {
	values := make([]string, columns)
	for i := range values {
		values[i] = "pg_catalog.concat(" + typeOfColumn(i) + "::pg_catalog.oid, ' ', " + collationOfColumn(i) + ")"
	}
	a, err := d.query(withNulls(about(sql, columns, values...), params))
	if err != nil {
		return nil, withoutPosition(err)
	}
	oids, collations := make([]uint32, columns), make([]string, columns)
	for i, value := range a.rows[0] {
		oid, collation, _ := strings.Cut(value, " ")
		oids[i], collations[i] = atoi(oid), collation
	}
	if err := d.learn(oids); err != nil {
		return nil, err
	}
	types := make([]planner.Type, columns)
	for i, oid := range oids {
		t := d.typeOf(oid)
		if types[i] = t.Type; t.collatable {
			types[i].Collation = collations[i]
		}
		if t.OID != oid {
			types[i].Domain = t.ownName
		}
	}
	return types, nil
}

package load

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// column is one column of a table.
type column struct {
	Name, Bare     string // quoted where needed, and not
	TypeOID        uint32
	Type, BareType string // with and without a length or precision
	Generated      bool
	Numeric        bool
	Composite      bool // or an array of such
}

func (c *column) integer() bool {
	return c.TypeOID == pgtype.Int2OID || c.TypeOID == pgtype.Int4OID || c.TypeOID == pgtype.Int8OID
}

func findColumn(columns []column, name string) *column {
	if i := slices.IndexFunc(columns, func(c column) bool { return c.Name == name }); i >= 0 {
		return &columns[i]
	}
	return nil
}

const columnsSQL = `SELECT pg_catalog.quote_ident(attname), attname::pg_catalog.text, atttypid,
       pg_catalog.format_type(atttypid, atttypmod), pg_catalog.format_type(atttypid, -1), attgenerated <> '', t.typcategory = 'N',
       t.typcategory = 'C' OR EXISTS (SELECT FROM pg_catalog.pg_type AS e WHERE e.oid = t.typelem AND e.typcategory = 'C')
  FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type AS t ON t.oid = atttypid
 WHERE attrelid = $1::pg_catalog.text::pg_catalog.regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

func (a *attempt) columns(ctx context.Context, table string) ([]column, error) {
	rows, _ := a.conn.Query(ctx, columnsSQL, table) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowToStructByPos[column])
}

// count runs a query that gives one number, without keeping it prepared.
func (a *attempt) count(ctx context.Context, sql string) (n int64, err error) {
	err = a.conn.QueryRow(ctx, sql, pgx.QueryExecModeExec).Scan(&n)
	return n, err
}

// cast converts a value directly where PostgreSQL knows how, and otherwise through its text, as from one enum to another.
func (a *attempt) cast(ctx context.Context, value string, from, to uint32, typeName string) (string, error) {
	direct := from == to
	if !direct {
		err := a.conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_cast WHERE castsource = $1 AND casttarget = $2)", from, to).Scan(&direct)
		if err != nil {
			return "", err
		}
	}
	if !direct {
		value += "::pg_catalog.text"
	}
	return fmt.Sprintf("CAST(%s AS %s)", value, typeName), nil
}

// conversion returns the expression that gives a column its new type, and a condition
// that holds for the values that this would alter: those that do not come back as they were.
func (a *attempt) conversion(ctx context.Context, from, to column) (value, altered string, err error) {
	if value, err = a.cast(ctx, from.Name, from.TypeOID, to.TypeOID, to.Type); err != nil {
		return "", "", err
	}
	back, err := a.cast(ctx, value, to.TypeOID, from.TypeOID, from.Type)
	if err != nil {
		return "", "", err
	}
	altered = fmt.Sprintf(`%s::pg_catalog.text COLLATE pg_catalog."C" IS DISTINCT FROM %s::pg_catalog.text`, from.Name, back)
	switch {
	case from.Numeric && to.Numeric: // 1.5 and 1.50 are one number
		altered = fmt.Sprintf("CASE WHEN %s THEN %s::pg_catalog.text::numeric <> %s::pg_catalog.text::numeric END", altered, from.Name, value)
	case from.Composite && to.Composite: // their text has no field names
		altered += fmt.Sprintf(" OR pg_catalog.to_jsonb(%s) IS DISTINCT FROM pg_catalog.to_jsonb(%s)", from.Name, value)
	}
	return value, altered, nil
}

package gridport

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/postgres"
)

// maxBareNames is how many names are looked past before a query is taken to be the grid's.
const maxBareNames = 100

const (
	hideUserSchemasSQL = `SELECT pg_catalog.set_config('search_path', 'pg_catalog', true)`
	// schemaOfSQL finds where the search path has a collation ($2) or a type.
	schemaOfSQL = `SELECT n.oid::pg_catalog.regnamespace::pg_catalog.text FROM pg_catalog.pg_namespace AS n WHERE n.oid IN (
		SELECT typnamespace FROM pg_catalog.pg_type WHERE NOT $2 AND typname = $1::pg_catalog.name AND pg_catalog.pg_type_is_visible(oid)
		UNION ALL
		SELECT collnamespace FROM pg_catalog.pg_collation WHERE $2 AND collname = $1::pg_catalog.name AND pg_catalog.pg_collation_is_visible(oid))`
)

// needsUserSchemas reports whether a statement, refused with only pg_catalog in sight, lacks more than
// names that read nothing: types, collations, and values such as 'orders'::regclass. A parse stops at
// its first fault, so each such name is put out of the way in turn, to see what lies behind it.
func needsUserSchemas(ctx context.Context, conn *pgx.Conn, statement postgres.Statement, refusal *pgconn.PgError) (bool, error) {
	for range maxBareNames {
		if !onlyNames(refusal) {
			break
		}
		rewritten, err := withoutBareName(ctx, conn, statement.SQL, byteOffset(statement.SQL, refusal.Position))
		if err != nil || rewritten == statement.SQL {
			return err == nil, err
		}
		statement.SQL = rewritten
		err = parseWithCatalogsOnly(ctx, conn, statement)
		var refused bool
		if refusal, refused = errors.AsType[*pgconn.PgError](err); !refused {
			return false, err
		}
	}
	return true, nil
}

func onlyNames(refusal *pgconn.PgError) bool {
	return refusal.Code == pgerrcode.UndefinedTable || refusal.Code == pgerrcode.UndefinedObject || strings.HasPrefix(refusal.Routine, "reg")
}

// byteOffset converts an error's position, which counts characters from 1. No position is the end of the text.
func byteOffset(text string, position int32) int {
	for offset := range text {
		if position--; position == 0 {
			return offset
		}
	}
	return len(text)
}

// withoutBareName rewrites the name at an offset so that it needs no search path. The result is only
// for parsing, and is sql itself if there is no such name.
func withoutBareName(ctx context.Context, conn *pgx.Conn, sql string, offset int) (string, error) {
	w := newWords(sql[offset:])
	isCollation := w.accept("COLLATE")
	token := w.take()
	before, after := sql[:offset+token.Offset], sql[offset+token.Offset+len(token.Text):]
	if token.Kind == sqltext.Literal {
		if strings.HasPrefix(token.Text, "'{") {
			return before + " '{}'" + after, nil
		}
		return before + " '0'" + after, nil // Every reg type takes a number, and does not look it up.
	}
	name, ok := identifier(token)
	if !ok {
		return sql, nil
	}
	var schema string
	err := conn.QueryRow(ctx, schemaOfSQL, name, isCollation).Scan(&schema)
	if errors.Is(err, pgx.ErrNoRows) {
		return sql, nil
	}
	return before + " " + schema + "." + token.Text + after, err
}

func parseWithCatalogsOnly(ctx context.Context, conn *pgx.Conn, statement postgres.Statement) error {
	pipeline := conn.PgConn().StartPipeline(ctx)
	pipeline.SendQueryParams(prepareToParseSQL, nil, nil, nil, nil)
	pipeline.SendQueryParams(hideUserSchemasSQL, nil, nil, nil, nil)
	pipeline.SendPrepare("", statement.SQL, statement.ParamOIDs)
	return errors.Join(pipeline.Sync(), pipeline.Close())
}

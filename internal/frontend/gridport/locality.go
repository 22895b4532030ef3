package gridport

import (
	"context"
	_ "embed"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
)

//go:embed locality.sql
var usesUserObjectsSQL string

// prepareToParseSQL sets a short lock timeout: what another session has locked
// is all but surely a user's table, and the cells report a real wait better.
const prepareToParseSQL = `SELECT pg_catalog.set_config('transaction_read_only', 'on', true),
	pg_catalog.set_config('lock_timeout', '500', true), pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true)`

// maxGridQueries is how many queries a session remembers to be the grid's.
const maxGridQueries = 1024

var querySeed = maphash.MakeSeed()

// tableReaders are PostgreSQL's own functions that read whatever table or query they are given.
var tableReaders = []string{
	"query_to_xml", "query_to_xml_and_xmlschema", "table_to_xml", "table_to_xml_and_xmlschema",
	"schema_to_xml", "schema_to_xml_and_xmlschema", "database_to_xml", "database_to_xml_and_xmlschema",
	"ts_stat", "ts_rewrite", "pg_sequence_last_value",
}

// callSites lists what a statement's text may call. It errs on the side of more.
type callSites struct {
	schemas, names []string // "" for a name with no schema
	types          []string // what it may cast to, without the schema
	// opaque is set if it has a name that only PostgreSQL can read, or an operator of a user's schema.
	opaque bool
}

func findCalls(sql string) (found callSites) {
	var back [2]sqltext.Token // the tokens before this one, nearest first
	for w := newWords(sql); !w.atEnd(); {
		token := w.take()
		name, isName := identifier(token)
		if typeName, ok := castTarget(token, back[0], *w); ok {
			found.types = append(found.types, typeName)
		} else if isName && w.next.Kind == sqltext.Literal { // as in date '2024-03-04'
			found.types = append(found.types, name)
		}
		switch {
		case token.Kind == sqltext.QuotedName && back[0].Is("&") && back[1].Is("U"):
			found.opaque = true
		case isName && back[0].Is("(") && back[1].Is("OPERATOR") && name != "pg_catalog":
			found.opaque = true
		case isName && w.next.Is("(") && !back[0].Is("AS"):
			schema := ""
			if back[0].Is(".") {
				schema, _ = identifier(back[1])
			}
			found.schemas, found.names = append(found.schemas, schema), append(found.names, name)
		}
		back = [2]sqltext.Token{token, back[0]}
	}
	return found
}

// castTarget returns the name of the type that follows token, if that is the end of :: or may be the AS of a CAST.
func castTarget(token, before sqltext.Token, ahead words) (string, bool) {
	isColons := token.Is(":") && before.Is(":")
	if !isColons && !token.Is("AS") {
		return "", false
	}
	name, ok := identifier(ahead.take())
	for ok && ahead.accept(".") {
		name, ok = identifier(ahead.take())
	}
	return name, ok && (isColons || ahead.acceptAny(")", "(", "[", "ARRAY"))
}

func (c callSites) has(name string) bool { return slices.Contains(c.names, name) }

// isLocal reports whether a query uses nothing but the catalogs, and so is for
// this cell alone. In doubt it is the grid's: that at worst adds the column c,
// while the opposite mistake would pass one cell's answer off as the whole.
func (s *session) isLocal(ctx context.Context, who caller.Session, statement postgres.Statement) (bool, error) {
	key := maphash.String(querySeed, statement.SQL)
	if s.gridQueries[key] {
		return false, nil
	}
	sites := findCalls(statement.SQL)
	if sites.opaque || slices.ContainsFunc(tableReaders, sites.has) {
		return false, nil
	}
	conn, settings, err := s.db.Acquire(ctx, who, "narugn", "locality")
	if err != nil {
		return false, err
	}
	defer conn.Release()
	if err := conn.Apply(ctx, settings); err != nil {
		return false, err
	}
	uses, err := usesUserObjects(ctx, conn.Driver(), statement, sites)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code != pgerrcode.SyntaxError {
		return false, nil // What it names may exist on other cells.
	}
	if uses {
		if len(s.gridQueries) >= maxGridQueries {
			clear(s.gridQueries)
		}
		s.gridQueries[key] = true
	}
	return !uses, err
}

// usesUserObjects has PostgreSQL parse a statement, without running it, and
// looks at what that touched. Then it has it parse again with only pg_catalog
// in sight, which finds operators and functions that are not written as calls.
func usesUserObjects(ctx context.Context, conn *pgx.Conn, statement postgres.Statement, sites callSites) (bool, error) {
	pipeline := conn.PgConn().StartPipeline(ctx)
	defer pipeline.Close()
	pipeline.SendQueryParams(prepareToParseSQL, nil, nil, nil, nil)
	pipeline.SendPrepare("", statement.SQL, statement.ParamOIDs)
	pipeline.SendQueryParams(usesUserObjectsSQL, [][]byte{textArray(sites.schemas), textArray(sites.names), textArray(sites.types), []byte(statement.SQL)}, nil, nil, nil)
	pipeline.SendQueryParams(hideUserSchemasSQL, nil, nil, nil, nil)
	pipeline.SendPrepare("", statement.SQL, statement.ParamOIDs)
	if err := pipeline.Sync(); err != nil {
		return false, err
	}
	var uses bool
	for range 4 {
		reply, err := pipeline.GetResults()
		if reader, ok := reply.(*pgconn.ResultReader); ok {
			result := reader.Read()
			err = result.Err
			uses = uses || len(result.Rows) == 1 && string(result.Rows[0][0]) == "t"
		}
		if err != nil {
			return false, err
		}
	}
	_, err := pipeline.GetResults()
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if uses && refused {
		return true, nil
	} else if !refused {
		return uses, err
	}
	if err := pipeline.Close(); err != nil {
		return false, err
	}
	return needsUserSchemas(ctx, conn, statement, refusal)
}

// textArray writes a text[] parameter.
func textArray(texts []string) []byte {
	encoded, _ := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, append([]string{}, texts...), nil) // Strings always encode.
	return encoded
}

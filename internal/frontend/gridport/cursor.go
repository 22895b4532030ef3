package gridport

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgproto3"
)

// declare is DECLARE. Its query starts at the first FETCH, which says in what
// formats the client wants the rows, unless a write or a commit comes first.
type declare struct {
	name         string
	query        query
	hold, binary bool
}

func (c declare) describe(ctx context.Context, s *session, declared []uint32) (*description, error) {
	d, err := c.query.describe(ctx, s, declared)
	if err != nil {
		return nil, err
	}
	return &description{params: d.params}, nil
}

func (c declare) run(ctx context.Context, s *session, p *portal, _ int64) (string, error) {
	if s.tx.status == idle && !c.hold {
		return "", outsideBlock("DECLARE CURSOR")
	}
	cursor := &portal{
		statement:    &statement{command: c.query, declared: p.statement.declared},
		params:       p.params,
		paramFormats: p.paramFormats,
		bytes:        p.bytes + len(c.query.sql),
		cursor:       true,
		hold:         c.hold,
		settings:     s.tx.scope.now,
	}
	if c.binary {
		cursor.resultFormats = formats{pgproto3.BinaryFormat}
	}
	if _, err := s.description(ctx, cursor.statement); err != nil {
		return "", err
	}
	return "DECLARE CURSOR", s.addPortal(c.name, cursor)
}

// fetch is FETCH, forwards.
type fetch struct {
	name  string
	count int64
}

func (c fetch) cursor(s *session) (*portal, query, error) {
	cursor, err := s.portal(c.name)
	if err != nil {
		return nil, query{}, err
	}
	q, ok := cursor.statement.command.(query)
	if !ok {
		return nil, query{}, unsupported("FETCH from a portal that is not a query", "Execute the portal instead.")
	}
	return cursor, q, nil
}

func (c fetch) describe(ctx context.Context, s *session, _ []uint32) (*description, error) {
	cursor, _, err := c.cursor(s)
	if err != nil {
		return nil, err
	}
	d := cursor.statement.described
	if d == nil {
		if d, err = s.description(ctx, cursor.statement); err != nil {
			return nil, err
		}
	}
	return &description{columns: d.columns}, nil
}

// start starts the cursor, in the formats that this FETCH wants.
func (c fetch) start(ctx context.Context, s *session, p *portal) (*portal, error) {
	cursor, q, err := c.cursor(s)
	if err != nil {
		return nil, err
	}
	if !cursor.started && !p.simple {
		cursor.resultFormats = p.resultFormats
	}
	if err := cursor.start(ctx, s, q); err != nil || p.simple {
		cursor.failed = err != nil
		return cursor, err
	}
	// As on PostgreSQL, a prepared FETCH can serve cursors whose columns have other names.
	if err := p.checkColumns(cursor.columns, sameType); err != nil {
		return nil, err
	}
	for i, column := range cursor.columns {
		if column.Format != p.resultFormats.at(i) && !cursor.unasked {
			return nil, unsupported("changing a cursor's formats", "Ask for the same formats in every FETCH.")
		}
	}
	return cursor, nil
}

func (c fetch) columns(ctx context.Context, s *session, p *portal) ([]pgproto3.FieldDescription, error) {
	cursor, err := c.start(ctx, s, p)
	if err != nil {
		return nil, err
	}
	return fetched(cursor, p), nil
}

// fetched returns a cursor's columns as a FETCH gives them.
func fetched(cursor, p *portal) []pgproto3.FieldDescription {
	if cursor.unasked {
		return inFormats(cursor.columns, p.resultFormats)
	}
	return cursor.columns
}

func (c fetch) run(ctx context.Context, s *session, p *portal, limit int64) (string, error) {
	cursor, err := c.start(ctx, s, p)
	if err != nil {
		return "", err
	}
	deliver := s.delivery(cursor.columns)
	if cursor.unasked && p.resultFormats.anyBinary() && len(cursor.columns) > 0 {
		if deliver, err = s.recoding(ctx, cursor, fetched(cursor, p)); err != nil {
			return "", err
		}
	}
	count, err := cursor.read(ctx, min(limit, c.count-p.fetched), deliver)
	cursor.failed = err != nil
	if p.fetched += count; count == limit {
		return suspended, err
	}
	return fmt.Sprintf("FETCH %d", count), err
}

// closeCursor names a cursor, or is empty for all.
type closeCursor string

func (c closeCursor) run(_ context.Context, s *session, p *portal, _ int64) (string, error) {
	if c == "" {
		s.closePortals(func(other *portal) bool { return other != p })
		return "CLOSE CURSOR ALL", nil
	}
	_, err := s.portal(string(c))
	s.closePortal(string(c))
	return "CLOSE CURSOR", err
}

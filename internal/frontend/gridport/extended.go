package gridport

import (
	"context"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
)

func (s *session) parse(m *pgproto3.Parse) error {
	if m.Name == "" {
		s.statements.remove("")
	}
	text, sources, err := s.split(m.Query)
	if err != nil {
		return err
	}
	if len(sources) > 1 {
		return grid.Faultf(pgerrcode.SyntaxError, "cannot insert multiple commands into a prepared statement")
	}
	prepared := &statement{}
	if len(sources) == 1 {
		if prepared, err = s.newStatement(text, sources[0]); err != nil {
			return err
		}
	}
	prepared.declared, prepared.bytes = m.ParameterOIDs, len(m.Query)+4*len(m.ParameterOIDs)
	if err := s.admit(prepared.command); err != nil {
		return err
	}
	if _, taken := s.statements.get(m.Name); taken {
		return grid.Faultf(pgerrcode.DuplicatePreparedStatement, "prepared statement %q already exists", m.Name)
	}
	if err := s.statements.add("prepared statements", m.Name, prepared, prepared.bytes); err != nil {
		return err
	}
	s.client.send(&pgproto3.ParseComplete{})
	return nil
}

func (s *session) bind(m *pgproto3.Bind) error {
	prepared, err := s.statement(m.PreparedStatement)
	if err != nil {
		return err
	}
	// PostgreSQL parses an empty statement in a failed transaction, but does not bind it.
	if prepared.command == nil && s.tx.status == failed {
		return errAborted()
	}
	if err := s.admit(prepared.command); err != nil {
		return err
	}
	if n := len(m.ParameterFormatCodes); n > 1 && n != len(m.Parameters) {
		return violation("bind message has %d parameter formats but %d parameters", n, len(m.Parameters))
	}
	if d := prepared.described; d != nil && len(d.params) != len(m.Parameters) {
		return violation("bind message supplies %d parameters, but prepared statement %q requires %d", len(m.Parameters), m.PreparedStatement, len(d.params))
	}
	for _, code := range slices.Concat(m.ParameterFormatCodes, m.ResultFormatCodes) {
		if code != pgproto3.TextFormat && code != pgproto3.BinaryFormat {
			return grid.Faultf(pgerrcode.InvalidParameterValue, "unsupported format code: %d", code)
		}
	}
	if m.DestinationPortal == "" {
		s.closePortal("")
	}
	p := &portal{
		statement:     prepared,
		params:        m.Parameters,
		paramFormats:  m.ParameterFormatCodes,
		resultFormats: m.ResultFormatCodes,
		bytes:         prepared.bytes + bindSize(m),
	}
	if err := s.addPortal(m.DestinationPortal, p); err != nil {
		return err
	}
	s.client.send(&pgproto3.BindComplete{})
	return nil
}

func (s *session) describe(ctx context.Context, m *pgproto3.Describe) error {
	var columns []pgproto3.FieldDescription
	switch m.ObjectType {
	case 'S':
		prepared, err := s.statement(m.Name)
		if err != nil {
			return err
		}
		d, err := s.description(ctx, prepared)
		if err != nil {
			return prepared.place(err)
		}
		s.client.send(&pgproto3.ParameterDescription{ParameterOIDs: d.params})
		columns = d.columns
	case 'P':
		p, err := s.portal(m.Name)
		if err != nil {
			return err
		}
		if columns, err = s.columns(ctx, p); err != nil {
			return p.statement.place(err)
		}
	default:
		return violation("invalid DESCRIBE message subtype %d", m.ObjectType)
	}
	if columns == nil {
		s.client.send(&pgproto3.NoData{})
	} else {
		s.client.send(&pgproto3.RowDescription{Fields: columns})
	}
	return nil
}

// description describes a statement without running it.
func (s *session) description(ctx context.Context, prepared *statement) (*description, error) {
	describer, ok := prepared.command.(describer)
	if !ok {
		return &description{params: prepared.declared}, nil
	}
	if err := s.admit(prepared.command); err != nil {
		return nil, err
	}
	s.readAhead()
	d, err := describer.describe(ctx, s, prepared.declared)
	if err == nil {
		prepared.described = d
	}
	return d, err
}

func (s *session) execute(ctx context.Context, m *pgproto3.Execute) error {
	p, err := s.portal(m.Portal)
	if err != nil {
		return err
	}
	limit := int64(int32(m.MaxRows))
	if limit <= 0 {
		limit = allRows
	}
	return p.statement.place(s.run(ctx, p, limit))
}

func (s *session) close(m *pgproto3.Close) error {
	switch m.ObjectType {
	case 'S':
		s.statements.remove(m.Name)
	case 'P':
		s.closePortal(m.Name)
	default:
		return violation("invalid CLOSE message subtype %d", m.ObjectType)
	}
	s.client.send(&pgproto3.CloseComplete{})
	return nil
}

func (s *session) statement(name string) (*statement, error) {
	if prepared, ok := s.statements.get(name); ok {
		return prepared, nil
	}
	return nil, grid.Faultf(pgerrcode.InvalidSQLStatementName, "prepared statement %q does not exist", name)
}

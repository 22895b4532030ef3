package gridport

import (
	"errors"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"
	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/postgres"
)

// statement is a parsed statement, which a client may keep under a name. No database has it prepared.
type statement struct {
	command   command  // nil if the text was empty
	before    string   // the client's text up to the statement
	declared  []uint32 // the parameters' types as the client gave them
	bytes     int
	described *description // once the client knows it, every result must fit it
}

// description is what a statement takes and returns.
type description struct {
	params  []uint32
	columns []pgproto3.FieldDescription // nil if it returns no rows
}

func (s *session) newStatement(text string, source sqltext.Statement) (*statement, error) {
	command, err := parse(source.Text)
	return &statement{command: asWrite(command, source.Text, s.tx.scope.now), before: text[:source.Offset]}, err
}

// place makes the position of the statement's error count from the start of the client's text.
func (s *statement) place(err error) error {
	fault, ok := errors.AsType[*grid.Fault](postgres.Fault(err))
	if !ok || fault.GetPosition() == 0 {
		return err
	}
	fault = proto.CloneOf(fault)
	switch s.command.(type) {
	case query, write, set:
		fault.Position += int32(utf8.RuneCountInString(s.before))
	default:
		fault.Position = 0 // PostgreSQL saw only a part of the statement.
	}
	return fault
}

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
	command, err := parse(source.Text, s.tx.scope.now.isOn(writesSetting))
	prepared := &statement{command: command, before: text[:source.Offset]}
	return prepared, moved(err, utf8.RuneCountInString(prepared.before))
}

// place makes the position of the statement's error count from the start of the client's text.
func (s *statement) place(err error) error {
	if _, elsewhere := s.command.(fetch); elsewhere || err == nil {
		return moved(err, unplaced) // Its query was in another text.
	}
	return moved(err, utf8.RuneCountInString(s.before))
}

// moved returns an error with so many more characters before its position, or with none if it is unplaced.
func moved(err error, characters int) error {
	fault, ok := errors.AsType[*grid.Fault](postgres.Fault(err))
	if !ok || fault.GetPosition() == 0 {
		return err
	}
	fault = proto.CloneOf(fault)
	if fault.Position += int32(characters); characters == unplaced {
		fault.Position = 0
	}
	return fault
}

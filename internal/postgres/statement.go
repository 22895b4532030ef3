package postgres

import (
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
)

// command is one of the statements that surround the work, as the messages that run it.
type command struct{ encoded []byte }

func newCommand(sql string) *command {
	return &command{encodeAll(&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{})}
}

// encodeAll is for messages too small to fail.
func encodeAll(messages ...pgproto3.FrontendMessage) (encoded []byte) {
	for _, message := range messages {
		encoded, _ = message.Encode(encoded)
	}
	return encoded
}

var (
	begin            = newCommand("BEGIN")
	beginReadOnly    = newCommand("BEGIN READ ONLY")
	commit           = newCommand("COMMIT")
	rollback         = newCommand("ROLLBACK")
	checkConstraints = newCommand("SET CONSTRAINTS ALL IMMEDIATE")
	setReadOnly      = newCommand("SET TRANSACTION READ ONLY")
	resetRole        = newCommand("SET SESSION AUTHORIZATION DEFAULT")
	restoreRole      = newCommand("RESET ROLE")
	closeCursors     = newCommand("CLOSE ALL")
	resetSettings    = newCommand("RESET ALL")
	discardTemp      = newCommand("DISCARD TEMP")
	// It also drops the plans inside functions, which have the same fixed values as a prepared statement.
	discardAll = newCommand("DISCARD ALL")
)

// prepared is a statement as the server knows it.
type prepared struct {
	name  string // empty if it is not kept
	shape Shape
}

// step is one statement of a pipeline.
type step struct {
	command    *command
	prepared   *prepared
	users      bool // its results go to the sink
	describe   bool // it is not run
	keepsValue bool
	given      int    // parameters
	then       func() // called once it has succeeded, unless the sink has refused something
}

func (p *pipeline) own(commands ...*command) {
	for _, c := range commands {
		p.out, p.steps = append(p.out, c.encoded...), append(p.steps, step{command: c})
		// Before PostgreSQL 15.9, these two also drop the role that the session started with.
		if (c == resetRole || c == discardAll) && p.conn.hasRole {
			p.own(restoreRole)
		}
	}
}

// Own begins a statement that only Narugn may run, which a function can tell by current_query. No user's statement begins so.
const Own = ";"

// record adds the statement that puts work on record, and keeps its value.
func (p *pipeline) record(s Statement) {
	p.statement(s, Commit, false)
	p.steps[len(p.steps)-1].keepsValue = true
}

func (p *pipeline) statement(s Statement, mode Mode, users bool) {
	c := p.conn
	if users && strings.HasPrefix(s.SQL, Own) {
		s.SQL = " " + s.SQL[len(Own):]
	}
	known := c.kept[s.SQL]
	if known == nil {
		if known = (&prepared{}); mode == Repeat {
			known.name, c.kept[s.SQL] = "narugn_"+strconv.Itoa(len(c.kept)), known
		}
		p.parse(known.name, s)
		if users {
			p.add(&pgproto3.Describe{ObjectType: 'S', Name: known.name})
		}
	}
	if mode != Describe {
		p.bind(known.name, s)
		p.add(&pgproto3.Execute{})
	}
	p.steps = append(p.steps, step{prepared: known, users: users, describe: mode == Describe, given: len(s.Params)})
}

// checkParams says in a user's terms what PostgreSQL calls a violation of the protocol.
func (s step) checkParams() error {
	if !s.users || len(s.prepared.shape.Params) == s.given {
		return nil
	}
	return grid.Faultf(pgerrcode.UndefinedParameter, "wrong number of parameters: the statement takes %d, and got %d", len(s.prepared.shape.Params), s.given).
		WithHint("Give one value for each of $1, $2 and so on.")
}

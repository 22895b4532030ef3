package gridport

import (
	"context"
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/sqlc-dev/oliphant/ast"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
)

//go:embed settings.sql
var readSettingsSQL string

const (
	setLocalSQL = `SELECT pg_catalog.count(pg_catalog.set_config(name, value, true))
		FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.text[]), pg_catalog.unnest($2::pg_catalog.text[])) AS s(name, value)`
	// takeEncodingSQL returns the client encoding if the session has set one, and goes back to UTF8 for what follows.
	takeEncodingSQL = `SELECT setting, pg_catalog.set_config(name, 'UTF8', true) FROM pg_catalog.pg_settings
		WHERE name = 'client_encoding' AND source = 'session'`
	// refuseWritesSQL catches the few writes that a read-only transaction allows, such as lo_create on PostgreSQL 15.
	refuseWritesSQL = `DO $$ BEGIN IF pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL THEN
		RAISE read_only_sql_transaction USING MESSAGE = 'cannot write through the grid port'; END IF; END $$`
)

// set is SET or RESET.
type set struct {
	sql, tag string
	isLocal  bool
}

func (c set) run(ctx context.Context, s *session, p *portal, _ int64) (string, error) {
	if p.simple && !s.batched && s.tx.status == idle && c.isLocal {
		s.notify(warning, outsideBlock("SET LOCAL"))
	}
	return c.tag, s.changeSettings(ctx, postgres.Statement{SQL: c.sql}, noticeSink{session: s})
}

// changeSettings runs a statement that changes settings, and learns its effect
// from PostgreSQL: what is in force after it, and what is left after a commit.
func (s *session) changeSettings(ctx context.Context, statement postgres.Statement, sink postgres.Sink) error {
	parsed, err := planner.Parse(statement.SQL)
	if err != nil {
		return err
	}
	before, change := s.tx.scope, parsed.Node.GetVariableSetStmt()
	names := customNames(parsed, statement.Params)
	maps.Copy(names, before.now)
	read := readSettings(names)
	now, kept := settingsSink{settings: settings{}}, settingsSink{settings: settings{}}
	encoding, keptEncoding := &encodingSink{charset: before.now.charset()}, &encodingSink{charset: before.kept.charset()}
	if resetsEncoding(change) {
		encoding.charset, keptEncoding.charset = s.initial.charset(), s.initial.charset()
	}
	takeEncoding := postgres.Statement{SQL: takeEncodingSQL}
	work := postgres.Work{Mode: postgres.ReadOnly, Statements: []postgres.Statement{
		before.setLocal(), statement, {SQL: refuseWritesSQL}, takeEncoding, read, {SQL: "COMMIT AND CHAIN"}, takeEncoding, read,
	}}
	err = s.borrow(ctx, before.kept.changed(), func(conn database.Conn, settings caller.Settings) error {
		work.Settings = settings
		_, err := conn.Run(ctx, work, inTurn(quiet{}, sink, quiet{}, encoding, now, quiet{}, keptEncoding, kept))
		for name := range now.settings {
			conn.NoteCustom(name)
		}
		return err
	})
	if err != nil {
		return err
	}
	if s.passwordChanged.Load() { // The connection is not the role's own.
		for _, name := range []string{"role", "session_authorization", "is_superuser"} {
			if change.GetName() == name || slices.Contains(parsed.Strings(), name) {
				return errOtherRole()
			}
			now.settings[name], kept.settings[name] = s.initial[name], s.initial[name]
		}
	}
	encoding.store(now.settings)
	keptEncoding.store(kept.settings)
	isReset := change.GetKind() == ast.VariableSetKind_VAR_RESET || change.GetKind() == ast.VariableSetKind_VAR_RESET_ALL
	after := scope{now.restored(s.initial, isReset), kept.restored(s.initial, isReset)}
	for _, each := range []settings{after.now, after.kept} {
		if err := each.check(s.initial); err != nil {
			return err
		}
	}
	s.tx.scope = after
	if after.now.wantsSnapshot() && !before.now.wantsSnapshot() {
		s.warnOfNoSnapshot()
	}
	return nil
}

// setLocal returns the statement that repeats the transaction's SET LOCALs.
func (s scope) setLocal() postgres.Statement {
	var names, values []string
	for name, now := range s.now {
		if now != s.kept[name] && name != encodingSetting {
			names, values = append(names, name), append(values, now.value)
		}
	}
	return postgres.Statement{SQL: setLocalSQL, Params: [][]byte{textArray(names), textArray(values)}}
}

// readSettings returns the statement that reads all the settings that matter, and those named.
func readSettings(named settings) postgres.Statement {
	names := slices.Concat(reportedSettings, ownSettings, slices.Collect(maps.Keys(named)))
	return postgres.Statement{SQL: readSettingsSQL, Params: [][]byte{textArray(names)}}
}

var customName = regexp.MustCompile(`^[\pL_][\pL\pN_$]*(\.[\pL_][\pL\pN_$]*)+$`)

// customNames returns whatever in a statement could name a setting such as
// app.user_id, since PostgreSQL has no list of those.
func customNames(statement *planner.Statement, params [][]byte) settings {
	names := settings{}
	consider := func(text string) {
		if customName.MatchString(text) {
			names[strings.ToLower(text)] = setting{}
		}
	}
	for _, param := range params {
		consider(string(param))
	}
	for _, text := range append(statement.Strings(), statement.Node.GetVariableSetStmt().GetName()) {
		consider(text)
	}
	return names
}

// settingsSink takes the rows of readSettings.
type settingsSink struct {
	quiet
	settings
}

func (s settingsSink) Row(values [][]byte) error {
	if values[1] != nil {
		s.settings[string(values[0])] = setting{value: string(values[1]), changed: string(values[2]) == "t"}
	}
	return nil
}

// encodingSink takes the row of takeEncodingSQL, if there is one.
type encodingSink struct {
	quiet
	charset charset
}

func (s *encodingSink) Row(values [][]byte) error {
	s.charset = charset(values[0])
	return nil
}

func (s *encodingSink) store(read settings) {
	read[encodingSetting] = setting{value: string(s.charset)}
}

// resetsEncoding reports whether a statement brings the login's client encoding back.
// PostgreSQL cannot tell, since its connection is in UTF8 both before and after.
func resetsEncoding(change *ast.VariableSetStmt) bool {
	kind := change.GetKind()
	return kind == ast.VariableSetKind_VAR_RESET_ALL ||
		strings.EqualFold(change.GetName(), encodingSetting) && (kind == ast.VariableSetKind_VAR_RESET || kind == ast.VariableSetKind_VAR_SET_DEFAULT)
}

// textArray writes a text[] parameter.
func textArray(texts []string) []byte {
	encoded, _ := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, append([]string{}, texts...), nil) // Strings always encode.
	return encoded
}

type noticeSink struct {
	quiet
	session *session
}

func (s noticeSink) Notice(notice *grid.Fault) error {
	s.session.notify(notice.GetSeverity(), notice)
	return nil
}

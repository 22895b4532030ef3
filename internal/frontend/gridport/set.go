package gridport

import (
	"context"
	_ "embed"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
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
type set struct{ sql, tag string }

func (c set) run(ctx context.Context, s *session, p *portal, _ int64) (string, error) {
	if w := newWords(c.sql); p.simple && !s.batched && s.tx.status == idle && w.accept("SET", "LOCAL") {
		s.notify(warning, outsideBlock("SET LOCAL"))
	}
	return c.tag, s.changeSettings(ctx, postgres.Statement{SQL: c.sql}, noticeSink{session: s})
}

// changeSettings runs a statement that changes settings, and learns its effect
// from PostgreSQL: what is in force after it, and what is left after a commit.
func (s *session) changeSettings(ctx context.Context, statement postgres.Statement, sink postgres.Sink) error {
	before := s.tx.scope
	names := customNames(statement.SQL, statement.Params)
	maps.Copy(names, before.now)
	read := readSettings(names)
	now, kept := settingsSink{settings: settings{}}, settingsSink{settings: settings{}}
	encoding, keptEncoding := &encodingSink{charset: before.now.charset()}, &encodingSink{charset: before.kept.charset()}
	if resetsEncoding(statement.SQL) {
		encoding.charset, keptEncoding.charset = s.initial.charset(), s.initial.charset()
	}
	takeEncoding := postgres.Statement{SQL: takeEncodingSQL}
	work := postgres.Work{Mode: postgres.ReadOnly, Settings: before.kept.changed(), Statements: []postgres.Statement{
		before.setLocal(), statement, {SQL: refuseWritesSQL}, takeEncoding, read, {SQL: "COMMIT AND CHAIN"}, takeEncoding, read,
	}}
	err := s.borrow(ctx, work.Settings, func(conn database.Conn) error {
		_, err := conn.Run(ctx, work, inTurn(quiet{}, sink, quiet{}, encoding, now, quiet{}, keptEncoding, kept))
		for name := range now.settings {
			conn.NoteCustom(name)
		}
		return err
	})
	if err != nil {
		return err
	}
	encoding.store(now.settings)
	keptEncoding.store(kept.settings)
	isReset := newWords(statement.SQL).next.Is("RESET")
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
func customNames(sql string, params [][]byte) settings {
	names := settings{}
	consider := func(text string) {
		if customName.MatchString(text) {
			names[strings.ToLower(text)] = setting{}
		}
	}
	for _, param := range params {
		consider(string(param))
	}
	for w := newWords(sql); !w.atEnd(); {
		token := w.take()
		if token.Kind == sqltext.Literal {
			consider(strings.Trim(strings.TrimLeft(token.Text, "Ee"), "'$"))
		} else if name, ok := identifier(token); ok {
			parts := []string{name}
			for w.accept(".") {
				part, _ := identifier(w.take())
				parts = append(parts, part)
			}
			consider(strings.Join(parts, "."))
		}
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
func resetsEncoding(sql string) bool {
	w := newWords(sql)
	if w.accept("RESET") {
		return w.accept("ALL") || namesEncoding(w)
	}
	if !w.accept("SET") {
		return false
	}
	w.acceptAny("SESSION", "LOCAL")
	if !w.accept("NAMES") && (!namesEncoding(w) || !w.acceptAny("TO", "=")) {
		return false
	}
	return w.atEnd() || w.accept("DEFAULT")
}

func namesEncoding(w *words) bool {
	name, _ := identifier(w.take())
	return strings.EqualFold(name, encodingSetting)
}

type noticeSink struct {
	quiet
	session *session
}

func (s noticeSink) Notice(notice *grid.Fault) error {
	s.session.notify(notice.GetSeverity(), notice)
	return nil
}

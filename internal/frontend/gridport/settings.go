package gridport

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/onedb"
)

const (
	searchPathSetting = "search_path"
	encodingSetting   = "client_encoding"

	maxSettingBytes = 1 << 20
)

var (
	// reportedSettings are those that PostgreSQL tells its clients of.
	reportedSettings = []string{
		"application_name", "client_encoding", "DateStyle", "default_transaction_read_only", "in_hot_standby",
		"integer_datetimes", "IntervalStyle", "is_superuser", "server_encoding", "server_version",
		"session_authorization", "standard_conforming_strings", "TimeZone",
	}
	// ownSettings are the others that the port itself reads.
	ownSettings = append([]string{"role", searchPathSetting, writesSetting, idleSetting, onedb.JoinsSetting, onedb.GatherLimitSetting}, caller.Names...)
)

// settings holds what matters of a session's settings, by lower-case name. It
// is never changed once made.
type settings map[string]setting

type setting struct {
	value   string
	changed bool // by the session, and so not yet in force on a borrowed connection
}

// duration reads a setting that PostgreSQL counts in milliseconds.
func (s settings) duration(name string) time.Duration {
	milliseconds, _ := strconv.Atoi(s[name].value) // PostgreSQL has checked it.
	return time.Duration(milliseconds) * time.Millisecond
}

// charset is never marked as changed, since a borrowed connection is to go on speaking UTF8.
func (s settings) charset() charset { return charset(s[encodingSetting].value) }

// wantsSnapshot says that the session has asked for one in each of its transactions.
func (s settings) wantsSnapshot() bool {
	return isSnapshotLevel(s["default_transaction_isolation"].value)
}

func isSnapshotLevel(level string) bool { return level == "repeatable read" || level == "serializable" }

func (s settings) options() (onedb.Options, error) {
	return onedb.ParseOptions(s[onedb.JoinsSetting].value, s[onedb.GatherLimitSetting].value)
}

// changed returns the settings that a borrowed connection needs to be the session's.
func (s settings) changed() (list caller.Settings) {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if s[name].changed {
			list = append(list, name, s[name].value)
		}
	}
	return list
}

// caller returns the session as the caller of a statement.
func (s settings) caller(rights caller.Identity) (caller.Caller, error) {
	values := make(map[string]caller.Value, len(s))
	for name, setting := range s {
		values[name] = caller.Value{Text: setting.value, Chosen: setting.changed}
	}
	c, err := caller.New(rights, values)
	if c.Streams = true; s[searchPathSetting].changed {
		c.Settings = c.Settings.With(searchPathSetting, s[searchPathSetting].value)
	}
	if c.Settings.Get("statement_timeout") != "" {
		// The port keeps the time itself, for each FETCH, where a cell would count a cursor's whole life.
		c.Settings = c.Settings.With("statement_timeout", "0")
	}
	return c, err
}

// check refuses settings that the port could not honour.
func (s settings) check(initial settings) error {
	if err := s.charset().check(); err != nil {
		return err
	}
	if s["standard_conforming_strings"].value != "on" {
		return unsupported("standard_conforming_strings = off", "Write E'...' where a string has escapes.")
	}
	if initial != nil && (s["role"] != initial["role"] || s["session_authorization"] != initial["session_authorization"]) {
		return errOtherRole()
	}
	size := 0
	for name, setting := range s {
		size += len(name) + len(setting.value)
		// PostgreSQL takes any name with a dot, so a misspelt target would quietly ask every cell.
		if strings.HasPrefix(name, "narugn.") && setting.value != "" && !slices.Contains(ownSettings, name) {
			return grid.Faultf(pgerrcode.UndefinedObject, "unrecognized configuration parameter %.80q", name).
				WithHint("The grid port has %s, %s, %s, %s, %s, %s and %s.", caller.TargetSetting, caller.PartialSetting, caller.ForwardSetting,
					onedb.JoinsSetting, onedb.GatherLimitSetting, writesSetting, idleSetting)
		}
	}
	if size > maxSettingBytes {
		return tooMany(maxSettingBytes, "bytes of settings", "Pass large values as parameters.")
	}
	_, err := s.caller(caller.Identity{})
	_, badOption := s.options()
	return cmp.Or(err, badOption, s.checkWriting())
}

func errOtherRole() error {
	return unsupported("changing the session's role", "Log in as the role that you need.")
}

// restored returns the settings with the login's values in place of those that
// were reset. The database cannot do this, since it was given the login's values with SET.
func (s settings) restored(initial settings, byReset bool) settings {
	restored := maps.Clone(s)
	for name, start := range initial {
		// A reset leaves a custom setting empty, not absent.
		if now := s[name]; start.changed && (!now.changed || byReset && now.value == "") {
			restored[name] = start
		}
	}
	// A connection may have had SET to give it the cell's own path, which must not travel.
	if start := initial[searchPathSetting]; s[searchPathSetting].value == start.value {
		restored[searchPathSetting] = start
	}
	return restored
}

// reportSettings tells the client of the reported settings that have changed.
func (s *session) reportSettings() {
	for _, name := range reportedSettings {
		now := s.tx.scope.now[strings.ToLower(name)].value
		if told, ok := s.told[name]; !ok || told != now {
			s.told[name] = now
			s.client.send(&pgproto3.ParameterStatus{Name: name, Value: now})
		}
	}
}

package gridport

import (
	"context"
	"maps"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/onedb"
)

// roleHasPathSQL returns a row if ALTER ROLE gave the session its search path.
// The owner's does not count: each cell's work has that already, and it may differ between them.
const roleHasPathSQL = `SELECT FROM pg_catalog.pg_db_role_setting AS s, pg_catalog.unnest(s.setconfig) AS setting, pg_catalog.pg_namespace AS n
	WHERE pg_catalog.pg_get_userbyid(s.setrole) = session_user AND n.nspname = 'narugn' AND n.nspowner <> s.setrole
	  AND s.setdatabase IN (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()))
	  AND pg_catalog.starts_with(setting, 'search_path=')`

// start gives the session the settings of its role and of its startup packet.
func (s *session) start(ctx context.Context, params map[string]string) error {
	asked, err := startupSettings(params)
	if err != nil {
		return err
	}
	initial, encoding, rolePath := settings{}, &encodingSink{}, &foundSink{}
	err = s.borrow(ctx, asked.changed(), func(conn database.Conn, settings caller.Settings) error {
		statements := []postgres.Statement{{SQL: takeEncodingSQL}, readSettings(asked), {SQL: roleHasPathSQL}}
		work := postgres.Work{Mode: postgres.ReadOnly, Settings: settings, Statements: statements}
		_, err := conn.Run(ctx, work, inTurn(encoding, settingsSink{settings: initial}, rolePath))
		return err
	})
	if err != nil {
		return err
	}
	encoding.store(initial)
	initial[searchPathSetting] = setting{initial[searchPathSetting].value, asked[searchPathSetting].changed || rolePath.found}
	for name, value := range map[string]string{caller.TargetSetting: "", caller.PartialSetting: "off", caller.ForwardSetting: "", onedb.JoinsSetting: "cell"} {
		if initial[name].value == "" {
			initial[name] = setting{value, true} // So that SHOW knows them.
		}
	}
	s.initial, s.tx, s.told = initial, newTransaction(initial), map[string]string{}
	return initial.check(nil)
}

// foundSink notes whether a statement returned a row.
type foundSink struct {
	quiet
	found bool
}

func (s *foundSink) Row([][]byte) error {
	s.found = true
	return nil
}

// startupSettings returns the settings that a startup packet asks for.
func startupSettings(params map[string]string) (settings, error) {
	asked := settings{encodingSetting: {"UTF8", true}, "standard_conforming_strings": {"on", true}}
	options, err := parseOptions(params["options"])
	if err != nil {
		return nil, err
	}
	maps.Copy(options, params)
	for name, value := range options {
		switch name = strings.ToLower(name); name {
		case "user", "database", "options":
		case "replication":
			if on, err := caller.ParseSwitch(name, value); on || err != nil {
				return nil, unsupported("replication", "Connect to the cell's database.")
			}
		case "role", "session_authorization":
			return nil, errOtherRole()
		default:
			asked[name] = setting{value, true}
		}
	}
	return asked, nil
}

// parseOptions reads libpq's "options": -c name=value and --name=value.
func parseOptions(options string) (map[string]string, error) {
	parsed := map[string]string{}
	for args := splitOptions(options); len(args) > 0; args = args[1:] {
		arg := args[0]
		if arg == "-c" && len(args) > 1 {
			args = args[1:]
			arg += args[0]
		}
		name, value, ok := strings.Cut(arg, "=")
		if !ok || !strings.HasPrefix(name, "-c") && !strings.HasPrefix(name, "--") {
			return nil, grid.Faultf(pgerrcode.SyntaxError, "invalid option %.40q", name).
				WithHint(`Write each as -c name=value, with a backslash before any space in the value.`)
		}
		parsed[strings.ReplaceAll(name[len("-c"):], "-", "_")] = value
	}
	return parsed, nil
}

// splitOptions splits at spaces, except where a backslash escapes one.
func splitOptions(options string) []string {
	var args []string
	var arg []byte
	for i := 0; i <= len(options); i++ {
		switch {
		case i == len(options) || strings.IndexByte(" \t\r\n", options[i]) >= 0:
			if len(arg) > 0 {
				args, arg = append(args, string(arg)), nil
			}
		case options[i] == '\\' && i+1 < len(options):
			i++
			fallthrough
		default:
			arg = append(arg, options[i])
		}
	}
	return args
}

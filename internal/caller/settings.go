package caller

import (
	"encoding/binary"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/narugn/narugn/grid"
)

// Each of PostgreSQL's settings is the caller's, is pinned, or is the cell's. This file names the first two kinds.
// The rest tune, log, store or guard the cell's own database, and travel only if narugn.forward lists them.
var (
	// Meaning are the caller's settings that change how a statement or a value is read or written.
	Meaning = []string{
		"timezone", "timezone_abbreviations", "datestyle", "intervalstyle", "lc_monetary", "lc_numeric", "lc_time",
		"extra_float_digits", "bytea_output", "xmlbinary", "xmloption", "array_nulls", "standard_conforming_strings",
		"backslash_quote", "escape_string_warning", "transform_null_equals", "quote_all_identifiers",
		"default_text_search_config", "gin_fuzzy_search_limit", "row_security", "check_function_bodies", "client_min_messages",
	}
	// Timeouts are the caller's too, but only if it has them or has chosen to have none.
	Timeouts = []string{"statement_timeout", "lock_timeout"}
	// Names are all the settings that [New] reads, apart from those that narugn.forward lists.
	Names = slices.Concat(Meaning, Timeouts, []string{TargetSetting, PartialSetting, ForwardSetting, ProgressSetting})

	// pinned are the settings that rights, exact values or true outcomes depend on. No caller can change them.
	pinned = []string{
		"role", "session_authorization", "client_encoding", "application_name", "client_connection_check_interval", "exit_on_error",
		"transaction_read_only", "transaction_isolation", "transaction_deferrable",
	}
)

// Settings are lower-case names and their values, in turn. They are never changed once made.
type Settings []string

// Usual are values that a job leaves out of its stored settings, where they would be more than half of its row.
// Stored jobs depend on them, so none may ever change.
var Usual = Settings{
	"timezone_abbreviations", "Default", "datestyle", "ISO, MDY", "intervalstyle", "postgres", "extra_float_digits", "1",
	"bytea_output", "hex", "xmlbinary", "base64", "xmloption", "content", "array_nulls", "on", "standard_conforming_strings", "on",
	"backslash_quote", "safe_encoding", "escape_string_warning", "on", "transform_null_equals", "off", "quote_all_identifiers", "off",
	"gin_fuzzy_search_limit", "0", "row_security", "on", "check_function_bodies", "on", "client_min_messages", "notice",
}

// Stored returns the settings that a job has kept, with the [Usual] ones that it has left out.
func Stored(values map[string]string) Settings {
	s := Usual
	for _, name := range slices.Sorted(maps.Keys(values)) {
		s = s.With(strings.ToLower(name), values[name])
	}
	return s
}

// Check refuses settings that no caller may give to a cell.
func (s Settings) Check() error {
	for i := 0; i+1 < len(s); i += 2 {
		if i/2 < len(Meaning) && s[i] == Meaning[i/2] { // as [New] leaves them
			continue
		}
		if err := checkName(s[i]); err != nil {
			return err
		}
	}
	return nil
}

func checkName(name string) error {
	if name = strings.ToLower(name); slices.Contains(pinned, name) || strings.HasPrefix(name, "narugn.") {
		return grid.Faultf(grid.CodeBadParameter, "%s lists %s, which Narugn sets itself", ForwardSetting, name).WithHint("Take it off the list.")
	}
	return nil
}

// MarshalBinary writes the settings as one value, which each process on a call's way reads much faster than a list.
func (s Settings) MarshalBinary() ([]byte, error) {
	data := make([]byte, 0, 16*len(s))
	for _, text := range s {
		data = append(binary.AppendUvarint(data, uint64(len(text))), text...)
	}
	return data, nil
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (s *Settings) UnmarshalBinary(data []byte) error {
	all, read := string(data), make(Settings, 0, 2*len(Meaning)+4)
	for at := 0; at < len(data); {
		size, width := binary.Uvarint(data[at:])
		if at += width; width <= 0 || size > uint64(len(data)-at) {
			return errors.New("the settings are cut short")
		}
		read, at = append(read, all[at:at+int(size)]), at+int(size)
	}
	*s = slices.Clip(read)
	return nil
}

// All yields each name and its value.
func (s Settings) All() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for i := 0; i+1 < len(s) && yield(s[i], s[i+1]); {
			i += 2
		}
	}
}

// Get returns a setting's value, or "".
func (s Settings) Get(wanted string) string {
	for name, value := range s.All() {
		if name == wanted {
			return value
		}
	}
	return ""
}

// Has reports whether there is a value for a setting, even an empty one.
func (s Settings) Has(wanted string) bool {
	for name := range s.All() {
		if name == wanted {
			return true
		}
	}
	return false
}

// With returns the settings with one more, or with another value for one.
func (s Settings) With(name, value string) Settings { return append(s.Without(name), name, value) }

// Without returns the settings less some.
func (s Settings) Without(names ...string) Settings {
	rest := make(Settings, 0, len(s)+2)
	for name, value := range s.All() {
		if !slices.Contains(names, name) {
			rest = append(rest, name, value)
		}
	}
	return rest
}

// PrintsExactly reports whether every value's text can be read back as the same value.
// A date style other than ISO names time zones by abbreviations, which several zones share.
func (s Settings) PrintsExactly() bool {
	style, digits := s.Get("datestyle"), s.Get("extra_float_digits")
	return (style == "" || strings.HasPrefix(style, "ISO")) && digits != "0" && !strings.HasPrefix(digits, "-")
}

// Exact returns the settings with those changed that [Settings.PrintsExactly] objects to.
func (s Settings) Exact() Settings {
	_, order, _ := strings.Cut(s.Get("datestyle"), ",")
	return s.With("datestyle", strings.TrimSuffix("ISO,"+order, ",")).With("extra_float_digits", "1")
}

// DefaultLockTimeout ends a lock wait of a caller that has no lock_timeout.
const DefaultLockTimeout = 10 * time.Second

var timeUnits = map[string]string{"": "ms", "min": "m", "d": "h"}

// LockTimeout reads lock_timeout as PostgreSQL prints it. Zero is no limit, if the caller has chosen that.
func (s Settings) LockTimeout() (timeout time.Duration, chosen bool) {
	value := s.Get("lock_timeout")
	unit := strings.TrimLeft(value, "0123456789")
	if known, ok := timeUnits[unit]; ok {
		value = strings.TrimSuffix(value, unit) + known
	}
	timeout, err := time.ParseDuration(value)
	if unit == "d" {
		timeout *= 24
	}
	return timeout, err == nil
}

// LockPatience is [Settings.LockTimeout], with the default for a caller that has not chosen.
func (s Settings) LockPatience() time.Duration {
	if timeout, chosen := s.LockTimeout(); chosen {
		return timeout
	}
	return DefaultLockTimeout
}

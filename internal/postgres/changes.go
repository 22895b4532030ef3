package postgres

import (
	"regexp"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/caller"
)

// changes take a session from the settings that it started with to some work's.
type changes struct {
	wanted caller.Settings
	values caller.Settings // those that differ
	// commands make the same changes, unless plain is false. They need no plan and take no snapshot,
	// so they can run in the work's own transaction, at a fraction of the cost of set_config in another.
	commands []*command
	plain    bool
}

// rememberedBytes bounds a value that an idle connection keeps in memory.
const rememberedBytes = 1 << 10

// changesTo remembers its last answer, since most work has the same settings as the work before it.
func (c *Conn) changesTo(settings caller.Settings) *changes {
	if c.lastChanges != nil && slices.Equal(c.lastChanges.wanted, settings) {
		return c.lastChanges
	}
	c.note(settings)
	ch := &changes{wanted: settings, plain: true}
	if c.searchPath != "" {
		ch.add("search_path", c.searchPath, schemaList(c.searchPath))
	}
	for name, value := range settings.All() {
		if own, known := c.defaults[name]; known && own == value {
			continue
		}
		var literal string
		// Any other may be a list, hold a secret, or decide how a transaction begins.
		if (name == "application_name" || slices.Contains(caller.Meaning, name) || slices.Contains(caller.Timeouts, name)) && plainValue.MatchString(value) {
			literal = quote(value)
		}
		ch.add(name, value, literal)
	}
	if !slices.ContainsFunc(settings, func(text string) bool { return len(text) > rememberedBytes }) {
		c.lastChanges = ch
	}
	return ch
}

// add takes a setting, and its value in SQL if SET can give it.
func (ch *changes) add(name, value, sql string) {
	ch.values = append(ch.values, name, value)
	if ch.plain = ch.plain && sql != ""; ch.plain {
		ch.commands = append(ch.commands, newCommand("SET "+name+" TO "+sql))
	}
}

var (
	// plainValue reads the same in quotes under any settings.
	plainValue  = regexp.MustCompile(`^[\w ,.:/()+@-]*$`)
	plainSchema = regexp.MustCompile(`^([a-z0-9_$]+|"[\w $-]+")$`)
)

// schemaList writes a search path for SET, or returns "" if it has an unusual name.
func schemaList(path string) string {
	schemas := strings.Split(path, ",")
	for i, schema := range schemas {
		if schema = strings.TrimSpace(schema); !plainSchema.MatchString(schema) {
			return ""
		}
		schemas[i] = quote(strings.Trim(schema, `"`))
	}
	return strings.Join(schemas, ", ")
}

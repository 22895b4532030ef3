package dsn

import (
	"maps"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"
)

var needsEscape = regexp.MustCompile(`[\s\v\\]`)

// Pin gives a session settings from its start, over those of the connection string, the role and the database.
// It sends them, and those that the configuration has, in libpq's options: the proxy of a service such as Neon drops any other.
func Pin(config *pgx.ConnConfig, settings map[string]string) {
	options := config.RuntimeParams["options"]
	for _, layer := range []map[string]string{config.RuntimeParams, settings} { // The last value of a setting wins.
		for _, name := range slices.Sorted(maps.Keys(layer)) {
			if name != "options" && name != "application_name" {
				options += " -c " + needsEscape.ReplaceAllString(name+"="+layer[name], `\$0`)
			}
		}
	}
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return name != "application_name" })
	config.RuntimeParams["options"] = options
}

package dsn

import (
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Pin gives a session settings from its start, over those of the connection string, the role and
// the database. They travel in libpq's options, which is all that the proxy of a service such as Neon passes on.
func Pin(config *pgx.ConnConfig, settings map[string]string) {
	options := []string{config.RuntimeParams["options"]}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		delete(config.RuntimeParams, name) // the server would apply it after the options
		options = append(options, "-c", name+"="+strings.NewReplacer(`\`, `\\`, " ", `\ `).Replace(settings[name]))
	}
	config.RuntimeParams["options"] = strings.TrimSpace(strings.Join(options, " "))
}

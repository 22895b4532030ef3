package cell

import (
	"context"

	"github.com/narugn/narugn/internal/service/fleet"
)

// Uninstall takes the cell in the database at url out of its grid and drops what Narugn created
// there, as "narugn uninstall" does. Without dropData it refuses if State or jobs hold rows.
// The notes say what is left for the operator to do.
func Uninstall(ctx context.Context, url string, dropData bool) (notes []string, err error) {
	_, notes, err = fleet.Uninstall(ctx, Removal{URL: url, DropData: dropData})
	return notes, err
}

// Removal says which databases of a PostgreSQL server Narugn is taken out of.
type Removal = fleet.Removal

// UninstallFleet is [Uninstall] for all the databases that match. A refusal for any of them changes none.
// It returns the names of those that it has finished with, also after an error.
func UninstallFleet(ctx context.Context, removal Removal) (databases, notes []string, err error) {
	return fleet.Uninstall(ctx, removal)
}

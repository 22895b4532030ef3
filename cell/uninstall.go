package cell

import (
	"context"

	"github.com/narugn/narugn/internal/service/fleet"
)

// Uninstall takes the cell in the database at url out of its grid and drops what Narugn created
// there, as "narugn uninstall" does. Without dropData it refuses if State or jobs hold rows.
// The notes say what is left for the operator to do.
func Uninstall(ctx context.Context, url string, dropData bool) (notes []string, err error) {
	return fleet.Uninstall(ctx, url, dropData)
}

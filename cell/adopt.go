package cell

import (
	"context"

	"github.com/narugn/narugn/internal/service/fleet"
)

// Adoption says which databases of a PostgreSQL server become cells, and where.
type Adoption = fleet.Adoption

// Adopted is a database that an [Adoption] matched.
type Adopted = fleet.Adopted

// Adopt makes a server's existing databases cells, as "narugn adopt" does. A process whose
// [Config.Server] names that server serves them, at once if it is running. A refusal changes
// nothing. The notes are warnings for the operator.
func Adopt(ctx context.Context, adoption Adoption) (cells []Adopted, notes []string, err error) {
	return fleet.Adopt(ctx, adoption)
}

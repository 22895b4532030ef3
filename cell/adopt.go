package cell

import (
	"context"

	"github.com/narugn/narugn/internal/postgres/install"
	"github.com/narugn/narugn/internal/service/fleet"
)

// Adoption says which databases of a PostgreSQL server become cells, and where.
type Adoption = fleet.Adoption

// Watcher is told how an [Adoption] or a [Removal] goes.
type Watcher = fleet.Watcher

// Harm is something that Narugn refuses to risk unless it is confirmed.
type Harm = install.Harm

// The harms.
const (
	// HarmReplication is that a subscriber to all of a database's tables stops until it has Narugn's too.
	HarmReplication = install.Replication
	// HarmTakeover is that copies from another PostgreSQL server take the places of cells that may still run there.
	HarmTakeover = fleet.Takeover
)

// Adopted is a database that an [Adoption] matched.
type Adopted = fleet.Adopted

// Adopt makes a server's existing databases cells, as "narugn adopt" does. A process whose
// [Config.Server] names that server serves them, at once if it is running. A refusal changes
// nothing. The notes are warnings for the operator.
func Adopt(ctx context.Context, adoption Adoption) (cells []Adopted, notes []string, err error) {
	return fleet.Adopt(ctx, adoption)
}

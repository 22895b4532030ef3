package grid

import (
	"math/rand/v2"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// What the simulation of changes needs of the crawl's. It is outside the package, since package commit imports this one.

type (
	World   = world
	Process = process
)

var (
	NewWorld         = newWorld
	Blob, Rectangle  = blob, rectangle
	Seeds, FirstSeed = seeds, firstSeed
)

func (p *process) At() Coord  { return p.at }
func (p *process) Dead() bool { return p.dead.Load() }

// Open starts the world, and returns what ends it.
func (w *world) Open(delay func() time.Duration, onMessage func(from, to Coord, kind string)) (shut func()) {
	w.delay, w.onMessage = delay, func(from, to *process, batch *wire.Batch) {
		onMessage(from.at, to.at, batch.GetFrames()[0].GetRequest().GetKind())
	}
	w.run()
	return w.close
}

func (w *world) Process(at Coord) *process { return w.process(at) }

// Strike makes a fault at a link or one of its ends, and returns what heals it.
func (w *world) Strike(random *rand.Rand, from, to Coord) (heal func()) {
	return w.strike(random, from, to)
}

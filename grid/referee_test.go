package grid

import (
	"fmt"
	"math/rand/v2"
	"sync"
)

// Referee is what a simulation's goroutines share: its chance, and the promises that it has seen broken.
// Its lock also guards the rest of the simulation.
type Referee struct {
	sync.Mutex
	Random     *rand.Rand
	Complaints []string
}

func (r *Referee) Locked(do func()) {
	r.Lock()
	defer r.Unlock()
	do()
}

func (r *Referee) IntN(n int) (value int) {
	r.Locked(func() { value = r.Random.IntN(n) })
	return value
}

// Expect is called with the lock held, or at the end.
func (r *Referee) Expect(holds bool, format string, args ...any) {
	if !holds {
		r.Complaints = append(r.Complaints, fmt.Sprintf(format, args...))
	}
}

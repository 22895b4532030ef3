package soak_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// history is what the calls said of their writes, to be compared with the databases afterwards.
type history struct {
	mu       sync.Mutex
	lastID   int
	claims   []claim
	outcomes map[string]int
}

type write struct{ id, at string }

type claim struct {
	write
	committed bool
}

func (h *history) newID() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastID++
	return strconv.Itoa(h.lastID)
}

func (h *history) count(outcome string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.outcomes[outcome]++
}

func (h *history) claim(id, at string, committed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.claims = append(h.claims, claim{write{id, at}, committed})
}

func (h *history) check(t *testing.T, g *testgrid.Grid) {
	stored := map[write]bool{}
	for _, cell := range g.Cells {
		for _, id := range cell.Rows(t, `TABLE marks`) {
			w := write{id, cell.At.String()}
			assert.False(t, stored[w], "%+v ran twice", w)
			stored[w] = true
		}
	}
	for _, c := range h.claims {
		assert.Equal(t, c.committed, stored[c.write], "%+v", c)
	}
	t.Logf("%d rows written, and %d outcomes compared with them", len(stored), len(h.claims))
}

package grid

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid/wire"
)

var (
	seeds     = flag.Int("seeds", 99, "how many simulations to run")
	firstSeed = flag.Int("first-seed", 1, "the seed of the first simulation")
)

// TestSimulation runs calls over random shapes while cells crash and links fail.
// The seed fixes the shape, the calls and the faults; Go's scheduler still varies the interleaving.
func TestSimulation(t *testing.T) {
	tally := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		require.Empty(t, simulate(t, seed, tally, nil), "seed %d", seed)
	}
	t.Logf("%d seeds: %v", *seeds, tally)
}

// The planted fault undoes a safeguard, and the simulation must object.
func TestSimulationCatchesAPlantedFault(t *testing.T) {
	caught := false
	for seed := 1; seed < 200 && !caught; seed++ {
		complaints := simulate(t, seed, map[string]int{}, func(n *Node) { clear(n.tasks.origins) })
		caught = slices.ContainsFunc(complaints, func(s string) bool { return strings.Contains(s, "ran twice") })
	}
	require.True(t, caught)
}

// piece is one cell's part in one call.
type piece struct {
	call int
	at   Coord
}

func (p piece) random() *rand.Rand {
	hash := fnv.New64()
	fmt.Fprint(hash, p)
	return rand.New(rand.NewPCG(hash.Sum64(), 0))
}

// plan says what the piece's work does: most are quick and small, some slow, large or failing.
func (p piece) plan() (pause time.Duration, chunks [][]byte, fails bool) {
	random := p.random()
	pause = time.Duration(random.IntN([]int{1, 20, 3000}[p.call%3]+1)) * time.Millisecond
	size := 20
	if p.call%7 == 0 && random.IntN(4) == 0 {
		size = 40 << 10
	}
	for i := range random.IntN(4 + size>>12) {
		chunks = append(chunks, bytes.Repeat([]byte{byte(i)}, size))
	}
	return pause, chunks, p.call%5 == 0 && random.IntN(10) == 0
}

type simulation struct {
	*world
	Referee
	ran       map[piece]int
	verdicts  []func() // checked at the end, when nothing more can run
	tally     map[string]int
	faultOdds int
	faults    int
	healing   sync.WaitGroup
}

func simulate(t *testing.T, seed int, tally map[string]int, plant func(*Node)) []string {
	s := &simulation{Referee: Referee{Random: rand.New(rand.NewPCG(uint64(seed), 0))}, ran: map[piece]int{}, tally: tally}
	size := 1 + s.Random.IntN(30)
	switch {
	case seed%1000 == 0:
		size = 1024
	case seed%100 == 0:
		size = 100 + s.Random.IntN(200)
	}
	places := blob(s.Random, size)
	if side := int32(math.Sqrt(float64(size))); s.Random.IntN(3) == 0 {
		places = rectangle(side, side)
	}
	synctest.Test(t, func(*testing.T) {
		s.world = newWorld(places, s.handle)
		slowest := 1 + s.Random.IntN([]int{2, 40, 400}[s.Random.IntN(3)]*8/(8+size/16)+1)
		s.delay = func() time.Duration { return time.Duration(s.IntN(slowest)) * time.Millisecond }
		s.onMessage = func(from, to *process, _ *wire.Batch) {
			if plant != nil {
				to.mu.Lock()
				plant(to.Node)
				to.mu.Unlock()
			}
			s.maybeFault(from.at, to.at)
		}
		s.run()
		defer s.close()
		s.settle()
		s.Locked(func() { s.faults, s.faultOdds = s.Random.IntN(8), size*(1+s.Random.IntN(8)) })
		var callers sync.WaitGroup
		for call := range 12 {
			callers.Go(func() { s.call(seed*12 + call) })
		}
		callers.Wait()
		s.Locked(func() { s.faults = 0 })
		s.healing.Wait()
		s.settle()
		time.Sleep(4 * DefaultDeadAfter)
		s.checkHealed()
	})
	for _, verdict := range s.verdicts {
		verdict()
	}
	for p, times := range s.ran {
		s.Expect(times == 1, "%v ran twice", p)
	}
	return s.Complaints
}

func (s *simulation) maybeFault(from, to Coord) {
	due := false
	s.Locked(func() {
		if due = s.faults > 0 && s.Random.IntN(s.faultOdds) == 0; due {
			s.faults--
			s.tally["faults"]++
			s.healing.Add(1)
		}
	})
	if !due {
		return
	}
	heal := s.strike(rand.New(rand.NewPCG(uint64(s.IntN(1<<30)), 0)), from, to)
	time.AfterFunc(time.Duration(s.IntN([]int{50, 20_000}[s.IntN(2)]))*time.Millisecond, func() {
		heal()
		s.healing.Done()
	})
}

func (s *simulation) handle(p *process) {
	work := func(ctx context.Context, task *Task) (piece, error) {
		call, _ := strconv.Atoi(string(task.Body))
		mine := piece{call, p.at}
		s.Locked(func() {
			if !p.dead.Load() {
				s.ran[mine]++
			}
			for i, step := range task.Walked[1:] {
				_, adjacent := At(task.Walked[i]).Towards(At(step))
				s.Expect(adjacent, "%v walked between cells that are not neighbours", mine)
			}
			s.Expect(task.Here() == p.at, "%v walked elsewhere", mine)
		})
		pause, chunks, fails := mine.plan()
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return mine, Ended(RolledBack, ctx.Err())
		}
		for _, chunk := range chunks {
			if err := task.Emit(ctx, Chunk{Data: chunk, Rows: 1}); err != nil {
				return mine, Ended(RolledBack, err)
			}
		}
		if fails {
			return mine, Faultf("P0001", "planned")
		}
		return mine, nil
	}
	p.Handle("read", func(ctx context.Context, task *Task) error {
		_, err := work(ctx, task)
		return err
	})
}

func (s *simulation) call(call int) {
	time.Sleep(time.Duration(s.IntN(5000)) * time.Millisecond)
	origin := s.process(s.places[s.IntN(len(s.places))])
	if origin == nil {
		return
	}
	cells := slices.Clone(origin.Map().Places())
	if s.IntN(3) == 0 {
		keep := cells[s.IntN(len(cells))]
		cells = slices.DeleteFunc(cells, func(c Coord) bool { return c != keep && s.IntN(2) == 0 })
	}
	const hung = time.Hour
	patience := hung
	if s.IntN(6) == 0 {
		patience = time.Duration(s.IntN(3000)) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	spec := Spec{Kind: "read", Body: []byte(strconv.Itoa(call)), Cells: cells, Eager: s.IntN(2) == 0, AllOrNone: s.IntN(2) == 0}
	verdict := s.read(ctx, origin, call, spec)
	s.Locked(func() {
		s.Expect(patience != hung || ctx.Err() == nil, "call %d hung", call)
		if !origin.dead.Load() {
			s.verdicts = append(s.verdicts, verdict)
		}
	})
}

func (s *simulation) checkRan(p piece, r Report) {
	s.tally[r.Outcome.String()]++
	_, _, fails := p.plan()
	switch r.Outcome {
	case OK:
		s.Expect(s.ran[p] > 0 && !fails, "%v is ok, but did not succeed", p)
	case Failed:
		s.Expect(s.ran[p] > 0 && fails, "%v has the error %v", p, r.Fault)
	case Unreachable, Skipped:
		s.Expect(s.ran[p] == 0, "%v is %v, but ran", p, r.Outcome)
	default:
	}
}

func (s *simulation) read(ctx context.Context, origin *process, call int, spec Spec) func() {
	answers := origin.Ask(ctx, spec)
	return func() {
		for _, a := range answers {
			p := piece{call, a.At}
			s.checkRan(p, a.Report)
			_, chunks, _ := p.plan()
			s.Expect(a.Outcome != OK || bytes.Equal(a.Data, slices.Concat(chunks...)) && a.Rows == uint64(len(chunks)), "%v is ok, with other rows", p)
		}
	}
}

// settle waits, within reason, for every map to show every cell's current record.
func (s *simulation) settle() {
	converged := func() bool {
		current := map[Coord]*wire.Record{}
		for _, at := range s.places {
			current[at] = s.process(at).Map().Self.Record
		}
		return !slices.ContainsFunc(s.places, func(at Coord) bool {
			m := s.process(at).Map()
			return len(m.Members) != len(s.places) || slices.ContainsFunc(m.Members, func(member *Member) bool {
				return !member.Reachable || member.Record != current[member.At]
			})
		})
	}
	for waited := time.Duration(0); !converged(); waited += DefaultDeadAfter {
		if waited > 2*time.Minute {
			s.Locked(func() { s.Expect(false, "the maps did not converge") })
			return
		}
		time.Sleep(DefaultDeadAfter)
	}
}

func (s *simulation) checkHealed() {
	origin := s.process(s.places[0])
	answers := origin.Ask(context.Background(), Spec{Kind: "read", Body: []byte("-3"), Cells: origin.Map().Places()})
	time.Sleep(time.Minute)
	s.Lock()
	defer s.Unlock()
	for _, a := range answers {
		s.Expect(a.Outcome == OK, "after healing, %v is %v: %v", a.At, a.Outcome, a.Fault)
		p := s.process(a.At)
		p.mu.Lock()
		s.Expect(len(p.branches) == 0, "%v is left with %d branches", a.At, len(p.branches))
		p.mu.Unlock()
	}
}

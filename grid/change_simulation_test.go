package grid_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/grid/wire"
)

// TestChangeSimulation runs changes of several steps side by side, with savepoints, on cells with and without prepared
// transactions, and for every third seed with too few connections for some. Processes, databases, connections and links fail at any message and any statement.
func TestChangeSimulation(t *testing.T) {
	tally := map[string]int{}
	for seed := *grid.FirstSeed; seed < *grid.FirstSeed+*grid.Seeds; seed++ {
		require.Empty(t, simulateChanges(t, seed, tally, nothingPlanted), "seed %d", seed)
	}
	t.Logf("%d seeds: %v", *grid.Seeds, tally)
}

// plantedFault undoes one safeguard.
type plantedFault string

// Each is named by the complaint that it must cause.
const (
	nothingPlanted  plantedFault = ""
	forgetDecisions plantedFault = "is on only some"
	forgetNotes     plantedFault = "which lacked"
)

func TestChangeSimulationCatchesPlantedFaults(t *testing.T) {
	for _, planted := range []plantedFault{forgetDecisions, forgetNotes} {
		caught := false
		for seed := 1; seed < 3000 && !caught; seed++ {
			caught = strings.Contains(strings.Join(simulateChanges(t, seed, map[string]int{}, planted), "\n"), string(planted))
		}
		require.True(t, caught, planted)
	}
}

// attempt is what one caller did, and was told.
type attempt struct {
	writes   map[grid.Coord][]int // the steps that stand on each cell
	told     commit.Ending
	returned time.Time // when Commit did
}

type changeSimulation struct {
	world     *grid.World
	places    []grid.Coord
	databases map[grid.Coord]*database
	planted   plantedFault
	capacity  uint32         // a change on more cells is wide
	workers   sync.WaitGroup // that end with their process
	healing   sync.WaitGroup

	grid.Referee
	managers    map[*grid.Process]*commit.Manager
	attempts    map[commit.ID]*attempt
	lastSession commit.Session
	faults      int
	faultOdds   int
	forcing     bool
	tally       map[string]int
}

func newChangeSimulation(seed int, tally map[string]int) *changeSimulation {
	return &changeSimulation{
		Referee: grid.Referee{Random: rand.New(rand.NewPCG(uint64(seed), 1))}, tally: tally, databases: map[grid.Coord]*database{},
		managers: map[*grid.Process]*commit.Manager{}, attempts: map[commit.ID]*attempt{},
	}
}

// run calls do while the cells are running.
func (s *changeSimulation) run(t *testing.T, prepares func() bool, slowest int, do func()) {
	synctest.Test(t, func(*testing.T) {
		for _, at := range s.places {
			s.databases[at] = newDatabase(at, prepares())
		}
		s.world = grid.NewWorld(s.places, s.startManager)
		defer s.workers.Wait()
		defer s.world.Open(func() time.Duration { return time.Duration(s.IntN(slowest)) * time.Millisecond },
			func(from, to grid.Coord, kind string) { s.maybeFault(from, to, kind) })()
		time.Sleep(grid.DefaultDeadAfter)
		do()
	})
}

func simulateChanges(t *testing.T, seed int, tally map[string]int, planted plantedFault) []string {
	s := newChangeSimulation(seed, tally)
	size := 1 + s.Random.IntN(9)
	if seed%100 == 0 {
		size = 50
	}
	if s.planted, s.places = planted, grid.Blob(s.Random, size); s.Random.IntN(3) == 0 {
		s.places = grid.Rectangle(2, int32(size+1)/2)
	}
	if seed%3 == 0 {
		s.capacity = uint32(1 + size/2)
	}
	share := s.Random.IntN(3)
	s.run(t, func() bool { return s.Random.IntN(2) < share }, 1+s.Random.IntN([]int{2, 20}[s.Random.IntN(2)]), func() {
		s.Locked(func() { s.faults, s.faultOdds = s.Random.IntN(10), 2+s.Random.IntN(4*size) })
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(s.change)
		}
		for range 3 {
			callers.Go(s.readOften)
		}
		callers.Wait()
		s.Locked(func() { s.faults = 0 })
		s.healing.Wait()
		time.Sleep(8 * grid.DefaultDeadAfter)
		s.playAdmin()
		s.Locked(s.checkHealed)
	})
	return s.Complaints
}

// startManager gives a new process its manager, which recovers whenever the database has come back.
func (s *changeSimulation) startManager(p *grid.Process) {
	db := s.databases[p.At()]
	p.Publish(func(r *wire.Record) { r.Capacity = s.capacity })
	m := commit.New(p.Node, client{s, db, p}, commit.NewShared(), slog.New(slog.DiscardHandler))
	s.Locked(func() { s.managers[p] = m })
	p.Handle("read", func(ctx context.Context, task *grid.Task) error { return s.serveRead(ctx, task, m, db) })
	s.workers.Go(func() {
		defer m.Close()
		for recovered := -1; !p.Dead(); time.Sleep(100 * time.Millisecond) {
			var crashes int
			if s.Locked(func() { crashes = db.crashes }); crashes != recovered && m.Recover(context.Background()) == nil {
				recovered = crashes
			}
		}
	})
}

func (s *changeSimulation) faulty() (faulty bool) {
	s.Locked(func() { faulty = s.faults > 0 })
	return faulty
}

// later does something after a time that is mostly short.
func (s *changeSimulation) later(do func()) {
	s.Locked(func() { s.healing.Add(1) })
	time.AfterFunc(time.Duration(s.IntN([]int{5, 300, 12_000}[s.IntN(3)]))*time.Millisecond, func() {
		defer s.healing.Done()
		do()
	})
}

// delicate are the messages and statements at which faults are made most often.
var delicate = []string{"change.commit", "change.commit_alone", "change.seal", "change.ask_owed", "change.ask_peer", "decisions", "commits"}

// maybeFault strikes at a message, or at a statement if the ends are one cell. It reports whether that statement's connection broke.
func (s *changeSimulation) maybeFault(from, to grid.Coord, kind string) (broke bool) {
	var random *rand.Rand
	rarity := 60
	if slices.Contains(delicate, kind) {
		rarity = 1
	}
	s.Locked(func() {
		if s.faults > 0 && s.Random.IntN(s.faultOdds*rarity) == 0 {
			s.faults--
			s.tally["faults"]++
			random = rand.New(rand.NewPCG(s.Random.Uint64(), 0))
		}
	})
	if random == nil {
		return false
	}
	fault := random.IntN(6)
	if fault < 4 {
		s.later(s.world.Strike(random, from, to))
	}
	if db := s.databases[to]; fault == 3 || fault == 4 {
		s.Locked(db.crash)
		s.later(func() { s.Locked(func() { db.down = false }) })
	}
	return fault == 5
}

func (s *changeSimulation) pickProcess() (p *grid.Process, m *commit.Manager) {
	p = s.world.Process(s.places[s.IntN(len(s.places))])
	s.Locked(func() { m = s.managers[p] })
	return p, m
}

func (s *changeSimulation) pickCells(p *grid.Process) []grid.Coord {
	cells := slices.Clone(p.Map().Places())
	keep, odds := cells[s.IntN(len(cells))], []int{0, 0, 2, 4}[s.IntN(4)]
	return slices.DeleteFunc(cells, func(c grid.Coord) bool { return c != keep && s.IntN(4) < odds })
}

func work(w write, cells []grid.Coord) commit.Work {
	body, _ := json.Marshal(w) // of a plain struct
	return commit.Work{Step: commit.Step{Body: body}, Cells: cells, Take: func(grid.Event) error { return nil }}
}

func (s *changeSimulation) change() {
	time.Sleep(time.Duration(s.IntN([]int{50, 8000}[s.IntN(2)])) * time.Millisecond)
	p, m := s.pickProcess()
	if p == nil {
		return
	}
	const hung = time.Hour
	patience := hung
	if s.IntN(8) == 0 {
		patience = time.Duration(s.IntN(300)) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	id, a := commit.NewID(), &attempt{writes: map[grid.Coord][]int{}, told: commit.RolledBack}
	c, err := m.Begin(commit.Info{ID: id}, 0)
	if err != nil {
		return
	}
	defer c.Rollback()
	s.Locked(func() { s.attempts[id] = a })
	var stand []write
	ran := map[int][]grid.Report{}
	for step := range []int{1, 1, 2, 4}[s.IntN(4)] {
		cells := s.pickCells(p)
		w := write{Change: id, Step: step, Key: s.IntN(4), Pause: time.Duration(s.IntN([]int{2, 2, 1500}[s.IntN(3)])) * time.Millisecond, Risky: s.IntN(4) == 0}
		switch culprit := &cells[s.IntN(len(cells))]; s.IntN(20) {
		case 0:
			w.FailsAt = culprit
		case 1:
			w.RefusesAt = culprit
		}
		next := work(w, cells)
		next.Partial, next.Reads, next.Patience = s.IntN(4) == 0, s.IntN(10) == 0, 20*time.Second
		if ran[step], err = c.Step(ctx, next); err == nil && !next.Reads {
			stand = append(stand, w)
		} else if err != nil && s.IntN(2) == 0 {
			break // otherwise the caller had a savepoint
		}
		if err = nil; s.IntN(8) == 0 {
			stand = stand[:s.IntN(len(stand)+1)]
			c.Undo(len(stand))
		}
	}
	s.Locked(func() {
		s.Expect(patience != hung || ctx.Err() == nil, "change %s hung", id)
		for _, w := range stand {
			for _, r := range ran[w.Step] {
				if r.Outcome == grid.OK {
					a.writes[r.At] = append(a.writes[r.At], w.Step)
				}
			}
		}
	})
	if err == nil && s.IntN(10) > 0 {
		s.commit(ctx, p, c, a)
	}
}

func (s *changeSimulation) commit(ctx context.Context, p *grid.Process, c *commit.Change, a *attempt) {
	db, conditional, end := s.databases[p.At()], s.IntN(4) == 0, c.Commit
	s.Locked(func() {
		if a.told = commit.NotEnded; conditional {
			db.verdicts[c.ID()], end = commit.NotEnded, c.Offer
		}
	})
	reports, err := end(ctx)
	if conditional {
		time.Sleep(time.Duration(s.IntN([]int{3, 4000}[s.IntN(2)])) * time.Millisecond)
	}
	s.Lock()
	defer s.Unlock()
	switch a.returned = time.Now(); {
	case conditional:
		if verdict := &a.told; db.verdicts[c.ID()] == commit.NotEnded && err == nil && !p.Dead() && s.Random.IntN(5) > 0 {
			*verdict = commit.Committed
		} else {
			*verdict = commit.RolledBack
		}
		db.verdicts[c.ID()] = a.told
	case p.Dead() || err != nil && grid.AsFault(err).GetCode() == grid.CodeInDoubt:
	case err != nil:
		a.told = commit.RolledBack
	default:
		a.told = commit.Committed
		for _, r := range reports {
			if s.tally["cells "+r.Outcome.String()]++; r.Outcome == grid.OK {
				s.Expect(s.databases[r.At].endings[c.ID()] == commit.Committed, "%v is ok, but has not committed %s", r.At, c.ID())
			}
		}
	}
	s.tally[fmt.Sprintf("told %q", a.told)]++
}

func (s *changeSimulation) readOften() {
	for range 40 {
		time.Sleep(time.Duration(s.IntN(1000)) * time.Millisecond)
		if p, _ := s.pickProcess(); p != nil {
			began, _ := time.Now().MarshalBinary() // fails only for a zone of odd seconds
			for _, a := range p.Ask(context.Background(), grid.Spec{Kind: "read", Body: began, Cells: s.pickCells(p)}) {
				s.Locked(func() { s.tally["calls "+a.Outcome.String()]++ })
			}
		}
	}
}

// serveRead checks that the cell has every change that was reported before the call began.
func (s *changeSimulation) serveRead(ctx context.Context, task *grid.Task, m *commit.Manager, db *database) error {
	var began time.Time
	if err := began.UnmarshalBinary(task.Body); err != nil {
		return err
	}
	if err := m.Admit(ctx, task, false); err != nil {
		return err
	}
	p := s.world.Process(db.at)
	s.Lock()
	defer s.Unlock()
	if db.down || s.managers[p] != m {
		return errDown
	}
	for id, a := range s.attempts {
		if a.told == commit.Committed && a.returned.Before(began) && len(a.writes[db.at]) > 0 {
			s.Expect(db.endings[id] == commit.Committed, "a call read %v, which lacked %s", db.at, id)
		}
	}
	return nil
}

// checkRepeat is called with the lock held, as a repeat commits.
func (s *changeSimulation) checkRepeat(writes []write, ordered time.Time) {
	a := s.attempts[writes[0].Change]
	if slices.ContainsFunc(writes, func(w write) bool { return w.Risky }) && !s.forcing {
		s.Expect(len(writes) == 1 && (a.returned.IsZero() || !ordered.After(a.returned) || a.told == commit.NotEnded),
			"a risky repeat of %s committed after its caller had gone", writes[0].Change)
	}
}

// playAdmin finishes what waits for an admin, which must be all that is left.
func (s *changeSimulation) playAdmin() {
	s.Locked(func() { s.forcing = true })
	_, m := s.pickProcess()
	for _, u := range m.AllUnfinished(context.Background()) {
		s.Locked(func() {
			s.tally["admins"]++
			s.Expect(u.NeedsAdmin && u.Committed, "after healing, %v has not finished %s: %s", u.Cell, u.ID, u.Why)
		})
		m.Settle(context.Background(), u.ID, true)
	}
	time.Sleep(4 * grid.DefaultDeadAfter)
	left := m.AllUnfinished(context.Background())
	s.Locked(func() { s.Expect(len(left) == 0, "the admin could not finish %v", left) })
}

func (s *changeSimulation) checkHealed() {
	got := map[commit.ID]map[grid.Coord][]int{}
	type pair struct{ first, then commit.ID }
	order := map[pair]bool{}
	for at, db := range s.databases {
		s.Expect(len(db.open)+len(db.prepared) == 0, "%v is left with %d open and %d prepared transactions", at, len(db.open), len(db.prepared))
		for _, row := range db.rows {
			for i, w := range row {
				if got[w.Change] == nil {
					got[w.Change] = map[grid.Coord][]int{}
				}
				got[w.Change][at] = append(got[w.Change][at], w.Step)
				slices.Sort(got[w.Change][at])
				for _, earlier := range row[:i] {
					order[pair{earlier.Change, w.Change}] = earlier.Change != w.Change
				}
			}
		}
		s.Expect(len(db.decisions) == 0, "%v is left with %d decisions", at, len(db.decisions))
	}
	for p, holds := range order {
		s.Expect(!holds || !order[pair{p.then, p.first}], "cells have %s and %s in different orders", p.first, p.then)
	}
	for id, a := range s.attempts {
		whole, nowhere := maps.EqualFunc(got[id], a.writes, slices.Equal), len(got[id]) == 0
		s.Expect(whole || nowhere, "%s is on only some cells, or twice: %v of %v", id, got[id], a.writes)
		s.Expect(a.told != commit.Committed || whole, "%s was reported committed, and is not", id)
		s.Expect(a.told != commit.RolledBack || nowhere, "%s was reported rolled back, and is not", id)
	}
	for p := range s.managers {
		for _, member := range p.Map().Members {
			state, why := p.Map().State(member)
			s.Expect(p.Dead() || state == grid.StateUp, "after healing, %v is %v: %s", member.At, state, why)
		}
	}
}

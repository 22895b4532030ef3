package cell

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/service/fleet"
	"github.com/narugn/narugn/internal/service/membership"
)

// follow takes up the databases that are adopted while the process runs. It looks into a database only when it starts,
// when an adoption names that one, and when the server is back, so it wakes none unasked.
func (s *server) follow() {
	p := s.process
	rescan := func(only []uint32) {
		p.running.Go(func() {
			p.starting.Wait()
			for range openRetries.Tries(p.ctx) {
				if cells, err := s.scan(p.ctx, only); err == nil {
					s.admit(cells...)
					return
				}
			}
		})
	}
	s.Listen(fleet.AdoptedChannel, func(payload string) {
		only := []uint32{}
		for number := range strings.FieldsSeq(payload) {
			id, _ := strconv.ParseUint(number, 10, 32) // any role can send any payload, and no database is 0
			only = append(only, uint32(id))
		}
		rescan(only)
	})
	s.OnConnect(func(context.Context, *pgx.Conn) error {
		if p.started.Load() {
			rescan(nil)
		}
		return nil
	})
}

func (s *server) admit(cells ...*runningCell) {
	_ = s.process.join(s.process.ctx, cells...) // only a named cell has an error
	s.explain(s.process.ctx)
}

// scan starts the cells that the process does not serve yet, in some of the server's databases or else in all.
// It goes on trying those that it cannot open.
func (s *server) scan(ctx context.Context, only []uint32) ([]*runningCell, error) {
	listed, err := s.List(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	served := s.servedIDs()
	listed = slices.DeleteFunc(listed, func(l database.Listed) bool {
		skip := served[l.ID] || s.trying[l.ID] || only != nil && !slices.Contains(only, l.ID)
		if !skip {
			s.trying[l.ID] = true
		}
		return skip
	})
	s.mu.Unlock()
	cells := make([]*runningCell, len(listed))
	var group errgroup.Group
	group.SetLimit(database.AtOnce)
	for i, l := range listed {
		group.Go(func() error {
			var again bool
			if cells[i], again = s.try(ctx, l, 0); again {
				s.process.running.Go(func() { s.keepTrying(l) })
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure has been noted.
	return slices.DeleteFunc(cells, func(c *runningCell) bool { return c == nil }), ctx.Err()
}

func (s *server) servedIDs() map[uint32]bool {
	ids := map[uint32]bool{}
	for _, c := range s.process.served() {
		if c.server == s {
			ids[c.db.ID()] = true
		}
	}
	return ids
}

var openRetries = backoff.Policy{First: 250 * time.Millisecond, Longest: 5 * time.Second}

func (s *server) keepTrying(l database.Listed) {
	p, since := s.process, time.Now()
	p.starting.Wait()
	for failures := range openRetries.Tries(p.ctx) {
		if failures == 0 {
			continue
		}
		if listed, err := s.List(p.ctx); err == nil {
			if i := slices.IndexFunc(listed, func(now database.Listed) bool { return now.ID == l.ID }); i >= 0 && listed[i] != l {
				s.note(l, "", true)
				l = listed[i]
			}
		}
		c, again := s.try(p.ctx, l, time.Since(since))
		if c != nil {
			s.admit(c)
		} else {
			s.explain(p.ctx)
		}
		if !again {
			return
		}
	}
}

const copiedReason = "its database is a restored copy, which takes the cell's place only when \"narugn adopt\" names it"

// try starts a database's cell, if it is one, and reports whether to try again. On the first try, waited is zero.
func (s *server) try(ctx context.Context, l database.Listed, waited time.Duration) (c *runningCell, again bool) {
	login := s.whole.Copy()
	login.Database = l.Name
	db := s.database(login, l.ID)
	var standing membership.Standing
	err := postgres.Fault(db.Use(ctx, func(conn *pgx.Conn) (err error) {
		standing, err = membership.StandingOf(ctx, conn)
		return err
	}))
	if err == nil && standing == membership.Cell {
		s.process.noteDatabase(login)
		c, err = s.open(ctx, db, true)
	}
	if c == nil {
		db.Close(ctx)
	}
	var reason string
	switch {
	case err == nil && standing == membership.Copied:
		reason = copiedReason
		db.Logger().Info("leaving a copy of a cell alone until \"narugn adopt\" names it")
	case err == nil && standing == membership.Foreign:
		db.Logger().Info("leaving a cell to the role that adopted it")
	case err == nil, ctx.Err() != nil, grid.AsFault(err).GetCode() == pgerrcode.InvalidCatalogName:
	case grid.AsFault(err).GetCode() == grid.CodeInUse:
		// A session that is ending lets go in a moment, and that of a process whose host has died only when it times out.
		if again = waited < 7*s.process.config.DeadAfter; waited == 0 {
			db.Logger().Info("leaving a cell to the process that serves it")
		}
	default:
		reason = "its process cannot open its database: " + grid.AsFault(err).GetMessage()
		again = standing == membership.Cell || !isShutOut(err) || !s.process.started.Load() || s.process.knowsCellIn(l)
		if s.reasonOf(l.Name) != reason && (standing == membership.Cell || !isShutOut(err)) {
			db.Logger().Error("cannot serve a database", "error", err)
		}
	}
	s.note(l, reason, again)
	return c, again
}

// isShutOut reports the error of a database that the role may not enter, which is most likely somebody else's.
func isShutOut(err error) bool {
	return slices.Contains([]string{pgerrcode.InsufficientPrivilege, pgerrcode.InvalidAuthorizationSpecification, pgerrcode.ObjectNotInPrerequisiteState}, grid.AsFault(err).GetCode())
}

func (p *Process) knowsCellIn(l database.Listed) bool {
	return slices.ContainsFunc(p.nodes.Servers(), func(node *grid.Node) bool {
		m := node.Map()
		return m.Self != nil && slices.ContainsFunc(m.Members, func(cell *grid.Member) bool {
			return cell.Database == l.Name && cell.GetServer().GetId() == m.Self.GetServer().GetId()
		})
	})
}

func (s *server) reasonOf(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unserved[name]
}

func (s *server) note(l database.Listed, reason string, trying bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unserved[l.Name] = reason; reason == "" {
		delete(s.unserved, l.Name)
	}
	if s.trying[l.ID] = true; !trying {
		delete(s.trying, l.ID)
	}
}

// noteStopped tells the grid why a cell that it still counts on has stopped.
func (s *server) noteStopped(c *runningCell, why error) {
	switch {
	case errors.Is(why, errClosed): // it has no place
		return
	case !errors.Is(why, errDropped) && !errors.Is(why, grid.ErrCopy):
		s.note(database.Listed{ID: c.db.ID(), Name: c.db.Database()}, "its cell has stopped: "+grid.AsFault(why).GetMessage(), false)
	}
	s.explain(s.process.ctx)
}

// explain has a relay stand in for each cell that should be here and is not, and say why.
func (s *server) explain(ctx context.Context) {
	listed, err := s.List(ctx)
	if err != nil || !s.keepsPlaces {
		return // The server is down, and so is every cell.
	}
	ids, names := map[uint32]bool{}, map[string]bool{}
	for _, l := range listed {
		ids[l.ID], names[l.Name] = true, true
	}
	var missing []string
	for _, node := range s.process.nodes.Servers() {
		m, own := node.Map(), s.process.cellOf(node)
		if m.Self == nil || own == nil || own.server != s {
			continue
		}
		for _, cell := range m.Members {
			here := cell.GetServer().GetId() == m.Self.GetServer().GetId() && cell.GetServer().GetConnstr() == m.Self.GetServer().GetConnstr()
			if !here || cell.Reachable {
				continue
			}
			reason := s.reasonOf(cell.Database)
			if reason == "" && (!ids[cell.DatabaseId] && cell.DatabaseId != 0 || !names[cell.Database] && cell.DatabaseId == 0) {
				reason = database.Dropped
			}
			if s.process.nodes.Explain(cell.Record, reason); reason != "" {
				missing = append(missing, cell.Id)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.missing = missing
}

// notReady says why some cell that should be here is not served, or is empty.
func (s *server) notReady() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, node := range s.process.nodes.Servers() {
		if slices.ContainsFunc(node.Map().Members, func(cell *grid.Member) bool { return !cell.Reachable && slices.Contains(s.missing, cell.Id) }) {
			return `a cell's database is not being served; "narugn status" says why`
		}
	}
	return ""
}

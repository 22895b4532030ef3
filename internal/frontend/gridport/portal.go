package gridport

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/postgres"
)

// maxOpenResults is few, since a result that is only partly read holds a connection on each cell.
const maxOpenResults = 8

// unreadTimeout is how long a client can leave a result unread, which holds a snapshot and a Logic version on the cells.
const unreadTimeout = 10 * time.Minute

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

// portal is a statement with its arguments: a portal of the extended protocol,
// a cursor, or a statement of the simple protocol.
type portal struct {
	statement                   *statement
	params                      [][]byte
	paramFormats, resultFormats formats
	bytes                       int
	saved                       int // the transaction's count of savepoints when it was made
	simple                      bool
	settings                    settings // at the start, or for a cursor at DECLARE
	cursor                      bool
	hold, held                  bool // declared WITH HOLD; and since committed

	started  bool
	failed   bool // a FETCH has given the client its error
	unasked  bool // it is a cursor that was started in text, before any FETCH
	columns  []pgproto3.FieldDescription
	running  *coroutine // nil before the query's start and after its end
	ctx      context.Context
	stop     context.CancelCauseFunc
	unread   *time.Timer
	pending  batch
	wide     *spill.Buffer // a row that is pending
	kept     *spill.Buffer // the rows that come after those, if they have been read ahead
	err      error         // why the rows ended, so that a failed result never passes for a whole one
	fetched  int64         // by this portal's FETCH
	inChange bool          // it reads through the connections of the session's change
	tag      string        // of a write
}

// formats are format codes as Bind gives them: none, one for all, or one each.
type formats []int16

func (f formats) at(i int) int16 {
	switch len(f) {
	case 0:
		return pgproto3.TextFormat
	case 1:
		return f[0]
	default:
		return f[i]
	}
}

func (f formats) anyBinary() bool { return slices.Contains(f, pgproto3.BinaryFormat) }

// fit checks that the formats are for so many columns.
func (f formats) fit(columns int) error {
	if len(f) > 1 && len(f) != columns {
		return violation("bind message has %d result formats but query has %d columns", len(f), columns)
	}
	return nil
}

// start runs the portal's query as far as its columns, if it has not yet.
func (p *portal) start(ctx context.Context, s *session, q query) error {
	if p.started {
		if errors.Is(p.err, errFinished) {
			return nil
		}
		return p.err
	}
	if s.openResults() >= maxOpenResults {
		return tooMany(maxOpenResults, "partly read results", "Read a cursor to its end, or close it.")
	}
	if p.settings == nil {
		p.settings = s.tx.scope.now
	}
	s.readAhead()
	p.started, p.inChange = true, s.tx.change != nil
	p.ctx, p.stop = context.WithCancelCause(s.ctx)
	defer p.follow(ctx)()
	p.unread = time.AfterFunc(unreadTimeout, func() { p.stop(cancelled("its rows having gone unread for " + unreadTimeout.String())) })
	p.running = newCoroutine(p.ctx, func(yield func(handover) bool) error {
		return p.blameFormats(q.produce(p.ctx, s, p, &output{session: s, portal: p, yield: yield}))
	})
	if err := p.refill(); err != nil {
		return err
	}
	if err := p.checkColumns(p.columns, sameColumn); err != nil {
		return p.end(err)
	}
	for i := range p.columns {
		p.columns[i].Format = p.resultFormats.at(i)
	}
	return nil
}

// follow makes the end of ctx stop the portal, until the returned function is called.
func (p *portal) follow(ctx context.Context) func() bool {
	return context.AfterFunc(ctx, func() { p.stop(context.Cause(ctx)) })
}

// checkColumns checks that a result is the one that the client expects.
func (p *portal) checkColumns(columns []pgproto3.FieldDescription, same func(a, b pgproto3.FieldDescription) bool) error {
	if d := p.statement.described; d != nil && !slices.EqualFunc(d.columns, columns, same) {
		return errResultChanged
	}
	return p.resultFormats.fit(len(columns))
}

// blameFormats explains a cell's refusal of the result formats. If they fit the columns that the client was told of, those have changed.
func (p *portal) blameFormats(err error) error {
	if err == nil || grid.AsFault(err).GetCode() != postgres.CodeResultFormats {
		return err
	}
	message := grid.AsFault(err).GetMessage()
	if d := p.statement.described; d == nil || p.resultFormats.fit(len(d.columns)) != nil {
		return violation("%s", message)
	}
	changed := *errResultChanged
	changed.Detail = message
	return &changed
}

func sameType(a, b pgproto3.FieldDescription) bool { return a.DataTypeOID == b.DataTypeOID }

// sameColumn compares the names too, since columns of one type can change places.
func sameColumn(a, b pgproto3.FieldDescription) bool {
	return sameType(a, b) && bytes.Equal(a.Name, b.Name)
}

// read hands up to limit rows to deliver, and returns how many there were.
// Fewer than limit means that the result has ended.
func (p *portal) read(ctx context.Context, limit int64, deliver delivery) (int64, error) {
	defer p.follow(ctx)()
	var total int64
	for total < limit {
		if len(p.pending) == 0 && p.wide == nil {
			if err := p.refill(); errors.Is(err, errFinished) {
				break
			} else if err != nil {
				return 0, err
			}
		}
		if p.wide != nil {
			if err := deliver.wide(wideRow{p.wide}); err != nil {
				return 0, p.end(err)
			}
			p.wide.Close()
			p.wide, total = nil, total+1
			continue
		}
		rows, count := p.pending.cut(limit - total)
		total += count
		if err := deliver.rows(rows); err != nil {
			return 0, p.end(err)
		}
	}
	return total, nil
}

func (p *portal) refill() error {
	for p.running != nil {
		p.unread.Stop()
		made, err := p.running.resume()
		p.unread.Reset(unreadTimeout)
		if err == nil && made.act != nil {
			err = made.act()
		}
		if err != nil {
			return p.end(err)
		}
		if made.act == nil {
			p.pending, p.wide = made.rows, made.wide
			return nil
		}
	}
	if p.kept != nil && p.kept.Len() > 0 {
		return p.takeKept()
	}
	return p.err
}

// end frees what the portal holds on the cells, and returns why its rows ended.
func (p *portal) end(err error) error {
	if p.running != nil {
		if p.ctx.Err() != nil && !errors.Is(err, errFinished) {
			err = context.Cause(p.ctx)
		}
		p.stop(nil)
		p.unread.Stop()
		p.running.abandon()
	}
	p.wide.Close()
	p.kept.Close()
	p.running, p.pending, p.wide, p.err = nil, nil, nil, err
	return err
}

func (p *portal) close() {
	if p.running != nil || p.kept != nil {
		_ = p.end(context.Canceled)
	}
}

// columns starts a portal if it returns rows, and returns their columns.
func (s *session) columns(ctx context.Context, p *portal) ([]pgproto3.FieldDescription, error) {
	source, ok := p.statement.command.(rowSource)
	if !ok {
		return nil, nil
	}
	if err := s.admit(source); err != nil {
		return nil, err
	}
	return source.columns(ctx, s, p)
}

// run carries out a portal's command, sending at most limit rows.
func (s *session) run(ctx context.Context, p *portal, limit int64) error {
	command := p.statement.command
	if command == nil {
		s.client.send(&pgproto3.EmptyQueryResponse{})
		return nil
	}
	if err := s.admit(command); err != nil {
		return err
	}
	if _, resumable := command.(rowSource); !resumable {
		if p.started {
			return grid.Faultf(pgerrcode.ObjectNotInPrerequisiteState, "the portal has already run")
		}
		p.started = true
	}
	tag, err := command.run(ctx, s, p, limit)
	switch {
	case err != nil:
		return err
	case tag == suspended:
		s.client.send(&pgproto3.PortalSuspended{})
	default:
		s.client.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	}
	return nil
}

func (s *session) portal(name string) (*portal, error) {
	if p, ok := s.portals.get(name); ok {
		return p, nil
	}
	return nil, grid.Faultf(pgerrcode.InvalidCursorName, "cursor %q does not exist", name)
}

func (s *session) addPortal(name string, p *portal) error {
	if _, taken := s.portals.get(name); taken {
		return grid.Faultf(pgerrcode.DuplicateCursor, "cursor %q already exists", name)
	}
	p.saved = s.tx.saved
	return s.portals.add("portals and cursors", name, p, p.bytes)
}

func (s *session) closePortal(name string) {
	if p, ok := s.portals.get(name); ok {
		p.close()
		s.portals.remove(name)
	}
}

func everyPortal(*portal) bool { return true }

func (s *session) closePortals(chosen func(*portal) bool) {
	for name, p := range s.portals.all() {
		if chosen(p) {
			s.closePortal(name)
		}
	}
}

func (s *session) openResults() (count int) {
	for _, p := range s.portals.all() {
		if p.running != nil {
			count++
		}
	}
	return count
}

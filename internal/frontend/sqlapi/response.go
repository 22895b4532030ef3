package sqlapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	// pageBytes bounds what dblink holds in memory at once.
	pageBytes = 256 << 10
	// writeBytes is how much is gathered for one write.
	writeBytes = 60 << 10
	// heartbeat is how often the caller gets a page while it waits. A backend notices a cancel only
	// between pages, and a write is how the process learns that the backend has gone.
	heartbeat = 100 * time.Millisecond

	noteColumns = 3
)

// response is the answer to a request. It is an [rpc.WideSink].
type response struct {
	socket io.Writer
	hangUp func()
	timer  *time.Timer

	mu            sync.Mutex
	out           []byte
	err           error
	active        bool
	intervalStyle string
	columns       int    // of a page; columnsVary until the shape is known
	types, cell   []byte // for the note before each page, when the columns vary
	fixed         bool   // pages and notes strictly alternate
	page          int    // bytes in the open page, or -1
}

func newResponse(socket io.Writer, hangUp func()) *response {
	r := &response{socket: socket, hangUp: hangUp, intervalStyle: "postgres"}
	r.timer = time.AfterFunc(time.Hour, r.beat)
	r.timer.Stop()
	return r
}

func (r *response) stop() { r.timer.Stop() }

func (r *response) add(message pgproto3.BackendMessage) {
	out, err := message.Encode(r.out)
	if err != nil {
		r.err = err
		return
	}
	r.out = out
}

func (r *response) flush() error {
	if r.err == nil {
		_, r.err = r.socket.Write(r.out)
	}
	if r.out = r.out[:0]; cap(r.out) > 4*writeBytes {
		r.out = nil
	}
	if r.err != nil {
		r.hangUp()
	}
	return r.err
}

func (r *response) greet() error {
	for _, status := range [][2]string{
		{"server_version", "15.0"}, {"server_encoding", "UTF8"}, {"client_encoding", "UTF8"},
		{"DateStyle", "ISO, MDY"}, {"IntervalStyle", r.intervalStyle}, {"standard_conforming_strings", "on"},
	} {
		r.add(&pgproto3.ParameterStatus{Name: status[0], Value: status[1]})
	}
	r.add(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	return r.flush()
}

func (r *response) begin(columns int, intervalStyle string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active, r.columns, r.fixed, r.types, r.page = true, columns, columns != columnsVary, nil, -1
	if intervalStyle != r.intervalStyle {
		// dblink reads intervals in the style that is reported, and the cells print them in the caller's.
		r.intervalStyle = intervalStyle
		r.add(&pgproto3.ParameterStatus{Name: "IntervalStyle", Value: intervalStyle})
	}
	r.timer.Reset(heartbeat)
}

func (r *response) end(failure error) error {
	r.timer.Stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	if failure != nil {
		// The note has the fields that dblink drops, and tells this error from a broken connection.
		fault := grid.AsFault(postgres.Fault(failure))
		if fields, err := json.Marshal(fault); err == nil && r.active {
			r.closePage()
			r.note([]byte("ERROR"), fields, nil)
		}
		r.add(listener.Response("ERROR", fault))
	} else {
		r.closePage()
	}
	r.active = false
	r.add(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	return r.flush()
}

// pause ends the answer so far with a question.
func (r *response) pause(question string, about []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closePage()
	r.note([]byte(question), about, nil)
	r.active = false
	r.add(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	return r.flush()
}

func (r *response) resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active = true
	r.timer.Reset(heartbeat)
}

func (r *response) beat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.active {
		r.closePage()
		r.note(nil, nil, nil)
		if r.flush() == nil {
			r.timer.Reset(heartbeat)
		}
	}
}

func (r *response) describe(columns int) {
	r.add(&pgproto3.RowDescription{Fields: make([]pgproto3.FieldDescription, columns)})
}

func (r *response) complete() { r.add(&pgproto3.CommandComplete{CommandTag: []byte("SELECT")}) }

func (r *response) note(level, notice, types []byte) {
	r.describe(noteColumns)
	r.out = rpc.AppendRow(r.out, level, notice, types)
	r.complete()
}

func (r *response) openPage() {
	if r.page >= 0 {
		return
	}
	if !r.fixed {
		r.note(nil, r.cell, r.types)
	}
	r.describe(r.columns)
	r.page = 0
}

// closePage leaves the exchange where a note can follow.
func (r *response) closePage() {
	if r.fixed {
		r.openPage()
	}
	if r.page >= 0 {
		r.complete()
		r.page = -1
	}
}

// Rows sends whole DataRow messages.
func (r *response) Rows(data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.makeRoom(len(data))
	if r.out = append(r.out, data...); len(r.out) >= writeBytes {
		return r.flush()
	}
	return r.err
}

// WideRow sends one DataRow message from where it lies.
func (r *response) WideRow(message *io.SectionReader) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.makeRoom(int(message.Size()))
	if err := r.flush(); err != nil {
		return err
	}
	if _, r.err = io.Copy(r.socket, message); r.err != nil {
		r.hangUp() // nothing can follow half a message
	}
	return r.err
}

// makeRoom sees that a page is open for some bytes of rows.
func (r *response) makeRoom(bytes int) {
	if r.page >= pageBytes {
		if r.closePage(); r.fixed {
			r.note(nil, nil, nil)
		}
	}
	r.openPage()
	r.page += bytes
}

// row sends one row of text values. A nil value is NULL.
func (r *response) row(first []byte, rest ...[]byte) error {
	return r.Rows(rpc.AppendRow(nil, first, rest...))
}

// jsonRow sends a row of narugn._ask.
func (r *response) jsonRow(value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return r.row(encoded)
}

// Notice has the SQL function raise a notice or, if that is its severity, a warning.
func (r *response) Notice(notice *grid.Fault) error {
	encoded, err := json.Marshal(notice)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closePage()
	if r.note([]byte(cmp.Or(notice.GetSeverity(), "NOTICE")), encoded, nil); len(r.out) >= writeBytes {
		return r.flush()
	}
	return r.err
}

// Idle does nothing: a SQL function returns its rows all at once.
func (r *response) Idle() error { return nil }

// Shape gives a function that returns SETOF record its columns.
func (r *response) Shape(shape *rpc.Shape) error {
	return r.shapeAfter([]string{"c narugn.cds"}, shape)
}

func (r *response) shapeAfter(definitions []string, shape *rpc.Shape) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fixed {
		return nil
	}
	taken := map[string]bool{"c": len(definitions) > 0}
	for _, column := range shape.Columns {
		name := column.Name
		for n := len(definitions) + 1; taken[name]; n++ {
			name = fmt.Sprintf("column%d", n)
		}
		taken[name] = true
		definitions = append(definitions, pgx.Identifier{name}.Sanitize()+" "+rpc.TypeName(column.OID))
	}
	r.columns, r.types = len(definitions), textArray(definitions)
	r.cell, _ = json.Marshal(map[string]string{"cell": shape.Cell}) // strings always encode
	r.openPage()                                                    // even with no rows, a wrong column list is an error
	return r.err
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func textArray(texts []string) []byte {
	for i, text := range texts {
		texts[i] = `"` + arrayEscapes.Replace(text) + `"`
	}
	return []byte("{" + strings.Join(texts, ",") + "}")
}

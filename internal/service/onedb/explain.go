package onedb

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// explained is a node of what EXPLAIN shows, under PostgreSQL's names where it has them.
type explained struct {
	Type    string          `json:"Node Type"`
	Name    string          `json:"Alias,omitempty"`
	Cells   string          `json:"Cells"`
	SQL     string          `json:"SQL"`
	Rows    *uint64         `json:"Actual Rows,omitempty"`
	Time    *float64        `json:"Actual Total Time,omitempty"`
	Sample  string          `json:"Sample Cell,omitempty"`
	Own     json.RawMessage `json:"Sample Plan,omitempty"`
	Parts   []explained     `json:"Plans,omitempty"`
	ownText []string
}

func (r *run) explainOption(name string) (value string) {
	for _, item := range r.explain.Node.GetExplainStmt().Options {
		if option := item.GetDefElem(); option.Defname == name {
			value = strings.ToLower(append(planner.OptionValues(option), "true")[0])
		}
	}
	return value
}

func (r *run) explainShape(params []uint32) (*rpc.Shape, error) {
	column := rpc.Column{Name: "QUERY PLAN", OID: pgtype.TextOID, Modifier: -1, Size: -1}
	switch format := r.explainOption("format"); {
	case r.JSON:
		return nil, grid.Faultf(grid.CodeUnsupported, "grid_query_json cannot run EXPLAIN").WithHint("Use grid_query, with a column list.")
	case format == "json":
		column.OID = pgtype.JSONOID
	case format != "" && format != "text":
		return nil, grid.Faultf(grid.CodeUnsupported, "the grid cannot show a plan in the format %.40s", format).WithHint("Use text or json.")
	}
	return &rpc.Shape{Params: params, ReturnsRows: true, Columns: []rpc.Column{column}, Cell: r.m.Name(r.m.Self.At)}, nil
}

// explainPlan shows what runs on the cells, with one cell's own plan for it, and what combines it.
func (r *run) explainPlan(out *result) error {
	shape, err := r.explainShape(nil)
	if err != nil {
		return err
	}
	if r.plan.Kind == planner.Login {
		query := calls.Query{Statement: r.Statement}
		query.SQL = r.explain.Text
		return withoutPosition(r.calls.Local(r.ctx, r.Caller, query, out))
	}
	analyzes, _ := caller.ParseSwitch("analyze", r.explainOption("analyze")) // The sample cell reports a bad value.
	began := time.Now()
	r.reports, r.trace, r.ResultFormats = map[grid.Coord]grid.Report{}, map[*planner.Step]stepTrace{}, nil
	if analyzes && !r.statement.Writes {
		err = r.inUsersTerms(r.execute(&result{Sink: dropped{out}}))
	} else if err = r.bindParams(); err == nil {
		for range r.plan.Values {
			addParam(&r.params, pgtype.TextOID, pgtype.TextFormatCode, nil)
		}
	}
	if err != nil {
		return err
	}
	took := time.Since(began)
	top, err := r.explainProgram(&r.plan.Program, shape.Columns[0].OID == pgtype.JSONOID)
	for i := 0; err == nil && i < len(r.plan.Values); i++ {
		var value explained
		value, err = r.explainProgram(r.plan.Values[i], shape.Columns[0].OID == pgtype.JSONOID)
		value.Name = fmt.Sprint("$", len(r.plan.ParamOIDs(i+1)))
		top.Parts = append(top.Parts, value)
	}
	if err != nil {
		return withoutPosition(err)
	}
	if analyzes {
		top.Time = milliseconds(took)
	}
	lines := top.lines("")
	if !r.plan.Verbatim {
		first := len(r.plan.Params) + 1
		lines = append(lines, fmt.Sprintf("Parameters: $%d to $%d are %s and now()", first, first+planner.NowParam, strings.Join(planner.HiddenColumns, ", ")))
	}
	if shape.Columns[0].OID == pgtype.JSONOID {
		text, err := json.MarshalIndent([]map[string]explained{{"Plan": top}}, "", "  ")
		if lines = []string{string(text)}; err != nil {
			return err
		}
	}
	var rows []byte
	for _, line := range lines {
		rows = rpc.AppendRow(rows, []byte(line))
	}
	if err := out.Shape(shape); err != nil {
		return err
	}
	return out.Rows(rows)
}

func milliseconds(d time.Duration) *float64 { return new(float64(d.Microseconds()) / 1000) }

func (r *run) explainProgram(program *planner.Program, asJSON bool) (explained, error) {
	top := explained{Type: "Combine", Cells: r.m.Name(r.m.Self.At), SQL: program.SQL}
	if program.With != nil {
		top.SQL = "WITH " + strings.Join(program.With, ", ") + " " + top.SQL
	}
	for _, step := range program.Steps {
		part, err := r.part(step)
		if err != nil {
			return top, err
		}
		node := explained{Type: "Gather", Name: step.Name, Cells: fmt.Sprintf("%d of %d cells", len(part.Only), len(r.cells)), SQL: step.SQL}
		if trace, ran := r.trace[step]; ran {
			node.Rows, node.Time = &trace.rows, milliseconds(trace.took)
		}
		sample := r.model
		if !slices.Contains(part.Only, sample) {
			sample = part.Only[max(0, slices.IndexFunc(part.Only, r.isUp))]
		}
		_, offset := r.explain.Inner()
		a, err := r.ask(sample, calls.Query{Statement: r.withParams(r.explain.Text[:offset] + step.SQL), Part: part})
		if err != nil {
			return top, err
		}
		for _, row := range a.rows {
			node.ownText = append(node.ownText, row[0])
		}
		if node.Sample = r.m.Name(sample); asJSON {
			node.Own = []byte(a.rows[0][0])
		}
		if program.SQL == "" {
			node.Type, node.Name = "Run", ""
			return node, nil
		}
		top.Parts = append(top.Parts, node)
	}
	return top, nil
}

func (e explained) lines(indent string) []string {
	head := strings.TrimSpace(e.Type+" "+e.Name) + " on " + e.Cells
	if e.Rows != nil {
		head += fmt.Sprintf("  (actual time=%.3f rows=%d)", *e.Time, *e.Rows)
	} else if e.Time != nil {
		head += fmt.Sprintf("  (actual time=%.3f)", *e.Time)
	}
	if indent != "" {
		head, indent = indent+"->  "+head, indent+"    "
	}
	indent += "  "
	lines := []string{head, indent + "SQL: " + e.SQL}
	if e.Sample != "" {
		lines = append(lines, indent+"Plan on "+e.Sample+":")
	}
	for _, line := range e.ownText {
		lines = append(lines, indent+"  "+line)
	}
	for _, part := range e.Parts {
		lines = append(lines, part.lines(indent)...)
	}
	return lines
}

// dropped is the sink of a result that nobody reads.
type dropped struct{ rpc.NoticeSink }

func (dropped) Shape(*rpc.Shape) error          { return nil }
func (dropped) Rows([]byte) error               { return nil }
func (dropped) WideRow(*io.SectionReader) error { return nil }
func (dropped) Idle() error                     { return nil }

package planner

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
)

// edit is a part of the user's text that no plain database would accept, or that must mean the same on every cell.
type edit struct {
	kind   editKind
	tokens int

	hidden    hidden
	qualified bool
	value     *node

	name, cast string // of a clock
}

type editKind uint8

const (
	hiddenEdit editKind = iota
	dropEdit            // of all_cells and its dot
	usingEdit           // of a hidden column in any USING
	clockEdit
)

// Spliced is the user's text with some parts replaced.
type Spliced struct {
	SQL      string
	original string
	cuts     []cut
}

// cut replaces bytes of the original.
type cut struct {
	from, to int
	with     string
}

// Place returns an error in the spliced text with its position in the user's.
func (s Spliced) Place(err error) error {
	if err == nil || grid.AsFault(err).GetPosition() == 0 {
		return err
	}
	fault := proto.CloneOf(grid.AsFault(err))
	at, left := len(s.SQL), fault.Position
	for offset := range s.SQL {
		if left--; left == 0 {
			at = offset
			break
		}
	}
	for _, c := range s.cuts {
		if at >= c.from {
			at = max(at-len(c.with)+c.to-c.from, c.from)
			if at < c.to {
				at = c.from
				break
			}
		}
	}
	fault.Position = int32(utf8.RuneCountInString(s.original[:min(at, len(s.original))])) + 1
	return fault
}

// splice applies the edits. A hidden column or a clock becomes a subquery, which keeps its name, of a value that has its type.
func (p *planner) splice(value func(param int) string) Spliced {
	text := p.statement.Text
	s := Spliced{SQL: text, original: text}
	if len(p.edits) == 0 {
		return s
	}
	tokens := words(text)
	for _, location := range slices.Sorted(maps.Keys(p.edits)) {
		e, with := p.edits[location], " "
		switch e.kind {
		case usingEdit:
			continue
		case hiddenEdit:
			with = "(SELECT " + value(int(e.hidden)-1) + "::" + e.hidden.typeName() + " AS " + e.hidden.name() + ")"
		case clockEdit:
			with = "(SELECT " + value(NowParam) + "::pg_catalog.timestamptz" + e.cast + " AS " + Quote(e.name) + ")"
		}
		last := tokens[min(tokenAt(tokens, location)+e.tokens, len(tokens))-1]
		s.cuts = append(s.cuts, cut{int(location), last.Offset + len(last.Text), with})
	}
	s.cuts = append(s.cuts, p.usingCuts(tokens)...)
	slices.SortFunc(s.cuts, func(a, b cut) int { return a.from - b.from })
	var out strings.Builder
	done := 0
	for _, c := range s.cuts {
		out.WriteString(text[done:c.from] + c.with)
		done = c.to
	}
	s.SQL = out.String() + text[done:]
	return s
}

// usingCuts take the hidden columns out of each USING (…). The tree does not say where those are.
func (p *planner) usingCuts(tokens []sqltext.Token) (cuts []cut) {
	for i := 0; i+1 < len(tokens); i++ {
		if !tokens[i].Is("USING") || !tokens[i+1].Is("(") {
			continue
		}
		end := closing(tokens, i+1)
		if !isNameList(tokens[i+2 : end]) {
			continue // It is the source of a MERGE or a DELETE.
		}
		var kept []string
		for at := i + 2; at < end; at += 2 {
			kind := hiddenNamed(strings.ToLower(strings.Trim(tokens[at].Text, `"`)))
			if p.edits[-1-int32(kind)].kind != usingEdit {
				kept = append(kept, tokens[at].Text)
			}
		}
		if with := "USING (" + strings.Join(kept, ", ") + ")"; 2*len(kept) < end-i-1 {
			if kept == nil {
				with = "ON true "
			}
			cuts = append(cuts, cut{tokens[i].Offset, tokens[end].Offset + 1, with})
		}
	}
	return cuts
}

func isNameList(tokens []sqltext.Token) bool {
	for i, token := range tokens {
		if token.Is(",") != (i%2 == 1) {
			return false
		}
	}
	return len(tokens)%2 == 1
}

// validate has PostgreSQL check the user's own text, and learns its parameters and columns.
func (p *planner) validate() {
	plain := p.splice(func(int) string { return "NULL" })
	d, err := p.db.Describe(plain.SQL, p.Params)
	p.plan.Plain, p.plan.Description = plain, must(d, plain.Place(err))
	if p.ambiguous != nil {
		panic(failure{p.ambiguous})
	}
	if p.unknown != nil && (!p.statement.Writes || p.statement.Names.Special) {
		panic(failure{p.unknown})
	}
}

// fault returns an error at a location of the user's text, or at none if that is negative.
func (p *planner) fault(code string, location int32, format string, args ...any) *grid.Fault {
	fault := grid.Faultf(code, format, args...)
	if text := p.statement.Text; location >= 0 && int(location) <= len(text) {
		fault.Position = int32(utf8.RuneCountInString(text[:location])) + 1
	}
	return fault
}

func (p *planner) refusal(location int32, format string, args ...any) *grid.Fault {
	return p.fault(grid.CodeUnsupported, location, format, args...)
}

package planner

import (
	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
)

// The limits of a statement. The parser has none of its own, and no program survives the overflow of its stack.
const (
	// MaxBytes bounds its text, and MaxTokens its words, numbers, strings and signs.
	MaxBytes  = 16 << 20
	MaxTokens = 250_000
	// MaxDepth bounds its nesting. Each operator, join or UNION of a chain is a level.
	MaxDepth = 2000
	// MaxSteps bounds the parts of it that the cells run.
	MaxSteps = 256

	// maxWork bounds the nodes that a plan writes, since each use of a WITH query is written out.
	maxWork = 4 * MaxTokens
)

const codeTooComplex = "54001"

func errTooLong() error {
	return grid.Faultf(grid.CodeLimit, "the statement is longer than %d MiB or %d tokens", MaxBytes>>20, MaxTokens).
		WithHint("Pass a long list as one parameter, as in id = ANY ($1).")
}

func errTooDeep() error {
	return grid.Faultf(codeTooComplex, "the statement is nested more than %d levels deep", MaxDepth).
		WithHint("Each operator, join or UNION of a chain is a level. Use a list, as in id IN (1, 2, 3).")
}

// measure refuses a text that the parser must not see. What it lets through can still make a tree that is too deep, but not by much.
func measure(text string) error {
	if len(text) > MaxBytes {
		return errTooLong()
	}
	var (
		tokens, open int   // open counts the tokens of the expressions that have begun and not ended
		starts       []int // its value at each bracket that is open
		last         sqltext.Token
	)
	scanner := sqltext.NewScanner(text)
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		inNumber := isDigit(token) && isDigit(last) && token.Offset == last.Offset+1
		if last = token; inNumber || token.Kind == sqltext.Comment {
			continue
		}
		tokens, open = tokens+1, open+1
		start := 0
		if len(starts) > 0 {
			start = starts[len(starts)-1]
		}
		switch {
		case token.Is("("), token.Is("["), token.Is("CASE"):
			starts = append(starts, open)
		case len(starts) > 0 && (token.Is(")") || token.Is("]") || token.Is("END")):
			open, starts = start, starts[:len(starts)-1]
		case token.Is(","), token.Is("AND"), token.Is("OR"), token.Is("WHEN"):
			open = start
		}
		if tokens > MaxTokens {
			return errTooLong()
		}
		if len(starts) > MaxDepth || open > 16*MaxDepth {
			return errTooDeep()
		}
	}
	return nil
}

func isDigit(t sqltext.Token) bool {
	return t.Kind == sqltext.Symbol && ('0' <= t.Text[0] && t.Text[0] <= '9' || t.Text[0] == '.')
}

// spend counts work against the plan's budget.
func (p *planner) spend() {
	if p.budget--; p.budget < 0 {
		panic(failure{errTooComplex()})
	}
}

func errTooComplex() error {
	return grid.Faultf(codeTooComplex, "the statement is too complex for the grid").
		WithDetail("Each use of a WITH query is written out, and the cells run at most %d parts of a statement.", MaxSteps).
		WithHint("Move part of it into a view.")
}

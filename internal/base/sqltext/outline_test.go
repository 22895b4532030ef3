package sqltext_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/base/sqltext"
)

func TestOnlyConstantsLeaveAnOutlineTheSame(t *testing.T) {
	const statement = `SELECT a1 FROM t WHERE id IN (7) AND name = 'x' AND body = $$y$$`
	for other, same := range map[string]bool{
		`SELECT a1 FROM t WHERE id IN (-1.5, 20) AND name = E'it\'s' AND body = $$y$$`: true,
		`SELECT a2 FROM t WHERE id IN (7) AND name = 'x' AND body = $$y$$`:             false,
		`SELECT a1 FROM "T" WHERE id IN (7) AND name = 'x' AND body = $$y$$`:           false,
		`SELECT a1 FROM t WHERE id IN (7) AND name = 'x' AND body = $$z$$`:             false,
		`SELECT a1 FROM t WHERE id IN (7) AND name = 'x' AND body = $$y$$ || 'open`:    false,
	} {
		assert.Equal(t, same, sqltext.Outline(statement) == sqltext.Outline(other), other)
	}
}

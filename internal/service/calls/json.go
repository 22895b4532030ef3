package calls

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// distinctKeys refuses rows of JSON that repeat a column's name. It checks the first, whose keys are those of all.
type distinctKeys struct {
	postgres.WideSink
	checked bool
}

func (d *distinctKeys) Row(values [][]byte) error {
	if !d.checked {
		d.checked = true
		if _, err := new(keyScanner).Write(values[0]); err != nil {
			return err
		}
	}
	return d.WideSink.Row(values)
}

func (d *distinctKeys) WideRow(size int, body io.Reader) error {
	if d.checked {
		return d.WideSink.WideRow(size, body)
	}
	d.checked = true
	const countAndLength = 6
	keys := &keyScanner{}
	err := d.WideSink.WideRow(size, io.MultiReader(io.LimitReader(body, countAndLength), io.TeeReader(body, keys)))
	return cmp.Or(keys.err, err)
}

// keyScanner reads a well-formed JSON object in parts, and fails at a key that it has already had.
type keyScanner struct {
	depth                   int
	quoted, escaped, inside bool // inside is from a key's colon to the end of its value
	key                     []byte
	seen                    map[string]bool
	err                     error
}

func (s *keyScanner) Write(part []byte) (int, error) {
	for _, b := range part {
		if !s.inside && (s.quoted || b == '"') {
			s.key = append(s.key, b)
		}
		switch {
		case s.escaped:
			s.escaped = false
		case b == '"':
			s.quoted = !s.quoted
		case s.quoted:
			s.escaped = b == '\\'
		case b == '{' || b == '[':
			s.depth++
		case b == '}' || b == ']':
			s.depth--
		case b == ',' && s.depth == 1:
			s.inside = false
		case b == ':' && s.depth == 1:
			if s.err = s.endKey(); s.err != nil {
				return 0, s.err
			}
		}
	}
	return len(part), nil
}

func (s *keyScanner) endKey() error {
	var key string
	if err := json.Unmarshal(s.key, &key); err != nil {
		return err
	}
	if s.seen[key] {
		return grid.Faultf(pgerrcode.DuplicateColumn, "the query has several columns named %q, and a JSON object holds only one", key).
			WithHint("Give each column its own name with AS, or use query.")
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	s.seen[key], s.key, s.inside = true, s.key[:0], true
	return nil
}

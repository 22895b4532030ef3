package calls

import (
	"bytes"
	"encoding/json"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
)

// distinctKeys refuses rows of JSON that repeat a column's name. It checks the first, whose keys are those of all.
type distinctKeys struct {
	postgres.Sink
	checked bool
}

func (d *distinctKeys) Row(values [][]byte) error {
	if !d.checked {
		d.checked = true
		if key, repeated := repeatedKey(values[0]); repeated {
			return grid.Faultf(pgerrcode.DuplicateColumn, "the query has several columns named %q, and a JSON object holds only one", key).
				WithHint("Give each column its own name with AS, or use query.")
		}
	}
	return d.Sink.Row(values)
}

func repeatedKey(object []byte) (key string, repeated bool) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return "", false
	}
	seen := map[string]bool{}
	var value json.RawMessage
	for {
		token, _ := decoder.Token()
		key, isKey := token.(string)
		if !isKey || seen[key] {
			return key, isKey
		}
		seen[key] = true
		if decoder.Decode(&value) != nil {
			return "", false
		}
	}
}

package calls

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/store"
)

// A cell makes json, which keeps a repeated key where jsonb would drop its value. The caller's database reads it as jsonb.
const jsonSuffix = "\n) SELECT pg_catalog.to_json(narugn_row.*) FROM narugn_row"

// asJSON makes a statement return each row as one object.
func asJSON(sql string) string { return "WITH narugn_row AS (\n" + sql + jsonSuffix }

// guardJSON makes the sink refuse repeated column names, if the statement came from [asJSON].
func guardJSON(sql string, sink store.Sink) store.Sink {
	if !strings.HasSuffix(sql, jsonSuffix) {
		return sink
	}
	return &distinctKeys{Sink: sink}
}

// distinctKeys checks the first row, whose keys are those of all.
type distinctKeys struct {
	store.Sink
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

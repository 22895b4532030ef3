package transactions

import (
	"encoding/binary"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// witness is what steps did, as far as another run of them must do the same.
type witness struct {
	sql      string // for the record
	text     uint64 // a hash of all the SQL
	digest   uint64 // of the command tags and the returned rows
	returned bool
	guarded  bool
	drops    bool // the SQL says TRUNCATE or DROP
	notifies bool // it names something that cannot be prepared
}

func hashOf(parts ...[]byte) uint64 {
	h := fnv.New64a()
	for _, part := range parts {
		length := int64(len(part))
		if part == nil {
			length = -1
		}
		h.Write(binary.AppendVarint(make([]byte, 0, binary.MaxVarintLen64), length))
		h.Write(part)
	}
	// Rows are summed, so that their order does not count, and a sum needs every bit mixed.
	sum := h.Sum64()
	sum = (sum ^ sum>>33) * 0xff51afd7ed558ccd
	return sum ^ sum>>33
}

func chain(sum, next uint64) uint64 {
	return hashOf(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, sum), next))
}

// Ran notes a statement of the current step, and its command tag.
func (t *Tx) Ran(sql, tag string) {
	w, lower := &t.current.witness, strings.ToLower(sql)
	w.text, w.digest = chain(w.text, hashOf([]byte(sql))), chain(w.digest, hashOf([]byte(tag)))
	statement := sqltext.Statement{Text: sql}
	if strings.Contains(lower, "truncate") || strings.Contains(lower, "drop") {
		w.drops = w.drops || statement.Has("TRUNCATE", "DROP")
	}
	w.notifies = w.notifies || strings.Contains(lower, "notify") || strings.Contains(lower, "temp") && statement.Has("TEMP", "TEMPORARY")
	w.sql = joinSQL(w.sql, redact(sql))
}

// Describe says, for the record, what the current step has done.
func (t *Tx) Describe(what string) { t.current.sql = what }

// Returned notes a row that the current step gives its caller.
func (t *Tx) Returned(values ...[]byte) {
	t.current.digest, t.current.returned = t.current.digest+hashOf(values...), true
}

// Guard says that the current step refuses by itself to destroy data, so it can be run again at any time.
func (t *Tx) Guard() { t.current.guarded = true }

// witness sums up the steps that stand.
func (t *Tx) witness() witness {
	all := witness{guarded: true}
	for _, s := range t.steps {
		all.sql, all.text, all.digest = joinSQL(all.sql, s.sql), chain(all.text, s.text), chain(all.digest, s.digest)
		all.returned, all.guarded = all.returned || s.returned, all.guarded && s.guarded
		all.drops, all.notifies = all.drops || s.drops, all.notifies || s.notifies
	}
	return all
}

// encode makes a vote's witness. Rows whose transaction id is below the horizon were there for the first run.
func (w witness) encode(horizon string) []byte {
	return []byte(strconv.FormatUint(w.digest, 16) + " " + horizon)
}

func decodeWitness(encoded []byte) (digest, horizon string) {
	digest, horizon, _ = strings.Cut(string(encoded), " ")
	return digest, horizon
}

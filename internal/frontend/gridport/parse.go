package gridport

import (
	"math"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
)

// allRows is a count of rows that sets no limit.
const allRows = math.MaxInt64

// split cuts what a client sent into statements.
func split(text string) ([]sqltext.Statement, error) {
	statements, err := sqltext.Split(text)
	if err != nil {
		return nil, grid.Faultf(pgerrcode.SyntaxError, "%v", err)
	}
	return statements, nil
}

// parse tells the statements that the session itself carries out from the
// queries, which it leaves to PostgreSQL.
func parse(text string) (command, error) {
	w := newWords(text)
	if w.acceptAny("SET", "RESET") {
		return parseSet(text, w)
	}
	switch first := w.take(); keyword(first) {
	case "SELECT", "WITH", "VALUES", "TABLE", "(", "EXPLAIN", "SHOW", "DO", "CALL":
		return query{sql: text, keyword: keyword(first)}, nil
	case "BEGIN":
		w.acceptAny("WORK", "TRANSACTION")
		return parseModes(w, transactionModes{tag: "BEGIN", begins: true})
	case "START":
		if !w.accept("TRANSACTION") {
			return nil, w.unexpected()
		}
		return parseModes(w, transactionModes{tag: "START TRANSACTION", begins: true})
	case "COMMIT", "END":
		return parseEnd(w, true)
	case "ROLLBACK", "ABORT":
		return parseEnd(w, false)
	case "SAVEPOINT":
		name, err := w.lastName()
		return setSavepoint(name), err
	case "RELEASE":
		name, err := savepointName(w)
		return releaseSavepoint(name), err
	case "DECLARE":
		return parseDeclare(w)
	case "FETCH":
		return parseFetch(w)
	case "CLOSE":
		name, err := nameOrAll(w)
		return closeCursor(name), err
	case "DEALLOCATE":
		w.accept("PREPARE")
		name, err := nameOrAll(w)
		return deallocate(name), err
	case "DISCARD":
		return parseDiscard(w)
	case "UNLISTEN":
		return noEffect("UNLISTEN"), nil
	case "COPY":
		return parseCopy(w)
	case "PREPARE", "EXECUTE":
		return nil, unsupported(keyword(first), "Use your driver's prepared statements.")
	case "MOVE":
		return nil, unsupported("MOVE", "Use FETCH, or OFFSET in the query.")
	case "LISTEN", "NOTIFY":
		return nil, errNotifications()
	case "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "COMMENT", "SECURITY",
		"REASSIGN", "REFRESH", "IMPORT", "VACUUM", "ANALYZE", "ANALYSE", "REINDEX", "CLUSTER", "CHECKPOINT", "LOCK", "LOAD":
		return write{sql: text, keyword: keyword(first)}, nil
	default:
		return nil, newWords(text).unexpected()
	}
}

func keyword(token sqltext.Token) string { return strings.ToUpper(token.Text) }

// parseSet reads what follows SET or RESET.
func parseSet(text string, w *words) (command, error) {
	tag := keyword(newWords(text).next)
	switch {
	case tag == "SET" && w.accept("CONSTRAINTS"):
		return noEffect("SET CONSTRAINTS"), nil
	case tag == "SET" && (w.accept("TRANSACTION") || w.accept("LOCAL", "TRANSACTION") || w.accept("SESSION", "TRANSACTION")):
		return parseModes(w, transactionModes{tag: tag})
	default:
		return set{sql: text, tag: tag}, nil
	}
}

func parseModes(w *words, modes transactionModes) (command, error) {
	for !w.atEnd() {
		switch {
		case w.accept("ISOLATION", "LEVEL", "SERIALIZABLE"), w.accept("ISOLATION", "LEVEL", "REPEATABLE", "READ"):
			modes.wantsSnapshot = true
		case w.accept("ISOLATION", "LEVEL", "READ", "COMMITTED"), w.accept("ISOLATION", "LEVEL", "READ", "UNCOMMITTED"),
			w.accept("DEFERRABLE"), w.accept("NOT", "DEFERRABLE"), w.accept(","):
		case w.accept("READ", "ONLY"):
			modes.readOnly = new(true)
		case w.accept("READ", "WRITE"):
			modes.readOnly = new(false)
		default:
			return nil, w.unexpected()
		}
	}
	return modes, nil
}

func parseEnd(w *words, commit bool) (command, error) {
	w.acceptAny("WORK", "TRANSACTION")
	if !commit && w.accept("TO") {
		name, err := savepointName(w)
		return rollBackTo(name), err
	}
	w.accept("AND", "NO", "CHAIN")
	chain := w.accept("AND", "CHAIN")
	return endTransaction{commit: commit, chain: chain}, w.end()
}

func savepointName(w *words) (string, error) {
	if ahead := *w; ahead.accept("SAVEPOINT") && !ahead.atEnd() {
		*w = ahead
	}
	return w.lastName()
}

// nameOrAll reads the end of CLOSE or DEALLOCATE. ALL is the empty name.
func nameOrAll(w *words) (string, error) {
	if w.accept("ALL") {
		return "", w.end()
	}
	return w.lastName()
}

func parseDiscard(w *words) (command, error) {
	switch {
	case w.accept("ALL"):
		return discardAll{}, w.end()
	case w.acceptAny("TEMP", "TEMPORARY"):
		return noEffect("DISCARD TEMP"), w.end()
	case w.next.Is("PLANS"), w.next.Is("SEQUENCES"):
		tag := "DISCARD " + keyword(w.take())
		return noEffect(tag), w.end()
	default:
		return nil, w.unexpected()
	}
}

func parseDeclare(w *words) (command, error) {
	name, err := w.name()
	if err != nil {
		return nil, err
	}
	cursor := declare{name: name}
	for !w.accept("CURSOR") {
		switch {
		case w.accept("BINARY"):
			cursor.binary = true
		case w.accept("NO", "SCROLL"), w.acceptAny("INSENSITIVE", "ASENSITIVE"):
		case w.accept("SCROLL"):
			return nil, errBackwards()
		default:
			return nil, w.unexpected()
		}
	}
	w.accept("WITHOUT", "HOLD")
	cursor.hold = w.accept("WITH", "HOLD")
	if !w.accept("FOR") {
		return nil, w.unexpected()
	}
	cursor.query, err = parseSelect(w.rest())
	return cursor, err
}

// parseSelect reads the query inside DECLARE or COPY.
func parseSelect(text string) (query, error) {
	w := newWords(text)
	switch first := keyword(w.next); first {
	case "SELECT", "WITH", "VALUES", "TABLE", "(":
		return query{sql: text, keyword: first}, nil
	case "INSERT", "UPDATE", "DELETE", "MERGE":
		return query{}, errWrite(first)
	default:
		return query{}, w.unexpected()
	}
}

func parseFetch(w *words) (command, error) {
	if w.acceptAny("PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "BACKWARD") {
		return nil, errBackwards()
	}
	count := int64(1)
	w.acceptAny("FORWARD", "NEXT")
	if w.accept("ALL") {
		count = allRows
	} else if w.next.Kind == sqltext.Symbol {
		var digits strings.Builder // The scanner gives a number one byte at a time.
		for w.next.Kind == sqltext.Symbol {
			digits.WriteString(w.take().Text)
		}
		var err error
		if count, err = strconv.ParseInt(digits.String(), 10, 64); err != nil || count < 1 {
			return nil, errBackwards()
		}
	}
	w.acceptAny("FROM", "IN")
	name, err := w.lastName()
	return fetch{name: name, count: count}, err
}

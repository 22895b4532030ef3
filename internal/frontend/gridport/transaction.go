package gridport

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
)

// The states that ReadyForQuery reports.
const (
	idle    = 'I'
	inBlock = 'T'
	failed  = 'E'
)

// transaction is a session's transaction as its client sees it. Until it writes, no database
// has it open, and all there is to it is the state that drivers watch, and how long settings last.
type transaction struct {
	status     byte
	scope      scope
	committed  settings
	savepoints []savepoint
	saved      int            // savepoints ever set in it, which dates portals
	readOnly   *bool          // if it has said
	change     *commit.Change // from its first write
}

// scope holds the settings of a transaction under way.
type scope struct {
	now  settings // in force
	kept settings // in force after a commit, which ends SET LOCAL
}

type savepoint struct {
	name   string
	scope  scope
	number int
	steps  int // of the change
}

func newTransaction(start settings) transaction {
	return transaction{status: idle, scope: scope{start, start}, committed: start}
}

// end commits or rolls back. A failed transaction always rolls back.
func (t *transaction) end(commits bool) {
	if t.change != nil {
		t.change.Rollback() // which does nothing once it has committed
	}
	if commits && t.status != failed {
		t.committed = t.scope.kept
	}
	*t = newTransaction(t.committed)
}

// fail records that a statement failed.
func (t *transaction) fail() {
	if t.status == idle {
		t.end(false)
		return
	}
	t.status, t.scope = failed, scope{t.committed, t.committed}
	if len(t.savepoints) > 0 {
		t.scope = t.savepoints[len(t.savepoints)-1].scope
	}
	t.undoSteps()
}

// undoSteps takes back what has been written since the last savepoint.
func (t *transaction) undoSteps() {
	switch last := len(t.savepoints) - 1; {
	case t.change == nil:
	case last >= 0 && t.savepoints[last].steps > 0:
		t.change.Undo(t.savepoints[last].steps)
	default:
		t.change.Rollback()
		t.change = nil
	}
}

func (t *transaction) isReadOnly() bool {
	if t.readOnly != nil {
		return *t.readOnly
	}
	return t.committed.isOn("default_transaction_read_only")
}

func (t *transaction) save(name string) error {
	if t.status == idle {
		return outsideBlock("SAVEPOINT")
	}
	if len(t.savepoints) >= maxNamed {
		return tooMany(maxNamed, "savepoints", "Release those that are no longer needed.")
	}
	t.saved++
	point := savepoint{name: name, scope: t.scope, number: t.saved}
	if t.change != nil {
		point.steps = t.change.Steps()
	}
	t.savepoints = append(t.savepoints, point)
	return nil
}

func (t *transaction) release(name string) error {
	i, err := t.find(name)
	if err == nil {
		t.savepoints = t.savepoints[:i]
	}
	return err
}

// rollBackTo returns the number of the savepoint.
func (t *transaction) rollBackTo(name string) (int, error) {
	i, err := t.find(name)
	if err != nil {
		return 0, err
	}
	t.status, t.scope, t.savepoints = inBlock, t.savepoints[i].scope, t.savepoints[:i+1]
	return t.savepoints[i].number, nil
}

func (t *transaction) find(name string) (int, error) {
	if t.status == idle {
		return 0, outsideBlock("a savepoint")
	}
	for i, point := range slices.Backward(t.savepoints) {
		if point.name == name {
			return i, nil
		}
	}
	return 0, grid.Faultf(pgerrcode.InvalidSavepointSpecification, "savepoint %q does not exist", name)
}

func outsideBlock(what string) error {
	return grid.Faultf(pgerrcode.NoActiveSQLTransaction, "%s can only be used in transaction blocks", what)
}

package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/setval"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// trial is a plan on one cell.
type trial struct {
	planRequest
	// leftOut has the statements that have proved to need a commit.
	leftOut map[placed]bool

	// routines are the names and bodies of the database's own.
	routines [][]string

	findings []Finding
	setvals  setval.Finder
	// doubt says how much may depend on what was left out.
	doubt doubt
	locks []heldLock
}

// placed is a statement, of which a line can have several.
type placed struct {
	file string
	line int
	text string
}

type doubt uint8

const (
	noDoubt doubt = iota
	doubtIndexes
	doubtAll
)

// heldLock is the strongest lock on a relation, and the file that took it.
type heldLock struct{ relation, mode, file string }

var errLeftOut = errors.New("another statement has to be left out")

func (t *trial) run(ctx context.Context, v *visit) error {
	t.findings = nil
	if err := v.read(ctx, t.Folder.Format, true, v.service.ledgerTables(t.Folder)...); err != nil {
		return err
	}
	pending, err := v.pending(ctx, t.Folder, t.Goal)
	if err != nil || len(pending) == 0 {
		return err
	}
	scripts := scriptsOf(pending, Up)
	if err := v.adopt(ctx, t.Settings, scripts); err != nil {
		return err
	}
	results, err := v.query(ctx, postgres.Text(setval.RoutinesSQL))
	if err != nil {
		return err
	}
	t.routines = results[0]
	for err = errLeftOut; errors.Is(err, errLeftOut); {
		err = t.try(ctx, v, scripts)
		if lost := v.exec(ctx, postgres.Text("ROLLBACK")); lost != nil {
			return lost
		}
	}
	return cmp.Or(t.nameLocks(ctx, v), err)
}

// idleLimit frees the locks of a plan whose process has frozen.
var idleLimit = postgres.Text("SET LOCAL idle_in_transaction_session_timeout = '5s'")

func (t *trial) try(ctx context.Context, v *visit, scripts []folder.Script) error {
	t.findings, t.doubt, t.locks, t.setvals = nil, noDoubt, nil, setval.Finder{}
	for _, routine := range t.routines {
		t.setvals.Define(routine[0], routine[1])
	}
	v.watch.begin(stepsBack)
	if err := v.exec(ctx, slices.Concat(texts("BEGIN"), []postgres.Statement{idleLimit}, v.creation())...); err != nil {
		return err
	}
	for i, script := range scripts {
		var done int
		var changed []postgres.Statement
		if i == 0 && v.progress != nil {
			done, changed = v.progress.Done, v.progress.restorePath()
		} else if i > 0 {
			var err error
			if changed, err = t.imitateNewSession(ctx, v); err != nil {
				return err
			}
		}
		statements, doubts, err := t.triable(script, done)
		if err != nil {
			return explain(ctx, err)
		}
		var after []postgres.Statement
		if i == len(scripts)-1 {
			after = asOwner
		}
		v.heard = &noticeSink{trial: t, file: script.File}
		failed, err := v.play(ctx, script.File, slices.Concat(v.afresh(), changed, []postgres.Statement{idleLimit}), statements, after)
		if p, ok := errors.AsType[*Problem](err); ok && len(statements) > 0 {
			return t.judge(p, statements[failed], doubts[failed], scripts[i+1:])
		}
		if err == nil {
			err = t.noteLocks(ctx, v, script.File)
		}
		if err != nil {
			return err
		}
		t.findings = append(t.findings, Finding{What: Applies, File: script.File})
	}
	return nil
}

// A plan shows so many of a file's notices on each cell, and so many characters of each.
const maxNotices, maxNoticeLength = 20, 1000

// noticeSink makes findings of a file's notices, which tell what a CASCADE takes with it.
type noticeSink struct {
	postgres.Last
	trial *trial
	file  string
	count int
}

func (s *noticeSink) Notice(notice *grid.Fault) error {
	text := notice.GetMessage()
	if detail := notice.GetDetail(); detail != "" {
		text += ": " + strings.ReplaceAll(detail, "\n", "; ")
	}
	switch s.count++; {
	case s.count == maxNotices+1:
		text = "more notices are left out"
	case s.count > maxNotices:
		return nil
	}
	s.trial.findings = append(s.trial.findings, Finding{What: Notice, File: s.file, Text: fmt.Sprintf("%.*s", maxNoticeLength, text)})
	return nil
}

// triable returns the statements of a script that a rollback undoes, each with the doubt that it runs under.
func (t *trial) triable(script folder.Script, done int) (triable []folder.Statement, doubts []doubt, err error) {
	statements, err := script.Statements()
	for i, s := range statements {
		finding := Finding{What: NotTried, File: script.File, Line: s.Line}
		switch call, setsSequence := t.setvals.Take(s.Text); {
		case i < done && !s.SetsSession(), s.Mode == folder.Undone, s.Keyword() == "SET" && s.Head(2)[1].Is("TRANSACTION"):
			continue
		case s.Keyword() == "VACUUM":
			finding.Text = "VACUUM cannot run in a transaction"
		case s.Mode == folder.Alone:
			finding.Text, t.doubt = "CONCURRENTLY cannot run in a transaction", max(t.doubt, doubtIndexes)
		case t.leftOut[placed{script.File, s.Line, s.Text}]:
			finding.Text, t.doubt = "it needs a commit", doubtAll
		case setsSequence:
			// A routine or a block may do anything else as well.
			if finding.Text = call.String(); call.Through != "" || s.Keyword() == "DO" {
				t.doubt = doubtAll
			}
		default:
			triable, doubts = append(triable, s), append(doubts, t.doubt)
			continue
		}
		t.findings = append(t.findings, finding)
	}
	return triable, doubts, err
}

// judge says what a statement's error means for the plan. One that may be due to what was left out is no failure.
func (t *trial) judge(p *Problem, s folder.Statement, doubt doubt, rest []folder.Script) error {
	if at := (placed{p.File, s.Line, s.Text}); wantsCommit(p) && !t.leftOut[at] {
		t.leftOut[at] = true
		return errLeftOut
	}
	needsIndex := s.Has("INDEX", "PARTITION") || p.Code == pgerrcode.InvalidForeignKey || p.Code == pgerrcode.InvalidColumnReference
	if doubt == noDoubt || doubt == doubtIndexes && !needsIndex {
		return p
	}
	t.findings = append(t.findings, Finding{What: NotTried, File: p.File, Line: p.Line, Text: "it may depend on what was left out: " + p.Message})
	for _, script := range rest {
		t.findings = append(t.findings, Finding{What: NotTried, File: script.File, Text: "an earlier file was not tried to its end"})
	}
	return nil
}

package folder

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mfridman/interpolate"
)

// goose and dbmate keep both directions in one file, and mark them with comments. Neither offers its parser as a library.
var (
	gooseMark  = regexp.MustCompile(`(?im)^[ \t]*--[- \t]*\+goose\b(.*)$`)
	dbmateMark = regexp.MustCompile(`(?im)^[ \t]*--[ \t]*migrate:(up|down)\b(.*)$`)
	// foreignMark begins the down part in the files of sql-migrate and tern.
	foreignMark = regexp.MustCompile(`(?im)^[ \t]*(--[ \t]*\+migrate[ \t]+down|-+ create above / drop below -+)`)
)

// sectioner deals a file's lines out to its scripts.
type sectioner struct {
	file *file
	open *Section
	text strings.Builder
	// preface is the lines before the first mark.
	preface strings.Builder
}

// begin starts a section of a script on the line after a mark.
func (s *sectioner) begin(script **Script, line int, noTransaction bool) {
	if s.end(); *script == nil {
		*script = &Script{File: s.file.name}
	}
	(*script).Sections = append((*script).Sections, Section{Line: line + 1, NoTransaction: noTransaction})
	s.open = &(*script).Sections[len((*script).Sections)-1]
}

func (s *sectioner) add(line string) {
	if s.open == nil {
		s.preface.WriteString(line)
	} else {
		s.text.WriteString(line)
	}
}

func (s *sectioner) end() {
	if s.open != nil {
		s.open.Text = s.text.String()
	}
	s.text.Reset()
}

// finish refuses a file that has no up section, or SQL that belongs to no section.
func (s *sectioner) finish(upMark string) error {
	s.end()
	if s.file.up == nil {
		return refuse(s.file.name, 0, "it has no line %q", upMark).WithHint("Put that line above the statements that apply the migration.")
	}
	stray, err := Script{File: s.file.name, Sections: []Section{{Text: s.preface.String(), Line: 1}}}.Statements()
	if len(stray) > 0 {
		return refuse(s.file.name, stray[0].Line, "this statement comes before %q", upMark).WithHint("Move it below that line.")
	}
	return err
}

func (f *file) readGoose(text string, lookup func(string) (string, bool)) error {
	if f.format = Goose; f.version == 0 {
		return refuse(f.name, 0, "goose keeps version 0 for an empty database").WithHint("Number the files from 1.")
	}
	s, number := sectioner{file: f}, 0
	var noTransaction, substitutes bool
	for line := range strings.Lines(text) {
		number++
		mark := gooseMark.FindStringSubmatch(line)
		if mark == nil {
			if substitutes && !strings.HasPrefix(strings.TrimSpace(line), "--") {
				var err error
				if line, err = interpolate.Expand(line, interpolate.LookupFunc(lookup)); err != nil {
					return refuse(f.name, number, "%v", err).WithHint("Set the variable, or put the line after \"-- +goose ENVSUB OFF\".")
				}
			}
			s.add(line)
			continue
		}
		switch word := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(mark[1], "--", ""))), " "); {
		case word == "up" && s.open == nil:
			s.begin(&f.up, number, false)
			continue
		case word == "down" && f.up != nil && f.down == nil:
			s.begin(&f.down, number, false)
			continue
		case word == "statementend":
			s.add(";") // which goose does not ask for
		case word == "no transaction":
			noTransaction = true
		case word == "envsub on", word == "envsub off":
			substitutes = word == "envsub on"
		case word != "statementbegin":
			return refuse(f.name, number, "%.60q is no mark of goose, or is out of place", strings.TrimSpace(line)).
				WithHint("A file has one \"-- +goose Up\", and then at most one \"-- +goose Down\".")
		}
		s.add("\n")
	}
	err := s.finish("-- +goose Up")
	for _, script := range []*Script{f.up, f.down} {
		if script != nil {
			script.Sections[0].NoTransaction = noTransaction
		}
	}
	return err
}

func (f *file) readDbmate(text string) error {
	f.format = Dbmate
	s, number := sectioner{file: f}, 0
	for line := range strings.Lines(text) {
		number++
		mark := dbmateMark.FindStringSubmatch(strings.ToLower(line))
		if mark == nil {
			s.add(line)
			continue
		}
		script := &f.up
		if mark[1] == "down" {
			script = &f.down
		}
		s.begin(script, number, slices.Contains(strings.Fields(mark[2]), "transaction:false"))
	}
	return s.finish("-- migrate:up")
}

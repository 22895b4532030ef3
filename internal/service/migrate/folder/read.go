package folder

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/golang-migrate/migrate/v4/source"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/logic"
)

// MaxBytes bounds a folder's migrations together.
const MaxBytes = 16 << 20

var (
	numbered = regexp.MustCompile(`^[0-9]+`)
	// directed is a name that means to say up or down, whether or not golang-migrate can read it.
	directed      = regexp.MustCompile(`[._-](up|down)\.[a-z]+$`)
	sqlExtensions = []string{".sql", ".psql", ".pgsql"}
)

// file is what one file holds. A file of golang-migrate has only one direction.
type file struct {
	name     string
	format   Format
	label    string
	version  Version
	hash     string
	up, down *Script
}

// Read checks a folder's files. Like the tools, it passes over subfolders and files without a number; the notes name those that are SQL.
// A goose file takes its variables from lookup.
func Read(dir fs.FS, lookup func(name string) (string, bool)) (f *Folder, notes []string, err error) {
	entries, err := fs.ReadDir(dir, ".")
	if err != nil {
		return nil, nil, err
	}
	var files []file
	var size int64
	for _, entry := range entries {
		name, extension := entry.Name(), strings.ToLower(path.Ext(entry.Name()))
		switch isSQL := slices.Contains(sqlExtensions, extension); {
		case entry.IsDir() || strings.HasPrefix(name, "."):
			continue
		case numbered.MatchString(name) && extension == ".go" && !strings.HasSuffix(name, "_test.go"):
			return nil, nil, refuse(name, 0, "a migration in Go cannot run on the cells").
				WithHint("Apply it with goose, and then put a file with that version and only \"-- +goose Up\" in its place.")
		case isSQL != numbered.MatchString(name):
			notes = append(notes, fmt.Sprintf("%s is left out: a migration's name begins with its version and ends in .sql", name))
			continue
		case !isSQL:
			continue
		}
		info, err := fs.Stat(dir, name)
		if err != nil {
			return nil, nil, err
		}
		if size += info.Size(); size > MaxBytes {
			return nil, nil, grid.Faultf(grid.CodeLimit, "the migrations are larger than %d MiB", MaxBytes>>20).WithHint("Keep bulk data out of them, and load it afterwards.")
		}
		text, err := fs.ReadFile(dir, name)
		if err != nil {
			return nil, nil, err
		}
		read, err := readFile(name, string(text), lookup)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, read)
	}
	f, err = assemble(files)
	return f, notes, err
}

func refuse(name string, line int, format string, args ...any) *grid.Fault {
	return grid.Faultf(grid.CodeSyntax, "%v: %s", logic.Position{File: name, Line: line}, fmt.Sprintf(format, args...))
}

func readFile(name, text string, lookup func(string) (string, bool)) (f file, err error) {
	text, err = logic.Clean(name, text)
	if refusal, ok := errors.AsType[*logic.Error](err); ok {
		return f, refuse(name, refusal.At.Line, "%v", refusal.Err).WithHint("%s", refusal.Hint)
	}
	f = file{name: name, label: numbered.FindString(name), hash: fmt.Sprintf("%x", sha256.Sum256([]byte(strings.TrimSpace(text))))}
	number, err := strconv.ParseInt(f.label, 10, 64)
	if f.version = Version(number); err != nil {
		return f, refuse(name, 0, "its version is too large").WithHint("Use at most 18 digits.")
	}
	whole := &Script{File: name, Sections: []Section{{Text: text, Line: 1}}}
	parsed, notGolangMigrate := source.Parse(strings.ToLower(name))
	switch {
	case gooseMark.MatchString(text):
		err = f.readGoose(text, lookup)
	case dbmateMark.MatchString(text):
		err = f.readDbmate(text)
	case foreignMark.MatchString(text):
		err = refuse(name, 0, "%q is the mark of a tool that Narugn does not know, and would not keep the lines after it from running", strings.TrimSpace(foreignMark.FindString(text))).
			WithHint("Use the marks of goose or dbmate, or a pair of files NAME.up.sql and NAME.down.sql.")
	case notGolangMigrate == nil && parsed.Direction == source.Up:
		f.format, f.up = GolangMigrate, whole
	case notGolangMigrate == nil:
		f.format, f.down = GolangMigrate, whole
	case undoes(name):
		err = refuse(name, 0, "its name says a direction, but not as golang-migrate does").WithHint("Name the files %[1]s_NAME.up.sql and %[1]s_NAME.down.sql.", f.label)
	default:
		f.format, f.up = Plain, whole
	}
	for _, script := range []*Script{f.up, f.down} {
		if script != nil && err == nil {
			_, err = script.Statements()
		}
	}
	return f, err
}

// undoes reports a name such as 3.down.sql, which must not pass for a plain migration. One such as 3_clean_up.sql may.
func undoes(name string) bool {
	name = strings.ToLower(name)
	at := directed.FindStringIndex(name)
	return at != nil && (name[at[0]] == '.' || at[0] == len(numbered.FindString(name)))
}

func assemble(files []file) (*Folder, error) {
	if len(files) == 0 {
		return nil, grid.Faultf(grid.CodeUndefined, "the folder has no migration").
			WithHint("Give the folder that holds files such as 001_orders.sql or 001_orders.up.sql. Subfolders are not read.")
	}
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.version, b.version) })
	f := &Folder{Format: files[0].format, Ledger: files[0].format.Ledger()}
	for _, next := range files {
		if next.format != f.Format {
			return nil, grid.Faultf(grid.CodeBadParameter, "the folder mixes formats: %s is %s, and %s is %s", files[0].name, f.Format, next.name, next.format).
				WithHint("Write all its files in one way, since each tool has a ledger of its own.")
		}
		if len(f.Migrations) == 0 || f.Last() != next.version {
			f.Migrations = append(f.Migrations, Migration{Version: next.version})
		}
		m := &f.Migrations[len(f.Migrations)-1]
		switch {
		case next.up != nil && m.Up.File != "":
			return nil, errTwice(m.Up.File, next)
		case next.down != nil && m.Down != nil:
			return nil, errTwice(m.Down.File, next)
		case next.up != nil:
			m.Up, m.Label, m.Hash = *next.up, next.label, next.hash
		}
		m.Down = cmp.Or(m.Down, next.down)
	}
	if i := slices.IndexFunc(f.Migrations, func(m Migration) bool { return m.Up.File == "" }); i >= 0 {
		return nil, refuse(f.Migrations[i].Down.File, 0, "it has no up file").WithHint("Add the file of that version that ends in .up.sql.")
	}
	return f, nil
}

func errTwice(first string, second file) error {
	return grid.Faultf(grid.CodeDuplicate, "%s and %s both have version %v", first, second.name, second.version).
		WithHint("Give the one that no database has applied a version above all others.")
}

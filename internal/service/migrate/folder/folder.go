// Package folder reads a folder of migrations, as golang-migrate, goose or dbmate would, or of plain numbered files.
// Nothing here needs a database. Errors are of type [*grid.Fault], and name the file and the remedy.
package folder

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/narugn/narugn/grid"
)

// Format is the tool that a folder was written for.
type Format string

// The formats.
const (
	GolangMigrate Format = "golang-migrate"
	Goose         Format = "goose"
	Dbmate        Format = "dbmate"
	Plain         Format = "plain SQL"
)

// Ledger returns the table in which the format's tool records what it has applied.
func (f Format) Ledger() string {
	switch f {
	case Goose:
		return "goose_db_version"
	case Plain:
		return "narugn_migrations"
	}
	return "schema_migrations"
}

// Version is the number that a migration's file begins with.
type Version int64

// None is the version of a database before its first migration. It is not zero, which a file may have.
const None Version = -1

func (v Version) String() string {
	if v == None {
		return "none"
	}
	return strconv.FormatInt(int64(v), 10)
}

// Folder is a checked folder.
type Folder struct {
	Format Format
	// Ledger is the name of the ledger's table, perhaps after its schema's and a dot.
	Ledger     string
	Migrations []Migration // in order, and at least one
}

// Migration is one version's files.
type Migration struct {
	Version Version
	Label   string // the version as its file spells it
	Hash    string // of the file that holds Up
	Up      Script
	Down    *Script // nil if there is none
}

// Script is one direction of a migration.
type Script struct {
	File     string
	Sections []Section
}

// Section is a run of a file's lines, which no transaction outlasts.
type Section struct {
	Text string
	Line int // of the file, on which Text begins
	// NoTransaction has each statement commit by itself.
	NoTransaction bool
}

// Last returns the highest version.
func (f *Folder) Last() Version { return f.Migrations[len(f.Migrations)-1].Version }

// Find returns a version's migration, or nil.
func (f *Folder) Find(v Version) *Migration {
	if i, found := f.search(v); found {
		return &f.Migrations[i]
	}
	return nil
}

// Before returns the highest version below one.
func (f *Folder) Before(v Version) Version {
	if i, _ := f.search(v); i > 0 {
		return f.Migrations[i-1].Version
	}
	return None
}

// Between returns the migrations above one version and up to another.
func (f *Folder) Between(above, through Version) []Migration {
	return slices.DeleteFunc(slices.Clone(f.Migrations), func(m Migration) bool { return m.Version <= above || m.Version > through })
}

func (f *Folder) search(v Version) (int, bool) {
	return slices.BinarySearchFunc(f.Migrations, v, func(m Migration, v Version) int { return cmp.Compare(m.Version, v) })
}

// Goal reads a version that a user gives: one of the folder's, or "none", for which 0 stands unless a file has it.
func (f *Folder) Goal(text string) (Version, error) {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	switch {
	case err == nil && f.Find(Version(number)) != nil:
		return Version(number), nil
	case err == nil && number == 0, strings.EqualFold(text, None.String()):
		return None, nil
	}
	return None, grid.Faultf(grid.CodeUndefined, "the folder has no version %.40q", text).
		WithHint("Give the number that a file begins with, from %v to %v, or \"none\" for before the first.", f.Migrations[0].Version, f.Last())
}

package pgserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// BinVariable names the environment variable that chooses the folder of
// PostgreSQL's programs, in place of the search.
const BinVariable = "NARUGN_PG_BIN"

const oldestMajor = 15

// usualPlaces are where Debian, RPM, Alpine, Homebrew and Postgres.app put the programs.
var usualPlaces = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/usr/libexec/postgresql*",
	"/usr/local/pgsql/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin",
}

// Binaries is one installation of PostgreSQL.
type Binaries struct {
	Dir   string
	Major int
}

// Path is where one of the installation's programs is.
func (b Binaries) Path(program string) string {
	return filepath.Join(b.Dir, program)
}

// Obtain finds an installed server of a major version, or of any that Narugn
// supports when major is 0. Where there is none it downloads one, and tells
// progress so if that is not nil.
func Obtain(ctx context.Context, major int, progress func(string)) (Binaries, error) {
	if dir := os.Getenv(BinVariable); dir != "" {
		found, err := inspect(ctx, dir, major)
		if err != nil {
			return Binaries{}, fmt.Errorf("%s=%s: %w; set it to the folder of PostgreSQL's initdb and postgres, or unset it", BinVariable, dir, err)
		}
		return found, nil
	}
	for _, dir := range candidates(ctx) {
		if found, err := inspect(ctx, dir, major); err == nil {
			return found, nil
		}
	}
	found, err := fetch(ctx, major, progress)
	if err != nil {
		wanted := fmt.Sprintf("%d or later", oldestMajor)
		if major != 0 {
			wanted = fmt.Sprintf("%d, which made the data,", major)
		}
		return Binaries{}, fmt.Errorf("PostgreSQL %s is not installed and could not be downloaded (%w); "+
			"install its server package, or set %s to the folder of its programs", wanted, err, BinVariable)
	}
	return found, nil
}

// candidates lists the folders to try: the user's own choice first, then the newest.
func candidates(ctx context.Context) []string {
	var dirs []string
	if path, err := exec.LookPath("initdb"); err == nil {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			dirs = append(dirs, filepath.Dir(target))
		}
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	for _, pattern := range usualPlaces {
		matches, _ := filepath.Glob(pattern) // The patterns are well formed.
		slices.Reverse(matches)
		dirs = append(dirs, matches...)
	}
	return dirs
}

var versionLine = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

func inspect(ctx context.Context, dir string, wanted int) (Binaries, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Binaries{}, err
	}
	found := Binaries{Dir: dir}
	if _, err := exec.LookPath(found.Path("initdb")); err != nil {
		return Binaries{}, err
	}
	out, err := exec.CommandContext(ctx, found.Path("postgres"), "--version").Output()
	if err != nil {
		return Binaries{}, fmt.Errorf("postgres --version: %w", err)
	}
	match := versionLine.FindSubmatch(out)
	if match == nil {
		return Binaries{}, fmt.Errorf("postgres --version printed %q", out)
	}
	if found.Major, err = strconv.Atoi(string(match[1])); err != nil {
		return Binaries{}, err
	}
	if found.Major < oldestMajor {
		return Binaries{}, fmt.Errorf("PostgreSQL %d is too old: Narugn needs %d or later", found.Major, oldestMajor)
	}
	if wanted != 0 && found.Major != wanted {
		return Binaries{}, fmt.Errorf("this is PostgreSQL %d, and the data was made by %d", found.Major, wanted)
	}
	return found, nil
}

package testgrid

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Doc runs the examples of a Markdown page, in order, as a reader would:
//
//   - A block marked sh runs in bash, with narugn on the PATH.
//   - A block marked sql is typed into psql. One session serves them all, until an
//     sh block that is just `narugn psql`, with a cell or --grid, opens another.
//   - A block marked text, straight after either, is its output. There "..." stands
//     for any part of a line, and a line of "..." for any lines. A block that is
//     to fail must show its output.
//   - A block after a line "<!-- not run: REASON -->" is left out.
type Doc struct {
	Path string // from the repository's top
	// Without is text of the page's that is left out. The page must have it.
	Without string
	Dir     string    // where commands run; by default a new, empty folder
	On      *Database // what psql and narugn reach, unless the page starts its own grid
	Env     []string  // more variables
}

var (
	opensPsql = regexp.MustCompile(`^narugn psql( \d+,\d+)?( --grid)?\n$`)
	psqlError = regexp.MustCompile(`(?m)^(ERROR|FATAL): |^invalid command`)
)

// Run runs the page's examples, and stops at the first that does not do as the page says.
func (d Doc) Run(t *testing.T) {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(Root(t), d.Path))
	require.NoError(t, err)
	examples := findExamples(strings.Replace(string(page), d.Without, "", 1))
	require.Contains(t, string(page), d.Without)
	require.NotEmpty(t, examples, "%s has no examples", d.Path)
	d.Dir = cmp.Or(d.Dir, Dir(t))
	d.Env = d.environment(t)

	var psql *session
	defer func() { psql.close() }()
	for _, e := range examples {
		var (
			output string
			failed bool
		)
		switch {
		case opensPsql.MatchString(e.code):
			psql.close()
			psql = openSession(t, d.shell(t, "exec "+e.code))
			output = psql.send(t, "")
		case e.language == "sql":
			if psql == nil {
				require.NotNil(t, d.On, "%s:%d: SQL comes before any narugn psql", d.Path, e.line)
				psql = openSession(t, d.shell(t, "exec psql"))
			}
			output = psql.send(t, e.code)
			failed = psqlError.MatchString(output)
		default:
			result := Run(t, d.shell(t, "exec 2>&1\n"+e.code))
			output, failed = result.Stdout, result.Status != 0
		}
		if e.output != nil {
			require.True(t, shows(*e.output, output), "%s:%d:\n%s\nprinted:\n%s\nand not:\n%s", d.Path, e.line, e.code, output, *e.output)
		} else {
			require.False(t, failed, "%s:%d:\n%s\nfailed:\n%s", d.Path, e.line, e.code, output)
		}
	}
}

func (d Doc) environment(t *testing.T) []string {
	env := environment()
	if d.On != nil {
		env = append(d.On.Tool(t, "psql").Env, "NARUGN_DB="+d.On.URL)
	}
	path := strings.Join([]string{filepath.Dir(Binary(t)), binaries(t).Dir, os.Getenv("PATH")}, string(os.PathListSeparator))
	return slices.Concat(env, []string{"PATH=" + path, "PSQLRC=" + os.DevNull}, d.Env)
}

func (d Doc) shell(t *testing.T, script string) *exec.Cmd {
	cmd := exec.CommandContext(patient(t), "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = d.Dir, d.Env
	return cmd
}

// session is a psql that is typed into, with its errors and its rows in one stream.
type session struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func openSession(t *testing.T, cmd *exec.Cmd) *session {
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	return &session{cmd, in, bufio.NewReader(out)}
}

func (s *session) send(t *testing.T, text string) string {
	const end = "end-of-example"
	_, writeErr := fmt.Fprintf(s.in, "%s\\echo %s\n", text, end)
	var output strings.Builder
	for {
		line, err := s.out.ReadString('\n')
		require.NoError(t, err, "psql ended (%v) after:\n%s%s", writeErr, text, output.String())
		if line == end+"\n" {
			return output.String()
		}
		output.WriteString(line)
	}
}

func (s *session) close() {
	if s != nil {
		// Each example has been judged by its output already.
		_ = s.in.Close()
		_ = s.cmd.Wait()
	}
}

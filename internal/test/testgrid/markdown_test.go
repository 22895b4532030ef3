package testgrid

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFindExamples(t *testing.T) {
	page := strings.ReplaceAll(`# Title
~~~sh
one
~~~

~~~text
its output
~~~
<!-- not run: it needs two hosts -->
~~~sh
left out
~~~
~~~sql
two
~~~
Prose comes between.
~~~text
a drawing
~~~
`, "~", "`")
	require.Equal(t, []example{
		{line: 2, language: "sh", code: "one\n", output: new("its output\n")},
		{line: 13, language: "sql", code: "two\n"},
	}, findExamples(page))
}

func TestShows(t *testing.T) {
	const table = "   c   |  dt\n-------+------\n (1,1) | 0.01\n (1,2) | 0.02\n(2 rows)\n\n"
	assert.True(t, shows("c | dt\n--+--\n(1,1) | ...\n(1,2) | ...\n(2 rows)\n", table))
	assert.True(t, shows("...\n(2 rows)\n", table))
	assert.False(t, shows("...\n(3 rows)\n", table))
	assert.False(t, shows("c | dt\n--+--\n(1,1) | ...\n(2 rows)\n", table), "dots within a line hide no line")
	assert.False(t, shows("c | dt\n", table))
	assert.False(t, shows("", table))
}

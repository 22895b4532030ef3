package grid

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid/wire"
)

// tagged is a 3x2 map: a server a row, a plan a column, and a region on the first two columns.
func tagged() *Map {
	var records []*wire.Record
	for _, c := range rectangle(3, 2) {
		records = append(records, &wire.Record{
			Id: c.String(), X: c.X, Y: c.Y, Database: fmt.Sprintf(`Shop "%d%d"`, c.X, c.Y),
			Server: &wire.Server{Name: fmt.Sprint("row", c.Y)},
			Tags:   map[int32]map[string]string{1: {"region": "eu", "plan": "a,b"}, 2: {"region": "us", "plan": "a*"}, 3: {"plan": ""}}[c.X],
		})
	}
	return MapOf(records)
}

func selected(text string) ([]Coord, error) {
	target, err := ParseTarget(text)
	if err != nil {
		return nil, err
	}
	return tagged().Select(target)
}

func TestTargets(t *testing.T) {
	for text, want := range map[string]string{
		"2,1":                      "(2,1)",
		"(2,1)":                    "(2,1)",
		"3,2;1,1":                  "(1,1), (3,2)",
		"3,2..2,2":                 "(2,2), (3,2)",
		"-5,-5..1,1;3,1":           "(1,1), (3,1)",
		"!=1,1..2,2":               "(3,1), (3,2)",
		" server=row2\t!=1,2 ":     "(2,2), (3,2)",
		"region=eu server!=row1":   "(1,2)",
		"region!=eu 1,1..3,1":      "(2,1), (3,1)",
		`db="Shop ""21"""`:         "(2,1)",
		"region=eu,us server=row1": "(1,1), (2,1)",
		"region!=eu,us":            "(3,1), (3,2)",
		`db=*11*,"Shop ""32"""`:    "(1,1), (3,2)",
		"server=r*2 plan=a*":       "(1,2), (2,2)",
		`server=*2 plan="a*"`:      "(2,2)",
		`server=*2 plan="a,b",""`:  "(1,2), (3,2)",
		"server=row1 plan=*":       "(1,1), (2,1), (3,1)",
		"region!=*":                "(3,1), (3,2)",
		"frozen!=* 1,1":            "(1,1)",
	} {
		cells, err := selected(text)
		require.NoError(t, err, text)
		require.Equal(t, want, List(cells), text)
	}
}

func TestBadTargetsSayWhy(t *testing.T) {
	for text, complaint := range map[string]string{
		" ":                              "is empty",
		"eu":                             "neither coordinates nor KEY=VALUE",
		"1,":                             "not a cell's coordinates",
		"1,1..2":                         "not a cell's coordinates",
		"9999999999,1":                   "out of range",
		`db="open`:                       "cannot read",
		"region=mars":                    "matches no cell",
		"1,1;7,7":                        "(7,7), which matches no cell",
		"region=eu region=us":            "matches no cell",
		"plan!=*":                        "matches no cell",
		"region=eu,":                     "missing beside a comma",
		"region=eu,,us":                  "missing beside a comma",
		"region=eu, us":                  "missing beside a comma",
		`region="e"*`:                    "partly in quotes",
		"db=" + strings.Repeat("*", 257): "at most 256 stars",
		strings.Repeat("a=b ", 2000):     "at most 1024 terms",
		strings.Repeat("1", 1<<20):       "longer than",
	} {
		_, err := selected(text)
		require.ErrorContains(t, err, complaint, "%.20s", text)
	}
}

func TestATypoIsAnErrorThatSuggestsTheNearestName(t *testing.T) {
	for text, want := range map[string][2]string{
		"server!=row22":  {"server=row22", "Did you mean row2?"},
		"region=us,eo":   {"region=eo", "Did you mean eu?"},
		"region!=EU":     {"region=EU", "Did you mean eu?"},
		"region!=us,ew*": {"region=ew*", "Did you mean eu?"},
		`region!="*"`:    {`region="*"`, "Did you mean"},
		"plan=a,b":       {"plan=a", `Did you mean ""?`},
		`db!="Shop 21"`:  {`db="Shop 21"`, `Did you mean "Shop ""21"""?`},
		"regoin!=eu":     {"regoin=eu", "Did you mean region?"},
		"regoin=*":       {"regoin=*", "Did you mean region?"},
		"regoin!=*,eu":   {"regoin=eu", "Did you mean region?"},
		"bd!=acme":       {"bd=acme", "Did you mean db?"},
		"!=3,22":         {"(3,22)", "The nearest is (3,2)"},
		"!=1,3..3,9":     {"(1,3)..(3,9)", "The nearest is (1,2)"},
		"1,1;-9,-9..0,9": {"(-9,-9)..(0,9)", "The nearest is (1,1)"},
	} {
		_, err := selected(text)
		require.Error(t, err, text)
		fault := AsFault(err)
		require.Equal(t, CodeUndefined, fault.GetCode(), text)
		require.Contains(t, fault.GetMessage(), "names "+want[0]+", which matches no cell", text)
		require.Contains(t, fault.GetHint(), want[1], text)
	}
}

func TestMatchesOutlivesAValue(t *testing.T) {
	target, err := ParseTarget("region=eu,gone frozen!=yes !=9,9")
	require.NoError(t, err)
	require.True(t, target.Matches(tagged().At(Coord{1, 1}).Record))
}

func TestACellThatDoesNotHoldItsPlaceIsNotSelectedAlone(t *testing.T) {
	m := MapOf([]*wire.Record{{Id: "a", Database: "holder"}, {Id: "b", Database: "rival"}, {Id: "c", X: 1, Database: "other"}})
	for text, want := range map[string]string{
		"db=holder":       "(0,0)",
		"db!=rival":       "(0,0), (1,0)",
		"db=holder,rival": "(0,0), (0,0)", // a call reports the second as unreachable
		"db=rival":        "",
		"db!=holder":      "",
	} {
		target, err := ParseTarget(text)
		require.NoError(t, err)
		cells, err := m.Select(target)
		require.Equal(t, want, List(cells), text)
		if want == "" {
			require.Equal(t, CodeUnreachable, AsFault(err).GetCode(), text)
			require.ErrorContains(t, err, `database "rival"`)
		}
	}
}

// largest returns the largest grid, and the targets that take the most work of each kind on it.
func largest() (*Map, map[string]string) {
	var records []*wire.Record
	var names, places, patterns []string
	for i, c := range rectangle(100, 100) {
		name := fmt.Sprintf("tenant_in_europe_%05d", i)
		records = append(records, &wire.Record{Id: name, X: c.X, Y: c.Y, Database: name, Tags: map[string]string{"name": name}})
		names, places = append(names, name), append(places, c.String())
	}
	for _, name := range names[len(names)-maxStars/2:] {
		patterns = append(patterns, "t*"+name[10:]+"*")
	}
	rectangles := "!=" + strings.Repeat("99,1..99,1;", maxAreas-1) + "1,1..1,1 "
	return MapOf(records), map[string]string{
		"names":      "db=" + strings.Join(names, ","),
		"places":     strings.Join(places, ";"),
		"patterns":   "db=" + strings.Join(patterns, ","),
		"terms":      strings.Repeat("name!="+names[len(names)-1]+" ", maxTerms),
		"rectangles": strings.Repeat(rectangles, MaxTargetBytes/len(rectangles)),
		"typo":       "db=" + strings.Repeat("x", MaxTargetBytes-3),
	}
}

func TestTheLargestTargetsOnTheLargestGrid(t *testing.T) {
	m, targets := largest()
	for kind, want := range map[string]int{"names": 10_000, "places": 10_000, "patterns": 128, "terms": 9_999, "rectangles": 9_998, "typo": 0} {
		t.Run(kind, func(t *testing.T) {
			target, err := ParseTarget(targets[kind])
			require.NoError(t, err)
			cells, err := m.Select(target)
			require.Len(t, cells, want, err)
			if err != nil {
				require.Less(t, len(err.Error()), 300)
			}
		})
	}
}

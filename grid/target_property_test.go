package grid

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/narugn/narugn/grid/wire"
)

// drawnValue is one place or value of a term, with its meaning worked out apart from the parser.
type drawnValue struct {
	text    string
	matches func(*wire.Record) bool
}

var awkwardText = rapid.StringOfN(rapid.RuneFrom([]rune("ab*,\" é\n=!")), 0, 3, -1)

func drawValue(t *rapid.T, key string, records []*wire.Record) drawnValue {
	if key == "" {
		low := rapid.Int32Range(0, 3)
		x, y, more := low.Draw(t, "x"), low.Draw(t, "y"), rapid.Int32Range(0, 2).Draw(t, "more")
		text := fmt.Sprintf("%d,%d", x, y)
		if more > 0 {
			text += fmt.Sprintf("..%d,%d", x+more, y+more)
		}
		return drawnValue{text, func(r *wire.Record) bool { return x <= r.X && r.X <= x+more && y <= r.Y && r.Y <= y+more }}
	}
	var text, expression string
	if rapid.Bool().Draw(t, "quoted") {
		known := rapid.SampledFrom(records).Draw(t, "like")
		value := rapid.OneOf(rapid.Just(known.Database), rapid.Just(known.Tags[key]), awkwardText).Draw(t, "value")
		text, expression = `"`+strings.ReplaceAll(value, `"`, `""`)+`"`, regexp.QuoteMeta(value)
	} else {
		text = rapid.StringMatching(`[ab**é]{1,4}`).Draw(t, "pattern")
		expression = strings.ReplaceAll(text, "*", ".*")
	}
	whole := regexp.MustCompile(`(?s)^` + expression + `$`)
	return drawnValue{text, func(r *wire.Record) bool {
		value, tagged := r.Tags[key]
		return key == "db" && whole.MatchString(r.Database) || tagged && whole.MatchString(value)
	}}
}

func TestSelectAgreesWithAPlainReading(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var records []*wire.Record
		for _, c := range rectangle(3, 3) {
			tags := rapid.MapOf(rapid.Just("tag"), awkwardText).Draw(t, "tags")
			records = append(records, &wire.Record{Id: c.String(), X: c.X, Y: c.Y, Database: awkwardText.Draw(t, "db"), Tags: tags})
		}
		var terms []string
		left, typo := slices.Clone(records), false
		for range rapid.IntRange(1, 2).Draw(t, "terms") {
			key := rapid.SampledFrom([]string{"", "db", "db", "tag", "tag", "absent"}).Draw(t, "key")
			operator := rapid.SampledFrom([]string{"=", "!="}).Draw(t, "operator")
			values := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) drawnValue { return drawValue(t, key, records) }), 1, 3).Draw(t, "values")
			var texts []string
			for _, value := range values {
				texts = append(texts, value.text)
				lacksTag := operator == "!=" && len(values) == 1 && value.text == "*"
				typo = typo || !lacksTag && !slices.ContainsFunc(records, value.matches)
			}
			terms = append(terms, key+operator+strings.Join(texts, map[bool]string{true: ";", false: ","}[key == ""]))
			left = slices.DeleteFunc(left, func(r *wire.Record) bool {
				return slices.ContainsFunc(values, func(v drawnValue) bool { return v.matches(r) }) == (operator == "!=")
			})
		}

		target, err := ParseTarget(strings.Join(terms, " "))
		require.NoError(t, err)
		for _, r := range records {
			require.Equal(t, slices.Contains(left, r), target.Matches(r), "%v on %v", target, r)
		}
		cells, err := MapOf(records).Select(target)
		if typo || len(left) == 0 {
			require.Error(t, err, target)
			require.Equal(t, CodeUndefined, AsFault(err).GetCode())
			return
		}
		require.NoError(t, err)
		var want []Coord
		for _, r := range left {
			want = append(want, At(r))
		}
		require.ElementsMatch(t, want, cells, target)
	})
}

func TestASuggestedValueMatchesOnlyItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, other := rapid.OneOf(awkwardText, rapid.String()).Draw(t, "value"), awkwardText.Draw(t, "other")
		target, err := ParseTarget("db=" + quoteValue(value))
		require.NoError(t, err)
		require.True(t, target.Matches(&wire.Record{Database: value}))
		require.Equal(t, value == other, target.Matches(&wire.Record{Database: other}))
	})
}

// FuzzTarget checks that a target is refused with a SQLSTATE, or picks cells that one more term only narrows.
func FuzzTarget(f *testing.F) {
	for _, text := range []string{"2,1;3,2", "1,1..3,2 region!=eu", `db="Shop ""21""",S*1*`, `plan="a,b",a* gone!=*`, "regoin=eu,", "=", "!="} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cells, err := selected(text)
		if err != nil {
			require.NotEqual(t, CodeInternal, AsFault(err).GetCode())
			return
		}
		require.NotEmpty(t, cells)
		narrowed, _ := selected("!=1,1 " + text) // an error if no cell is left
		require.ElementsMatch(t, slices.DeleteFunc(slices.Clone(cells), func(c Coord) bool { return c == Coord{1, 1} }), narrowed)
	})
}

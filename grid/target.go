package grid

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/narugn/narugn/grid/wire"
)

// MaxTargetBytes bounds a target's text. It is room to list every cell of the largest grid.
const MaxTargetBytes = 256 << 10

// Places and names are looked up, so a list of them may be long. These are tried in turn on every cell.
const (
	maxTerms = 1024
	maxAreas = 1024 // of one term
	maxStars = 256
)

// The keys that are not tags.
const (
	keyDatabase = "db"
	keyServer   = "server"
)

// Target chooses cells. The zero Target chooses them all.
type Target struct {
	text  string
	terms []term
}

// term holds for a cell at one of its places or, if it has a key, for a cell with one of its values.
type term struct {
	negated bool

	cells map[Coord]bool
	areas []Area

	key      string
	literals map[string]bool
	patterns []pattern
}

// pattern is the pieces of text around a value's stars, so it has at least two.
type pattern []string

const (
	targetHint = `A target is terms separated by spaces: 2,3 or 2,3;4,1 or 1,1..3,2 or server=NAME or db=NAME or KEY=VALUE. != negates. ` +
		`A value can be a list, as in db=acme,bolt, or a pattern, as in db=eu_*. "Double quotes" hold one with a space, a comma or a star.`
	// valueSyntax is one value of a list.
	valueSyntax = `"(?:[^"]|"")*"|[^\s",]+`
)

var (
	termSyntax  = regexp.MustCompile(`^\s*(?:([^\s="!]*)(!?=))?((?:"[^"]*"|[^\s"])+)(?:\s+|$)`)
	listSyntax  = regexp.MustCompile(`^(?:` + valueSyntax + `)(?:,(?:` + valueSyntax + `))*$`)
	listValue   = regexp.MustCompile(valueSyntax)
	plainValue  = regexp.MustCompile(`^[^\s",*]+$`)
	tagKey      = regexp.MustCompile(`^[\pL_][\pL\pN_./-]*$`) // with a count for *, it compiles to megabytes
	placesStart = regexp.MustCompile(`^[-+(\d]`)
)

// CheckTagKey says why a target could not name a tag with this key.
func CheckTagKey(key string) error {
	if !tagKey.MatchString(key) || utf8.RuneCountInString(key) > 63 || key == keyServer || key == keyDatabase {
		return Faultf(CodeBadParameter, "%.200q cannot be a tag's key", key).
			WithHint("A key starts with a letter and has up to 63 letters, digits and _ . / -; server and db are taken.")
	}
	return nil
}

// ParseTarget reads a target. An empty text is refused, so that an unset variable does not mean every cell.
func ParseTarget(text string) (Target, error) {
	if len(text) > MaxTargetBytes {
		return Target{}, Faultf(CodeLimit, "the target is longer than %d bytes", MaxTargetBytes)
	}
	if strings.TrimSpace(text) == "" {
		return Target{}, Faultf(CodeBadParameter, "the target is empty").WithHint("For every cell, leave the target out or pass NULL.")
	}
	target, stars := Target{text: text}, 0
	for rest := text; rest != ""; {
		match := termSyntax.FindStringSubmatch(rest)
		if match == nil {
			return Target{}, Faultf(CodeBadParameter, "cannot read the target at %.200q", rest).WithHint(targetHint)
		}
		t := term{key: match[1], negated: match[2] == "!="}
		parse := t.parseValues
		if t.key == "" {
			parse = t.parsePlaces
		}
		if err := parse(match[3]); err != nil {
			return Target{}, Faultf(CodeBadParameter, "bad target term %.200q: %v", strings.TrimSpace(match[0]), err).WithHint(targetHint)
		}
		if target.terms = append(target.terms, t); len(target.terms) > maxTerms {
			return Target{}, Faultf(CodeLimit, "a target has at most %d terms", maxTerms)
		}
		for _, p := range t.patterns {
			stars += len(p) - 1
		}
		if stars > maxStars {
			return Target{}, Faultf(CodeLimit, "a target's patterns have at most %d stars in all", maxStars).WithHint("List the names, or give the cells a tag.")
		}
		rest = rest[len(match[0]):]
	}
	return target, nil
}

func (t *term) parsePlaces(list string) error {
	if !placesStart.MatchString(list) {
		return Faultf(CodeBadParameter, "it is neither coordinates nor KEY=VALUE")
	}
	t.cells = map[Coord]bool{}
	for item := range strings.SplitSeq(list, ";") {
		switch area, err := ParseArea(item); {
		case err != nil:
			return err
		case !strings.Contains(item, ".."):
			t.cells[area.Min] = true
		case len(t.areas) == maxAreas:
			return Faultf(CodeLimit, "a term has at most %d rectangles", maxAreas)
		default:
			t.areas = append(t.areas, area)
		}
	}
	return nil
}

func (t *term) parseValues(list string) error {
	if t.key != keyServer && t.key != keyDatabase {
		if err := CheckTagKey(t.key); err != nil {
			return err
		}
	}
	if !listSyntax.MatchString(list) {
		return Faultf(CodeBadParameter, "a value is missing beside a comma, or is only partly in quotes")
	}
	t.literals = map[string]bool{}
	for _, value := range listValue.FindAllString(list, -1) {
		switch {
		case value[0] == '"':
			t.literals[strings.ReplaceAll(value[1:len(value)-1], `""`, `"`)] = true
		case strings.Contains(value, "*"):
			t.patterns = append(t.patterns, strings.Split(value, "*"))
		default:
			t.literals[value] = true
		}
	}
	return nil
}

// quoteValue writes a value so that a target reads it literally.
func quoteValue(value string) string {
	if plainValue.MatchString(value) {
		return value
	}
	return `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
}

// String returns the target as it was written.
func (t Target) String() string { return t.text }

// Matches reports whether every term holds for the cell. Unlike [Map.Select] it does not ask that each value
// is some cell's, so work that is under way can follow its target while cells and tags come and go.
func (t Target) Matches(r *wire.Record) bool {
	for i := range t.terms {
		if term := &t.terms[i]; term.holds(r) == term.negated {
			return false
		}
	}
	return true
}

func (t *term) holds(r *wire.Record) bool {
	if t.key == "" {
		at := At(r)
		return t.cells[at] || slices.ContainsFunc(t.areas, func(a Area) bool { return a.Contains(at) })
	}
	value, has := valueOf(r, t.key)
	return has && (t.literals[value] || slices.ContainsFunc(t.patterns, func(p pattern) bool { return p.matches(value) }))
}

func valueOf(r *wire.Record, key string) (value string, has bool) {
	switch key {
	case keyServer:
		return r.GetServer().GetName(), true
	case keyDatabase:
		return r.GetDatabase(), true
	}
	value, has = r.GetTags()[key]
	return value, has
}

// matches never goes back: the earliest place for a piece leaves the most room for the rest.
func (p pattern) matches(value string) bool {
	rest, found := strings.CutPrefix(value, p[0])
	for i := 1; found && i < len(p)-1; i++ {
		_, rest, found = strings.Cut(rest, p[i])
	}
	return found && strings.HasSuffix(rest, p[len(p)-1])
}

func (p pattern) String() string { return strings.Join(p, "*") }

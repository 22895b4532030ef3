// Package spelling finds the name that a user meant to type.
package spelling

import (
	"fmt"
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

// compared is how many characters of a name count. The work grows with its square.
const compared = 64

// Nearest returns the name that is the fewest edits from typed, whatever the case, or "" if there are no names.
// Of names that are equally near, it returns the first.
func Nearest(typed string, names []string) string {
	fold := func(name string) string { return strings.ToLower(fmt.Sprintf("%.*s", compared, name)) }
	typed = fold(typed)
	nearest, least := "", math.MaxInt
	for _, name := range names {
		if edits := levenshtein.ComputeDistance(typed, fold(name)); edits < least {
			nearest, least = name, edits
		}
	}
	return nearest
}

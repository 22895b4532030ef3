package onedb

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/narugn/narugn/grid"
)

// The settings of the grid as one database.
const (
	JoinsSetting       = "narugn.joins"
	GatherLimitSetting = "narugn.gather_limit"
)

// DefaultGatherLimit bounds the rows that one statement gathers. Only an admin can raise it.
const DefaultGatherLimit = 1 << 30

// Options are a caller's values of those settings.
type Options struct {
	GridJoins bool
	// GatherLimit is in bytes. Zero is the default.
	GatherLimit int64
}

var (
	sizeSyntax = regexp.MustCompile(`^(\d{1,12}) *([kmgt])b$`)
	sizeShifts = map[string]int{"k": 10, "m": 20, "g": 30, "t": 40}
)

// ParseOptions reads the settings. One that is not set is empty.
func ParseOptions(joins, gatherLimit string) (o Options, err error) {
	switch strings.ToLower(strings.TrimSpace(joins)) {
	case "grid":
		o.GridJoins = true
	case "", "cell":
	default:
		return o, grid.Faultf(grid.CodeBadParameter, "%s cannot be %.40q", JoinsSetting, joins).WithHint("Set it to cell or grid.")
	}
	if gatherLimit == "" {
		return o, nil
	}
	if match := sizeSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(gatherLimit))); match != nil {
		count, _ := strconv.ParseInt(match[1], 10, 64) // It has few enough digits.
		if shift := sizeShifts[match[2]]; count > 0 && count <= math.MaxInt64>>shift {
			o.GatherLimit = count << shift
			return o, nil
		}
	}
	return o, grid.Faultf(grid.CodeBadParameter, "%s cannot be %.40q", GatherLimitSetting, gatherLimit).WithHint("Give a size, such as '500MB' or '4GB'.")
}

package spelling_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/base/spelling"
)

func TestNearest(t *testing.T) {
	names := []string{"db", "os", "Region", "東京", strings.Repeat("long", 1000)}
	for typed, want := range map[string]string{
		"regoin":                      "Region",
		"REGION":                      "Region",
		"xx":                          "db",
		"東亰":                          "東京",
		strings.Repeat("lonk", 1<<20): names[4],
	} {
		assert.Equal(t, want, spelling.Nearest(typed, names), "%.20s", typed)
	}
	assert.Empty(t, spelling.Nearest("db", nil))
}

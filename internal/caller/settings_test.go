package caller_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/caller"
)

func FuzzSettingsAsBytes(f *testing.F) {
	for _, seed := range []string{"", "\x00", "\x05ab", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", strings.Repeat("long", 100)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var read caller.Settings
		_ = read.UnmarshalBinary([]byte(text)) // it may refuse, but not panic
		settings := caller.Settings{"timezone", text, text, ""}
		data, err := settings.MarshalBinary()
		require.NoError(t, err)
		require.NoError(t, read.UnmarshalBinary(data))
		assert.Equal(t, settings, read)
	})
}

func TestAPinnedSettingIsRefusedInAnyPlace(t *testing.T) {
	var settings caller.Settings
	for _, name := range caller.Meaning {
		assert.Error(t, settings.With("Role", "x").With(name, "").Check())
		settings = settings.With(name, "")
		assert.NoError(t, settings.Check())
	}
}

package caller_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/caller"
)

type values = map[string]caller.Value

func TestWhichSettingsTravel(t *testing.T) {
	for name, c := range map[string]struct {
		given values
		want  caller.Settings
	}{
		"those of meaning, and not the cell's": {values{"timezone": {Text: "UTC"}, "work_mem": {Text: "9MB", Chosen: true}}, caller.Settings{"timezone", "UTC"}},
		"a timeout":                            {values{"lock_timeout": {Text: "1s"}}, caller.Settings{"lock_timeout", "1s"}},
		"no timeout by default":                {values{"lock_timeout": {Text: "0"}}, caller.Settings{}},
		"no timeout by choice":                 {values{"statement_timeout": {Text: "0", Chosen: true}}, caller.Settings{"statement_timeout", "0"}},
		"the forwarded ones that are known, once": {
			values{caller.ForwardSetting: {Text: " App.ID,,timezone\napp.unknown app.id"}, "app.id": {Text: ""}, "timezone": {Text: "UTC"}},
			caller.Settings{"timezone", "UTC", "app.id", ""},
		},
	} {
		got, err := caller.New(caller.Identity{Rights: caller.User}, c.given)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got.Settings, name)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range [][2]string{
		{caller.PartialSetting, "perhaps"}, {caller.ProgressSetting, "2"}, {caller.TargetSetting, "db="},
		{caller.ForwardSetting, "work_mem,ROLE"}, {caller.ForwardSetting, "session_authorization"}, {caller.ForwardSetting, "narugn.inside"},
	} {
		_, err := caller.New(caller.Identity{Rights: caller.Admin}, values{c[0]: {Text: c[1]}})
		require.ErrorContains(t, err, c[0], c[1])
		assert.Equal(t, grid.CodeBadParameter, grid.AsFault(err).GetCode())
	}
	require.Error(t, caller.Stored(map[string]string{"Role": "postgres"}).Check())
	require.NoError(t, caller.Stored(map[string]string{"app.id": "role"}).Check())
}

func TestACallsTargetOutranksTheCallers(t *testing.T) {
	c, err := caller.New(caller.Identity{Rights: caller.User}, values{caller.TargetSetting: {Text: "db=acme"}})
	require.NoError(t, err)
	for given, want := range map[*string]string{nil: "acme", new("db=bolt"): "bolt"} {
		target, err := c.TargetOr(given)
		require.NoError(t, err)
		for _, db := range []string{"acme", "bolt"} {
			assert.Equal(t, db == want, target.Matches(&wire.Record{Database: db}))
		}
	}
}

func TestSettingsAreNeverChangedInPlace(t *testing.T) {
	base := append(make(caller.Settings, 0, 8), "a", "b")
	one, other := base.With("b", "1"), base.With("a", "2")
	assert.Equal(t, []caller.Settings{{"a", "b"}, {"a", "b", "b", "1"}, {"a", "2"}}, []caller.Settings{base, one, other})
	assert.False(t, base.Has("b"), "a value is not a name")
}

func TestExactKeepsTheOrderOfDates(t *testing.T) {
	lossy := caller.Settings{"datestyle", "German, DMY", "extra_float_digits", "-3"}
	assert.False(t, lossy.Without("datestyle").PrintsExactly())
	assert.False(t, lossy.Without("extra_float_digits").PrintsExactly())
	assert.True(t, lossy.Exact().PrintsExactly())
	assert.Equal(t, "ISO, DMY", lossy.Exact().Get("datestyle"))
}

func TestLockTimeoutIsReadInEveryUnit(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "1500": 1500 * time.Millisecond, "7ms": 7 * time.Millisecond, "7s": 7 * time.Second, "7min": 7 * time.Minute, "7h": 7 * time.Hour, "2d": 48 * time.Hour,
	} {
		got, chosen := caller.Settings{"lock_timeout", text}.LockTimeout()
		assert.True(t, chosen, text)
		assert.Equal(t, want, got, text)
	}
	_, chosen := caller.Settings{}.LockTimeout()
	assert.False(t, chosen)
}

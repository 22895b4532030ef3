package pgserver

import "testing"

// HideInstallations makes the machine look as if it had PostgreSQL in the given places only.
func HideInstallations(t *testing.T, places ...string) {
	usual := usualPlaces
	usualPlaces = places
	t.Cleanup(func() { usualPlaces = usual })
	t.Setenv("PATH", t.TempDir())
	t.Setenv(BinVariable, "")
}

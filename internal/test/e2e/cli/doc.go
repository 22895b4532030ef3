// Package cli tests the command line against real cells.
package cli

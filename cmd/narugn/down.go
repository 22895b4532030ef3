package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/local/localgrid"
)

func init() { register(groupLocal, newDownCommand()) }

func newDownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop the local grid",
		Long: `Stop the local grid's processes and its private PostgreSQL. The data is kept for
the next 'narugn up' unless --delete is given. A server given with --pg keeps running.`,
		Example: `  narugn down
  narugn down --delete`,
		Args: cobra.NoArgs,
	}
	dir := dirFlag(cmd)
	remove := cmd.Flags().Bool("delete", false, "also delete the databases and files that up made")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		down, done := localgrid.Down, "Stopped the grid in %s. 'narugn up' starts it again, with its data.\n"
		if *remove {
			down, done = localgrid.Delete, "Deleted the grid in %s.\n"
		}
		err := down(cmd.Context(), *dir, progressTo(cmd))
		if errors.Is(err, localgrid.ErrNoGrid) {
			done, err = "There is no grid in %s.\n", nil
		}
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), done, *dir)
		}
		return err
	}
	return cmd
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/narugn/narugn/internal/local/compose"
	"github.com/narugn/narugn/internal/local/localgrid"
)

func init() { register(groupSetup, newComposeCommand()) }

func newComposeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compose [--grid WxH]",
		Short: "Print a Compose file for a grid of containers",
		Long: `Print a Compose file with a PostgreSQL container and a Narugn container for each
cell. The grid connects itself at the first start, and publishes its ports on
loopback only. The file holds no secret, and its first lines say how to use it.`,
		Example: `  narugn compose --grid 4x2 > docker-compose.yml
  docker compose up --wait`,
		Args: cobra.NoArgs,
	}
	size := localgrid.Size{Width: 3, Height: 3}
	cmd.Flags().Var(&size, "grid", "the grid's width and height")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		layout, err := compose.Plan(size.Width, size.Height)
		if err != nil {
			return usagef("%v", err)
		}
		return layout.Write(cmd.OutOrStdout())
	}
	return cmd
}

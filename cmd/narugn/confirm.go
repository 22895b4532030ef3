package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/cell"
)

// confirmFlag adds --confirm, which takes any of some harms.
func confirmFlag(cmd *cobra.Command, confirmed *[]cell.Harm, harms []cell.Harm) {
	value := &confirmValue{confirmed: confirmed}
	for _, harm := range harms {
		value.choices = append(value.choices, string(harm))
	}
	cmd.Flags().Var(value, "confirm", "go on despite a refusal that names this `HARM`: "+strings.Join(value.choices, ", "))
	completeFlag(cmd, "confirm", value.choices...)
}

type confirmValue struct {
	confirmed *[]cell.Harm
	choices   []string
}

func (*confirmValue) Type() string   { return "HARM" }
func (*confirmValue) String() string { return "" }

func (v *confirmValue) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if !slices.Contains(v.choices, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(v.choices, ", "))
		}
		*v.confirmed = append(*v.confirmed, cell.Harm(name))
	}
	return nil
}

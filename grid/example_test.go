package grid_test

import (
	"context"
	"fmt"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/wire"
)

// Three cells in a row, linked in memory. The first asks them all how far away they are.
func Example() {
	server := &wire.Server{Id: "local"}
	var nodes []*grid.Node
	for x := range int32(3) {
		node := grid.NewNode(grid.Options{})
		node.Handle("distance", func(ctx context.Context, task *grid.Task) error {
			return task.Emit(ctx, grid.Chunk{Data: fmt.Append(nil, len(task.Walked)-1)})
		})
		if err := node.Join(&wire.Record{Id: fmt.Sprint("cell", x), X: x, Server: server}, nil); err != nil {
			panic(err)
		}
		if nodes = append(nodes, node); x > 0 {
			if err := grid.Connect(nodes[x-1], node); err != nil {
				panic(err)
			}
		}
	}
	first, last := nodes[0], grid.Coord{X: 2}
	for changed := first.Changed(); first.Map().At(last) == nil || !first.Map().At(last).Reachable; changed = first.Changed() {
		<-changed
	}
	for _, answer := range first.Ask(context.Background(), grid.Spec{Kind: "distance", Cells: first.Map().Places()}) {
		fmt.Println(answer.At, answer.Outcome, string(answer.Data))
	}
	for _, node := range nodes {
		node.Close()
	}
	// Output:
	// (0,0) ok 0
	// (1,0) ok 1
	// (2,0) ok 2
}

func ExampleParseTarget() {
	target, err := grid.ParseTarget("1,1..4,4 region!=eu")
	if err != nil {
		panic(err)
	}
	fmt.Println(target.Matches(&wire.Record{X: 2, Y: 3, Tags: map[string]string{"region": "us"}}))
	// Output: true
}

// Package tpch has the tables and the 22 queries of the TPC-H specification, with data that follows its distributions.
// The data is not that of TPC's own generator, so no figure from it is a TPC-H result.
package tpch

import (
	_ "embed"
	"strconv"
	"strings"
)

var (
	//go:embed tables.sql
	tables string
	//go:embed queries.sql
	queries string
)

// Tables are the names of the tables.
var Tables = []string{"region", "nation", "supplier", "part", "partsupp", "customer", "orders", "lineitem"}

// Queries returns the 22, in order.
func Queries() []string { return strings.Split(strings.TrimSuffix(queries, ";\n"), ";\n\n") }

// Load returns the script that makes the tables with one of so many shares of their rows. Each table is scattered by itself,
// so an order and its lines seldom lie together. Scale 1 has 1.5 million orders.
func Load(scale float64, share, shares int) string {
	return strings.NewReplacer(
		":suppliers", strconv.Itoa(int(scale*10_000)), ":parts", strconv.Itoa(int(scale*200_000)), ":customers", strconv.Itoa(int(scale*150_000)),
		":orders", strconv.Itoa(int(scale*1_500_000)), ":shares", strconv.Itoa(shares), ":share", strconv.Itoa(share),
	).Replace(tables)
}

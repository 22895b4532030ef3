package drift

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

func TestAMajorReleaseIsNoDrift(t *testing.T) {
	schema := func(view, extension string) []catalog.Fact {
		return acrossReleases([]catalog.Fact{
			{Kind: catalog.View, Name: "public.big", Definition: view},
			{Kind: catalog.Extension, Name: "citext", Definition: "in schema public" + catalog.ExtensionVersion + extension},
		})
	}
	on15 := schema("view AS SELECT orders.id\n   FROM public.orders\n  WHERE (orders.total > 1.5)", "1.6")
	assert.Empty(t, differences(on15, schema("view AS SELECT id\n   FROM public.orders\n  WHERE (total > 1.5)", "1.8")))
	assert.Len(t, differences(on15, schema("view AS SELECT id\n   FROM public.orders\n  WHERE (total > 2.5)", "1.8")), 1)
}

package planner

import "slices"

// CreatedIndex returns the names in a CREATE INDEX, as SQL. The index may have none. Any other statement has no table.
func (s *Statement) CreatedIndex() (index, table string) {
	create := s.Node.GetIndexStmt()
	if create == nil {
		return "", ""
	}
	if create.Idxname != "" {
		index = Quote(create.Idxname)
	}
	return index, Name{Schema: create.Relation.Schemaname, Name: create.Relation.Relname}.String()
}

// Concurrent reports whether the statement builds or drops an index, or detaches a partition, CONCURRENTLY.
// It then waits for other transactions by design, and commits as it goes.
func (s *Statement) Concurrent() bool {
	return s.Node.GetIndexStmt().GetConcurrent() || s.Node.GetDropStmt().GetConcurrent() ||
		slices.ContainsFunc(s.Node.GetReindexStmt().GetParams(), func(option *node) bool { return option.GetDefElem().GetDefname() == "concurrently" }) ||
		slices.ContainsFunc(s.Node.GetAlterTableStmt().GetCmds(), func(command *node) bool {
			return command.GetAlterTableCmd().GetDef().GetPartitionCmd().GetConcurrent()
		})
}

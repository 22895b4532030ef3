package catalog

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

//go:embed survey/*.sql
var surveyors embed.FS

// Fact is one part of a database's schema, in words that do not depend on the order in which the parts were made.
type Fact struct {
	Kind Kind
	Name string
	// Of is the name of what it belongs to, if anything.
	Of         string
	Definition string
}

// The kinds that only a survey has.
const (
	Column            Kind = "column"
	Grants            Kind = "grants"
	DefaultPrivileges Kind = "default privileges"

	foreignTable Kind = "foreign table"
)

// survey gathers the facts of one database.
type survey struct {
	facts   []Fact
	objects map[ID]*Fact
}

// beginSurvey fixes the settings that constants print by. It also spares the planner its choices: every query follows
// indexes from known objects, and planning it would cost a new backend more than running it.
const beginSurvey = `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL timezone = 0; SET LOCAL lc_monetary = 'C';
	SET LOCAL join_collapse_limit = 1; SET LOCAL enable_mergejoin = off; SET LOCAL enable_hashjoin = off; SET LOCAL jit = off`

// Survey describes a database's schemas and extensions, apart from PostgreSQL's and Narugn's, sorted by name.
// It leaves out owners, comments, and where and how tables are stored. It is for a new backend on each of many databases, so it plans few and small queries.
func Survey(ctx context.Context, conn *pgx.Conn) ([]Fact, error) {
	s := &survey{objects: map[ID]*Fact{}}
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: beginSurvey}, func(pgx.Tx) error {
		schemas, err := s.readSchemas(ctx, conn)
		if err == nil {
			err = s.readObjects(ctx, conn, schemas)
		}
		if err == nil {
			err = s.readOutsideSchemas(ctx, conn, schemas)
		}
		if err != nil {
			return err
		}
		return s.describe(ctx, conn)
	})
	slices.SortFunc(s.facts, func(a, b Fact) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind)) })
	return s.facts, err
}

func surveyor(name string) string {
	query, _ := surveyors.ReadFile("survey/" + name + ".sql") // it is embedded
	return string(query)
}

func (s *survey) readSchemas(ctx context.Context, conn *pgx.Conn) (schemas []uint32, err error) {
	var batch pgx.Batch
	var oid uint32
	var name, version string
	var acl []string
	batch.Queue(`SELECT oid, quote_ident(nspname), nspacl::text[] FROM pg_namespace`).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&oid, &name, &acl}, func() error {
			if !slices.Contains([]string{"information_schema", "narugn", "narugn_logic"}, name) && !strings.HasPrefix(name, "pg_") && !strings.HasPrefix(name, "narugn_retired_") {
				schemas = append(schemas, oid)
				s.add(Fact{Kind: Schema, Name: name}, acl)
			}
			return nil
		})
		return err
	})
	batch.Queue(`SELECT quote_ident(extname), extversion, extnamespace, extnamespace::regnamespace::text FROM pg_extension`).Query(func(rows pgx.Rows) error {
		var schema string
		_, err := pgx.ForEachRow(rows, []any{&name, &version, &oid, &schema}, func() error {
			if schema != "narugn" && schema != "narugn_logic" {
				s.add(Fact{Kind: Extension, Name: name, Definition: "in schema " + schema + ExtensionVersion + version}, nil)
			}
			return nil
		})
		return err
	})
	return schemas, conn.SendBatch(ctx, &batch).Close()
}

// ExtensionVersion comes before the version, which is last in an extension's definition.
const ExtensionVersion = ", version "

func (s *survey) readObjects(ctx context.Context, conn *pgx.Conn, schemas []uint32) error {
	var id ID
	var host uint32
	var fact Fact
	hosts := map[ID]ID{}
	rows, _ := conn.Query(ctx, surveyor("objects"), schemas) // ForEachRow returns the error
	_, err := pgx.ForEachRow(rows, []any{&id.Class, &id.OID, &host, (*string)(&fact.Kind), &fact.Name}, func() error {
		if fact.Kind != Extension && fact.Kind != PublishedTable {
			s.objects[id] = new(fact)
		}
		if host != 0 {
			hosts[id] = Relation(host)
		}
		return nil
	})
	for id, host := range hosts {
		if fact := s.objects[id]; fact != nil && s.objects[host] != nil {
			fact.Of = s.objects[host].Name
		}
	}
	return err
}

// readOutsideSchemas adds what is a member of no schema.
func (s *survey) readOutsideSchemas(ctx context.Context, conn *pgx.Conn, schemas []uint32) error {
	var batch pgx.Batch
	batch.Queue(surveyor("database")).Query(func(rows pgx.Rows) error {
		var fact Fact
		_, err := pgx.ForEachRow(rows, []any{(*string)(&fact.Kind), &fact.Name, &fact.Definition}, func() error {
			s.add(fact, nil)
			return nil
		})
		return err
	})
	batch.Queue(surveyor("default_privileges"), schemas).Query(func(rows pgx.Rows) error {
		fact := Fact{Kind: DefaultPrivileges}
		var kind string
		var acl []string
		_, err := pgx.ForEachRow(rows, []any{&fact.Name, &fact.Of, &kind, &acl}, func() error {
			if fact.Of != "" {
				kind = "" // a schema's only add to the database's, so they take nothing from the owner
			}
			fact.Definition = cmp.Or(grantsOf(Kind(kind), acl), "to the owner alone")
			s.add(fact, nil)
			return nil
		})
		return err
	})
	return conn.SendBatch(ctx, &batch).Close()
}

// amended are the describers whose definitions lack something. The surveyor of the same name is an expression of id and define that has it all.
var amended = []string{describerOf[Sequence], describerOf[Type], describerOf[Collation]}

// describe adds each object with the definition that a load would make it by. Only relations are described otherwise, column by column.
func (s *survey) describe(ctx context.Context, conn *pgx.Conn) error {
	type group struct {
		class     uint32
		describer string
	}
	groups := map[group][]uint32{}
	for id, fact := range s.objects {
		describer := describerOf[fact.Kind]
		if fact.Kind == foreignTable {
			describer = describerOf[Table]
		}
		if describer == "" {
			s.add(*fact, nil)
		} else {
			groups[group{id.Class, describer}] = append(groups[group{id.Class, describer}], id.OID)
		}
	}
	var batch pgx.Batch
	for g, oids := range groups {
		query, err := describers.ReadFile("describe/" + g.describer + ".sql")
		if err != nil {
			return err
		}
		if g.describer == describerOf[Table] {
			query = []byte(surveyor("relation"))
			batch.Queue(surveyor("columns"), oids).Query(s.readColumns)
		}
		if g.describer == describerOf[Constraint] {
			// A foreign key has a copy for each partition, whose name depends on the release and on the order of the partitions.
			query = append(query, " AND (contype <> 'f' OR conparentid = 0)"...)
		}
		definition := "define"
		if slices.Contains(amended, g.describer) {
			definition = surveyor(g.describer)
		}
		batch.Queue(fmt.Sprintf(`SELECT id, coalesce(%s, ''), variant::text, acl::text[] FROM (%s) AS d(id, shape, define, variant, owner, acl, properties)`, definition, query), oids).
			Query(func(rows pgx.Rows) error { return s.readDefinitions(rows, g.class) })
	}
	return conn.SendBatch(ctx, &batch).Close()
}

func (s *survey) readDefinitions(rows pgx.Rows, class uint32) error {
	var oid uint32
	var definition, variant string
	var acl []string
	_, err := pgx.ForEachRow(rows, []any{&oid, &definition, &variant, &acl}, func() error {
		fact := *s.objects[ID{class, oid}]
		if fact.Definition = strings.ReplaceAll(definition, "\r\n", "\n"); variant == invalidIndex {
			fact.Definition = "INVALID: " + fact.Definition
		}
		// From PostgreSQL 18, a column's NOT NULL is a constraint too.
		if fact.Kind != Constraint || variant != "n" || strings.HasSuffix(definition, "NOT VALID") {
			s.add(fact, acl)
		}
		return nil
	})
	return err
}

// invalidIndex is the variant of an index that a failed build has left.
const invalidIndex = "invalid"

func (s *survey) readColumns(rows pgx.Rows) error {
	var oid uint32
	var name, definition string
	var acl []string
	_, err := pgx.ForEachRow(rows, []any{&oid, &name, &definition, &acl}, func() error {
		relation := s.objects[Relation(oid)].Name
		s.add(Fact{Kind: Column, Name: relation + "." + name, Of: relation, Definition: definition}, acl)
		return nil
	})
	return err
}

// privileges are named by their letters in an ACL. MAINTAIN is left out: GRANT ALL gives it only from PostgreSQL 17.
var privileges = map[rune]string{
	'r': "SELECT", 'a': "INSERT", 'w': "UPDATE", 'd': "DELETE", 'D': "TRUNCATE", 'x': "REFERENCES", 't': "TRIGGER", 'X': "EXECUTE", 'U': "USAGE", 'C': "CREATE",
}

// ownersPrivileges are what the owner of each kind of object has, until some are revoked.
var ownersPrivileges = map[Kind]string{
	Table: "arwdDxt", View: "arwdDxt", MaterializedView: "arwdDxt", foreignTable: "arwdDxt", Sequence: "rwU",
	Schema: "UC", Function: "X", Procedure: "X", Aggregate: "X", Type: "U",
}

// add takes a fact, and the grants of its object.
func (s *survey) add(fact Fact, acl []string) {
	s.facts = append(s.facts, fact)
	if grants := grantsOf(fact.Kind, acl); grants != "" {
		s.facts = append(s.facts, Fact{Kind: Grants, Name: "on " + string(fact.Kind) + " " + fact.Name, Of: fact.Name, Definition: grants})
	}
}

// grantsOf puts an ACL in words. An entry reads grantee=letters/grantor, and the owner's is from itself.
func grantsOf(kind Kind, acl []string) string {
	var grants, revoked []string
	var owners string
	for _, entry := range acl {
		parts := aclEntry.FindStringSubmatch(entry)
		if parts == nil {
			continue
		}
		if parts[1] == parts[3] {
			owners += parts[2]
			continue
		}
		var names []string
		for _, letter := range strings.ReplaceAll(strings.ReplaceAll(parts[2], "m*", ""), "m", "") {
			if letter == '*' {
				names[len(names)-1] += " WITH GRANT OPTION"
			} else {
				names = append(names, cmp.Or(privileges[letter], string(letter)))
			}
		}
		if len(names) > 0 {
			grants = append(grants, strings.Join(names, ", ")+" to "+cmp.Or(parts[1], "PUBLIC"))
		}
	}
	for _, letter := range ownersPrivileges[kind] {
		if acl != nil && !strings.ContainsRune(owners, letter) {
			revoked = append(revoked, privileges[letter])
		}
	}
	if len(revoked) > 0 {
		grants = append(grants, strings.Join(revoked, ", ")+" revoked from the owner")
	}
	slices.Sort(grants)
	return strings.Join(slices.Compact(grants), "; ")
}

var aclEntry = regexp.MustCompile(`^((?:"[^"]*")+|[^=]*)=([a-zA-Z*]*)/(.*)$`)

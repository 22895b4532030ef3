-- An operator that names another cannot take a twin's place, since PostgreSQL records no dependency between the two.
SELECT o.oid, CASE WHEN oprcom NOT IN (0, o.oid) OR oprnegate <> 0 THEN '' END,
       CASE WHEN oprcode::oid = 0 THEN '' ELSE format('CREATE OPERATOR %s.%s (%s)', oprnamespace::regnamespace, oprname, concat_ws(', ',
           'FUNCTION = ' || oprcode::text, 'LEFTARG = ' || nullif(oprleft, 0)::regtype, 'RIGHTARG = ' || oprright::regtype,
           (SELECT format('COMMUTATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprcom),
           (SELECT format('NEGATOR = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = o.oprnegate),
           'RESTRICT = ' || nullif(oprrest::text, '-'), 'JOIN = ' || nullif(oprjoin::text, '-'),
           CASE WHEN oprcanhash THEN 'HASHES' END, CASE WHEN oprcanmerge THEN 'MERGES' END)) END,
       '', oprowner, NULL::aclitem[], NULL::json
  FROM pg_operator AS o WHERE o.oid = ANY ($1)

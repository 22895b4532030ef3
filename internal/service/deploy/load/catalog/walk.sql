-- The roots, all that depends on them, and the owners of those parts; each with what it depends on.
-- OFFSET 0 keeps the lookups on pg_depend's indexes, however stale its statistics are.
WITH RECURSIVE reached(class, id) AS (
    SELECT * FROM unnest($1::oid[], $2::oid[])
    UNION
    SELECT next.* FROM reached AS r, LATERAL (
        SELECT classid, objid FROM pg_depend WHERE refclassid = r.class AND refobjid = r.id
        UNION ALL
        SELECT refclassid, refobjid FROM pg_depend WHERE classid = r.class AND objid = r.id AND deptype IN ('i', 'P')
        OFFSET 0) AS next
)
SELECT r.class, r.id, o.type, o.identity, coalesce(o.schema, ''), coalesce(o.name, ''),
       coalesce(d.refclassid, 0), coalesce(d.refobjid, 0), coalesce(d.deptype::text, ''),
       CASE WHEN d.refclassid = 'pg_class'::regclass AND d.deptype IN ('a', 'i') THEN d.refobjid::regclass::text ELSE '' END,
       CASE WHEN d.refobjsubid > 0 AND o.type IN ('default value', 'sequence')
            THEN quote_ident((pg_identify_object_as_address(d.refclassid, d.refobjid, d.refobjsubid)).object_names[3])
            WHEN d.objsubid > 0 AND d.refclassid = 'pg_type'::regclass THEN (pg_identify_object(r.class, r.id, d.objsubid)).identity
            ELSE '' END
  FROM reached AS r
 CROSS JOIN LATERAL pg_identify_object(r.class, r.id, 0) AS o
  LEFT JOIN LATERAL (SELECT * FROM pg_depend WHERE classid = r.class AND objid = r.id
                        AND refclassid NOT IN ('pg_namespace'::regclass, 'pg_language'::regclass) OFFSET 0) AS d ON true
 WHERE o.identity IS NOT NULL AND o.type NOT IN ('schema', 'default acl') AND o.schema IS DISTINCT FROM 'pg_toast'
   -- A valid NOT NULL belongs to its column, and an inherited constraint to the parent's.
   AND (o.type <> 'table constraint'
        OR (SELECT (contype <> 'n' OR NOT convalidated) AND (contype NOT IN ('c', 'n') OR conislocal) FROM pg_constraint WHERE oid = r.id))

-- The users' objects that dropping Narugn's schemas ($1) would take along.
WITH RECURSIVE inventory AS (
    SELECT unnest(objects) AS object FROM narugn.logic_inventory
    UNION
    SELECT unnest(objects) FROM narugn.schema_migrations
), ours AS (
    SELECT 'pg_namespace'::regclass::oid AS classid, oid AS objid FROM pg_namespace WHERE nspname = ANY ($1::text[])
    UNION
    SELECT d.classid, d.objid
      FROM ours
      JOIN pg_depend AS d ON (d.refclassid, d.refobjid) = (ours.classid, ours.objid),
           pg_identify_object(d.classid, d.objid, 0) AS o
     WHERE d.objsubid = 0 AND CASE
           -- What the script made is Logic's, even on a user's table.
           WHEN o.type || ' ' || o.identity IN (TABLE inventory) THEN true
           -- Parts, such as indexes and an extension's members, go with their whole.
           WHEN ours.classid <> 'pg_namespace'::regclass
               THEN d.deptype <> 'n' AND (o.schema IS NULL OR o.schema = ANY ($1::text[]) OR o.schema = 'pg_toast')
           WHEN ours.objid IN (to_regnamespace('narugn'), to_regnamespace('narugn_logic')) THEN d.deptype <> 'n'
           ELSE true END
)
SELECT DISTINCT coalesce(
           -- A view depends on things through its rule.
           (SELECT pg_describe_object('pg_class'::regclass, ev_class, 0) FROM pg_rewrite
             WHERE d.classid = 'pg_rewrite'::regclass AND oid = d.objid AND rulename = '_RETURN'),
           pg_describe_object(d.classid, d.objid, d.objsubid))
  FROM ours
  JOIN pg_depend AS d ON (d.refclassid, d.refobjid) = (ours.classid, ours.objid)
 WHERE (d.classid, d.objid) NOT IN (TABLE ours)
 ORDER BY 1

-- What lies in the given schemas, and what is attached to the relations among that, less the parts of other objects and of extensions.
-- OFFSET 0 keeps the lookups on pg_depend's indexes, however stale its statistics are.
WITH member(class, id) AS (
    SELECT classid, objid FROM pg_depend AS d
     WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY ($1) AND deptype = 'n'
       AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = d.classid AND objid = d.objid
                          AND (deptype = 'e' OR deptype = 'i' AND classid <> 'pg_class'::regclass) OFFSET 0)
)
SELECT class, id, host, type, identity
  FROM (SELECT class, id, 0::oid FROM member
        UNION ALL
        SELECT attached.* FROM member, LATERAL (
            SELECT classid, objid, refobjid FROM pg_depend WHERE refclassid = class AND refobjid = id AND deptype = 'a' OFFSET 0) AS attached
         WHERE class = 'pg_class'::regclass) AS o(class, id, host),
       pg_identify_object(class, id, 0)
 WHERE identity IS NOT NULL

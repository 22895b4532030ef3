-- The casts and event triggers, which lie in no schema, less the parts of extensions and what uses Narugn's or Logic's objects.
SELECT type, identity, definition
  FROM (SELECT tableoid, oid, concat(CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
                                     CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END)
          FROM pg_cast WHERE oid >= '16384'
        UNION ALL
        SELECT tableoid, oid, concat('ON ', evtevent, ' WHEN TAG IN ' || (SELECT string_agg(tag, ', ' ORDER BY tag) FROM unnest(evttags) AS tag),
                                     ' EXECUTE ', evtfoid::regprocedure,
                                     CASE evtenabled WHEN 'D' THEN ' DISABLED' WHEN 'R' THEN ' ENABLED REPLICA' WHEN 'A' THEN ' ENABLED ALWAYS' END)
          FROM pg_event_trigger) AS o(class, id, definition),
       pg_identify_object(class, id, 0)
 WHERE NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = id
                      AND (deptype IN ('e', 'i') OR (pg_identify_object(refclassid, refobjid, 0)).schema ~ '^narugn(_logic|_retired_.*)?$') OFFSET 0)

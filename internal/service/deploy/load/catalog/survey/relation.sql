-- A relation apart from its columns, in the form of the files in describe/.
SELECT oid, NULL,
       concat_ws(' ', CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table' ELSE 'table' END,
           CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END,
           CASE WHEN relrowsecurity THEN 'WITH ROW LEVEL SECURITY' END, CASE WHEN relforcerowsecurity THEN 'FORCED' END,
           CASE relkind WHEN 'p' THEN 'PARTITION BY ' || pg_get_partkeydef(oid) END, pg_get_expr(relpartbound, oid),
           'OF ' || nullif(array_to_string(ARRAY(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = oid ORDER BY inhseqno), ', '), ''),
           CASE relkind WHEN 'v' THEN array_to_string(reloptions, ', ') END,
           CASE WHEN relkind IN ('v', 'm') THEN 'AS' || rtrim(pg_get_viewdef(oid), ';') END),
       '', NULL, relacl, NULL
  FROM pg_class WHERE oid = ANY ($1)

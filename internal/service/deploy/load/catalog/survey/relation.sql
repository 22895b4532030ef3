-- A relation apart from its columns, in the form of the files in describe/.
SELECT oid, NULL,
       concat_ws(' ', CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table' ELSE 'table' END,
           CASE relpersistence WHEN 'u' THEN 'UNLOGGED' END,
           CASE WHEN relrowsecurity THEN 'WITH ROW LEVEL SECURITY' END, CASE WHEN relforcerowsecurity THEN 'FORCED' END,
           CASE relkind WHEN 'p' THEN 'PARTITION BY ' || pg_get_partkeydef(oid) END, pg_get_expr(relpartbound, oid),
           'OF ' || nullif(array_to_string(ARRAY(SELECT concat(inhparent::regclass, CASE WHEN inhdetachpending THEN ' (DETACH PENDING)' END)
                                                   FROM pg_inherits WHERE inhrelid = oid ORDER BY inhseqno), ', '), ''),
           'OF TYPE ' || nullif(reloftype, 0)::regtype,
           CASE WHEN relkind IN ('r', 'p') THEN 'REPLICA IDENTITY ' || CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING'
               WHEN 'i' THEN concat('USING INDEX ', (SELECT indexrelid::regclass FROM pg_index WHERE indrelid = c.oid AND indisreplident)) END END,
           -- These have no names that two databases share.
           CASE WHEN relhastriggers THEN
               (SELECT 'WITH THE TRIGGERS OF ITS CONSTRAINTS DISABLED' FROM pg_trigger WHERE tgrelid = c.oid AND tgisinternal AND tgenabled IN ('D', 'R') LIMIT 1) END,
           CASE relkind WHEN 'f' THEN
               (SELECT concat_ws(' ', 'SERVER', quote_ident(srvname), (SELECT string_agg(option, ', ' ORDER BY option) FROM unnest(ftoptions) AS option))
                  FROM pg_foreign_table JOIN pg_foreign_server AS s ON s.oid = ftserver WHERE ftrelid = c.oid) END,
           -- A view's options are stored as they were written.
           CASE relkind WHEN 'v' THEN
               (SELECT string_agg(CASE option_name WHEN 'check_option' THEN 'check_option=' || lower(option_value)
                                  ELSE CASE WHEN option_value::boolean THEN option_name END END, ', ' ORDER BY option_name)
                  FROM pg_options_to_table(reloptions)) END,
           CASE WHEN relkind IN ('v', 'm') THEN 'AS' || rtrim(pg_get_viewdef(oid), ';') END),
       '', NULL, relacl, NULL
  FROM pg_class AS c WHERE oid = ANY ($1)

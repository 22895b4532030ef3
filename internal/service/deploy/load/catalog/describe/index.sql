-- Without ONLY, an index on a partitioned table is made on its partitions too.
SELECT indexrelid, NULL,
       replace(pg_get_indexdef(indexrelid), format(' ON ONLY %s USING ', indrelid::regclass), format(' ON %s USING ', indrelid::regclass)),
       CASE WHEN indisvalid THEN '' ELSE 'invalid' END, NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_index WHERE indexrelid = ANY ($1)

SELECT attrelid, quote_ident(attname),
       concat(format_type(atttypid, atttypmod), CASE WHEN attcollation NOT IN (0, 100) THEN ' COLLATE ' || attcollation::regcollation END,
              CASE WHEN attnotnull THEN ' NOT NULL' END,
              CASE WHEN attgenerated <> '' THEN ' GENERATED AS ' || (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END,
              CASE attgenerated WHEN 'v' THEN ' VIRTUAL' END,
              ' STORAGE ' || CASE nullif(attstorage, (SELECT typstorage FROM pg_type WHERE oid = atttypid))
                  WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
              ' COMPRESSION ' || CASE attcompression WHEN 'l' THEN 'lz4' WHEN 'p' THEN 'pglz' END,
              CASE WHEN attfdwoptions IS NOT NULL THEN ' OPTIONS ' || (SELECT string_agg(option, ', ' ORDER BY option) FROM unnest(attfdwoptions) AS option) END),
       attacl::text[]
  FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped

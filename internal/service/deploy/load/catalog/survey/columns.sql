SELECT attrelid, quote_ident(attname),
       concat(format_type(atttypid, atttypmod), CASE WHEN attcollation NOT IN (0, 100) THEN ' COLLATE ' || attcollation::regcollation END,
              CASE WHEN attnotnull THEN ' NOT NULL' END,
              CASE WHEN attgenerated <> '' THEN ' GENERATED AS ' || (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END),
       attacl::text[]
  FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped

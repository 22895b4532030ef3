SELECT c.oid,
       CASE c.relkind WHEN 'v' THEN 'view (' || a.columns || ')' WHEN 'm' THEN '' ELSE t.head || a.columns || t.tail END,
       CASE c.relkind
       WHEN 'v' THEN format('CREATE OR REPLACE VIEW %s%s AS %s', c.oid::regclass,
                            ' WITH (' || array_to_string(c.reloptions, ', ') || ')', rtrim(pg_get_viewdef(c.oid), ';'))
       WHEN 'm' THEN format('CREATE MATERIALIZED VIEW %s%s AS %s WITH NO DATA', c.oid::regclass, s.storage, rtrim(pg_get_viewdef(c.oid), ';'))
       ELSE t.head || a.named_columns || t.tail
       END,
       CASE WHEN c.relispopulated THEN c.relkind::text ELSE 'unpopulated' END, c.relowner, c.relacl,
       (SELECT json_agg(ARRAY[set, unset] ORDER BY set) FROM (
            SELECT format('ALTER TABLE %s %s', c.oid::regclass, set), format('ALTER TABLE %s %s', c.oid::regclass, unset) FROM (
                SELECT 'ENABLE ROW LEVEL SECURITY', 'DISABLE ROW LEVEL SECURITY' WHERE c.relrowsecurity
                UNION ALL
                SELECT 'FORCE ROW LEVEL SECURITY', 'NO FORCE ROW LEVEL SECURITY' WHERE c.relforcerowsecurity
                UNION ALL
                SELECT 'REPLICA IDENTITY ' || CASE c.relreplident WHEN 'f' THEN 'FULL' ELSE 'NOTHING' END, 'REPLICA IDENTITY DEFAULT'
                 WHERE c.relreplident IN ('f', 'n') AND c.relkind IN ('r', 'p')
                UNION ALL
                SELECT format(x.set, (SELECT relname FROM pg_class WHERE oid = indexrelid)), x.unset
                  FROM pg_index, LATERAL (VALUES (indisreplident, 'REPLICA IDENTITY USING INDEX %I', 'REPLICA IDENTITY DEFAULT'),
                                                 (indisclustered, 'CLUSTER ON %I', 'SET WITHOUT CLUSTER')) AS x(applies, set, unset)
                 WHERE indrelid = c.oid AND x.applies
                UNION ALL
                SELECT format('SET (%I = %L)', option_name, option_value), format('RESET (%I)', option_name)
                  FROM pg_options_to_table(c.reloptions) WHERE c.relkind <> 'v'
                UNION ALL
                SELECT format('SET (toast.%I = %L)', option_name, option_value), format('RESET (toast.%I)', option_name)
                  FROM pg_class AS toast, pg_options_to_table(toast.reloptions) WHERE toast.oid = c.reltoastrelid
            ) AS own(set, unset)
            UNION ALL
            SELECT what || quote_literal(description), what || 'NULL'
              FROM pg_constraint, obj_description(oid, 'pg_constraint') AS description,
                   format('COMMENT ON CONSTRAINT %I ON %s IS ', conname, c.oid::regclass) AS what
             WHERE conrelid = c.oid AND contype = 'n' AND convalidated AND description IS NOT NULL
            UNION ALL
            SELECT x.* FROM pg_attribute AS a,
                   format('%s.%I', c.oid::regclass, attname) AS name,
                   format('ALTER TABLE ONLY %s ALTER %I ', c.oid::regclass, attname) AS alter_column, LATERAL (
                SELECT format('GRANT %s TO %s%s', what, who, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END),
                       format('REVOKE %s FROM %s CASCADE', what, who)
                  FROM aclexplode(attacl), format('%s (%I) ON %s', privilege_type, attname, c.oid::regclass) AS what,
                       coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS who
                UNION ALL
                SELECT format('COMMENT ON COLUMN %s IS %L', name, description), format('COMMENT ON COLUMN %s IS NULL', name)
                  FROM col_description(c.oid, attnum) AS description WHERE description IS NOT NULL
                UNION ALL
                SELECT format('SECURITY LABEL FOR %I ON COLUMN %s IS %L', provider, name, label), format('SECURITY LABEL FOR %I ON COLUMN %s IS NULL', provider, name)
                  FROM pg_seclabel WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = attnum
                UNION ALL
                SELECT alter_column || format('SET (%I = %L)', option_name, option_value), alter_column || format('RESET (%I)', option_name)
                  FROM pg_options_to_table(attoptions) -- some releases keep a marker of their own there
                 WHERE option_name IN ('n_distinct', 'n_distinct_inherited')
                UNION ALL
                SELECT alter_column || 'SET STATISTICS ' || attstattarget, alter_column || 'SET STATISTICS -1' WHERE attstattarget >= 0
                UNION ALL
                SELECT alter_column || 'SET COMPRESSION ' || CASE attcompression WHEN 'l' THEN 'lz4' ELSE 'pglz' END,
                       alter_column || 'SET COMPRESSION DEFAULT' WHERE attcompression <> '' AND c.relkind <> 'v'
                UNION ALL
                SELECT alter_column || 'SET STORAGE ' || (modes ->> attstorage::text), alter_column || 'SET STORAGE ' || (modes ->> typstorage::text)
                  FROM pg_type, jsonb_object('{p,PLAIN,e,EXTERNAL,m,MAIN,x,EXTENDED}') AS modes WHERE oid = atttypid AND typstorage <> attstorage
            ) AS x WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        ) AS properties(set, unset))
  FROM pg_class AS c,
       -- From PostgreSQL 18 a NOT NULL has a name, which is no part of the table's shape. One that is NOT VALID is an object of its own.
       LATERAL (SELECT coalesce(string_agg(concat(typed, not_null, generated), ', ' ORDER BY attnum), ''),
                       coalesce(string_agg(concat(typed, named || not_null, generated), ', ' ORDER BY attnum), '')
                  FROM pg_attribute LEFT JOIN pg_constraint AS n ON conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum, LATERAL (SELECT
                    concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                           ' COLLATE ' || nullif(attcollation, (SELECT typcollation FROM pg_type WHERE oid = atttypid))::regcollation),
                    concat(' CONSTRAINT ' || quote_ident(nullif(conname::text, c.relname || '_' || attname || '_not_null'))),
                    CASE WHEN NOT attnotnull OR NOT convalidated THEN NULL
                         -- What a new, empty table inherits from a NOT VALID one counts as valid.
                         WHEN NOT conislocal AND EXISTS (
                             WITH RECURSIVE ancestors(id) AS (SELECT c.oid UNION SELECT inhparent FROM ancestors JOIN pg_inherits ON inhrelid = id)
                             SELECT FROM ancestors JOIN pg_constraint AS up ON up.conrelid = id AND up.conname = n.conname AND NOT up.convalidated) THEN NULL
                         WHEN connoinherit THEN ' NOT NULL NO INHERIT' ELSE ' NOT NULL' END,
                    CASE WHEN attgenerated <> '' THEN format(' GENERATED ALWAYS AS (%s) %s',
                        (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum),
                        CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END) AS part(typed, named, not_null, generated)
                 WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS a(columns, named_columns),
       LATERAL (SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = c.oid) AS i(parents),
       concat((SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = c.relam),
              (SELECT ' TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = c.reltablespace)) AS s(storage),
       LATERAL (SELECT format('CREATE %sTABLE %s (', CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, c.oid::regclass),
                       concat(')', CASE WHEN NOT c.relispartition THEN ' INHERITS (' || i.parents || ')' END,
                              CASE c.relkind WHEN 'p' THEN ' PARTITION BY ' || pg_get_partkeydef(c.oid) END, s.storage,
                              CASE WHEN c.relispartition
                                   THEN format('; ALTER TABLE %s ATTACH PARTITION %s %s', i.parents, c.oid::regclass, pg_get_expr(c.relpartbound, c.oid)) END)
               ) AS t(head, tail)
 WHERE c.oid = ANY ($1)

SELECT c.oid,
       CASE WHEN d.deptype IS DISTINCT FROM 'i' THEN 'sequence' END,
       CASE WHEN d.deptype = 'i'
            THEN format('ALTER TABLE %s ALTER %I ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)', a.attrelid::regclass, a.attname,
                        CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, c.oid::regclass, options)
            ELSE format('ALTER SEQUENCE %s AS %s %s', c.oid::regclass, s.seqtypid::regtype, options) END,
       '', c.relowner, c.relacl,
       CASE WHEN d.deptype = 'a' THEN json_build_array(ARRAY[
           format('ALTER SEQUENCE %s OWNED BY %s.%I', c.oid::regclass, a.attrelid::regclass, a.attname),
           format('ALTER SEQUENCE %s OWNED BY NONE', c.oid::regclass)]) END
  FROM pg_class AS c
  JOIN pg_sequence AS s ON s.seqrelid = c.oid
  LEFT JOIN pg_depend AS d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refclassid = d.classid AND d.deptype IN ('a', 'i')
  LEFT JOIN pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid,
       format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', s.seqincrement, s.seqmin, s.seqmax, s.seqstart, s.seqcache,
              CASE WHEN NOT s.seqcycle THEN 'NO ' END) AS options
 WHERE c.oid = ANY ($1)

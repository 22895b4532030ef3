-- A range type's constructors belong to the bootstrap superuser, so nobody else can move it or make it again.
SELECT t.oid, NULL,
       CASE t.typtype
       WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
           (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
       WHEN 'c' THEN format('CREATE TYPE %s AS (%s)', t.oid::regtype,
           (SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                                     ' COLLATE ' || nullif(attcollation, 0)::regcollation), ', ' ORDER BY attnum)
              FROM pg_attribute WHERE attrelid = t.typrelid AND NOT attisdropped))
       WHEN 'd' THEN concat('CREATE DOMAIN ', t.oid::regtype, ' AS ', format_type(t.typbasetype, t.typtypmod),
           ' COLLATE ' || nullif(t.typcollation, 0)::regcollation, ' DEFAULT ' || pg_get_expr(t.typdefaultbin, 0),
           (SELECT ' CONSTRAINT ' || quote_ident(conname) FROM pg_constraint WHERE contypid = t.oid AND contype = 'n' AND conname <> t.typname || '_not_null'),
           CASE WHEN t.typnotnull THEN ' NOT NULL' END,
           (SELECT string_agg(format('; ALTER DOMAIN %s ADD CONSTRAINT %I %s', t.oid::regtype, conname, pg_get_constraintdef(oid)), '' ORDER BY conname)
              FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'))
       WHEN 'r' THEN coalesce((SELECT format('CREATE TYPE %s AS RANGE (%s)', t.oid::regtype, concat_ws(', ',
               'SUBTYPE = ' || rngsubtype::regtype, format('SUBTYPE_OPCLASS = %s.%I', opcnamespace::regnamespace, opcname),
               'COLLATION = ' || nullif(rngcollation, 0)::regcollation, 'CANONICAL = ' || nullif(rngcanonical::text, '-'),
               'SUBTYPE_DIFF = ' || nullif(rngsubdiff::text, '-'), 'MULTIRANGE_TYPE_NAME = ' || rngmultitypid::regtype))
           FROM pg_range JOIN pg_opclass AS c ON c.oid = rngsubopc WHERE rngtypid = t.oid AND current_setting('is_superuser') = 'on'), '')
       ELSE '' END,
       '', t.typowner, coalesce(t.typacl, acldefault('T', t.typowner)), NULL::json
  FROM pg_type AS t WHERE t.oid = ANY ($1)
